//! Times `graph` beside other build tools on generated work or a real project, and prints a table.
//!
//! The tools take turns, so a machine that slows down slows all of them. After each case of
//! generated work, their final outputs must agree.

mod cases;
mod checkout;
mod manifests;
mod project;
mod table;
mod timing;
mod work;

use cases::Case;
use checkout::{Checkout, Tool};
use clap::{Parser, Subcommand, ValueEnum};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io, thread};
use work::{Shape, Work};

#[derive(Parser)]
#[command(
    about,
    args_conflicts_with_subcommands = true,
    after_help = "Example:\n  cargo run --release -p graph-bench -- --sizes 1000,10000 --with ninja,make"
)]
struct Args {
    #[command(subcommand)]
    mode: Option<Mode>,
    /// Numbers of actions
    #[arg(long, value_delimiter = ',', default_value = "1000,10000,100000")]
    sizes: Vec<usize>,
    #[arg(long, value_delimiter = ',', default_value = "packages")]
    shapes: Vec<Shape>,
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    cases: Vec<Case>,
    /// The other tools, which must be on PATH
    #[arg(long, value_delimiter = ',', default_value = "ninja")]
    with: Vec<Tool>,
    #[arg(long, default_value = "target/release/graph")]
    graph: PathBuf,
    /// Runs of a quick case; the table gives the median
    #[arg(long, default_value_t = 15)]
    runs: usize,
    /// Runs of a case in which a tool runs every action
    #[arg(long, default_value_t = 3)]
    slow_runs: usize,
    /// [default: one for each core]
    #[arg(short, long)]
    jobs: Option<usize>,
    /// Only write the work of the first shape and size, to FOLDER/TOOL/root
    #[arg(long, value_name = "FOLDER")]
    generate: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Mode {
    /// Times a real project beside its own build and compiler caches
    Project(project::Args),
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn name(value: impl ValueEnum) -> String {
    value
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

fn run(args: &Args) -> io::Result<()> {
    if let Some(Mode::Project(args)) = &args.mode {
        return project::run(args);
    }
    if let Some(folder) = &args.generate {
        return checkouts(args, folder, &Work::new(args.shapes[0], args.sizes[0])).map(drop);
    }
    let others = table::headings(args.with.iter().copied().map(name));
    println!(
        "| Shape | Size | Case | graph |{others} Peak MB, graph | Peak MB, {} |",
        name(args.with[0])
    );
    println!(
        "|---|--:|---|--:|{}",
        "--:|--:|".repeat(args.with.len() + 1)
    );
    for &shape in &args.shapes {
        for &size in &args.sizes {
            let folder = tempfile::tempdir()?;
            let mut work = Work::new(shape, size);
            let mut checkouts = checkouts(args, folder.path(), &work)?;
            let measured = measure_all(
                args,
                &mut work,
                &mut checkouts,
                &format!("| {} | {size} |", name(shape)),
            );
            checkouts.iter().try_for_each(Checkout::stop_server)?;
            measured?;
        }
    }
    Ok(())
}

fn checkouts(args: &Args, folder: &Path, work: &Work) -> io::Result<Vec<Checkout>> {
    let create = |tool| {
        let program = if tool == Tool::Graph {
            std::path::absolute(&args.graph)?
        } else {
            on_path(&name(tool)).unwrap_or_else(|| name(tool).into())
        };
        Checkout::create(tool, program, folder.join(name(tool)), work)
    };
    [Tool::Graph]
        .iter()
        .chain(&args.with)
        .copied()
        .map(create)
        .collect()
}

fn measure_all(
    args: &Args,
    work: &mut Work,
    checkouts: &mut [Checkout],
    row: &str,
) -> io::Result<()> {
    let jobs = args
        .jobs
        .map_or_else(|| thread::available_parallelism().map(usize::from), Ok)?;
    for &case in Case::value_variants() {
        let is_wanted =
            case.suits(work.shape) && (args.cases.is_empty() || args.cases.contains(&case));
        let runs = match case {
            _ if !is_wanted => usize::from(case == Case::Cold),
            _ if case.is_slow() => args.slow_runs,
            _ => args.runs,
        };
        let mut samples = vec![Vec::new(); checkouts.len()];
        for round in 0..runs {
            case.change(work, round);
            for turn in timing::turns(checkouts.len(), round) {
                let checkout = &mut checkouts[turn];
                case.prepare(checkout, work, round)?;
                if case.is_slow() {
                    // So that no tool pays for writing back another's files.
                    rustix::fs::sync();
                    checkout.preload()?;
                }
                samples[turn].extend(case.run(checkout, work, jobs).transpose()?);
            }
        }
        let expected = checkouts[0].results(work)?;
        for checkout in &checkouts[1..] {
            if checkout.results(work)? != expected {
                return Err(io::Error::other(format!(
                    "graph and {} disagree after {case:?}",
                    name(checkout.tool)
                )));
            }
        }
        if is_wanted {
            let medians = table::medians(samples);
            let (times, peaks) = (table::times(&medians), table::peaks(&medians[..2]));
            println!("{row} {} |{times}{peaks}", case.title());
        }
    }
    Ok(())
}
