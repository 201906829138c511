//! Times the same work under `graph` and ninja, in several shapes and sizes.

mod c_project;
mod cases;
mod checkout;
mod generated;
mod manifests;
mod measure;
mod parts;
#[cfg(test)]
mod tests;
mod work;

use crate::{cells, name, on_path};
use cases::Case;
use checkout::{BuildTool, Checkout};
use measure::Row;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};
use work::{Shape, Work};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graph-bench table --c-project ../zlib --c-sources '*.c' --c-flags -DHAVE_UNISTD_H --c-header zutil.h\n  graph-bench table --shapes packages --sizes 1000,10000 --cases nothing,edit --with ninja,make"
)]
pub(crate) struct TableArgs {
    /// [default: packages,flat,wide,huge, and c with --c-project]
    #[arg(long, value_delimiter = ',')]
    shapes: Vec<Shape>,
    /// Numbers of actions or inputs [default: each shape's own]
    #[arg(long, value_delimiter = ',')]
    sizes: Vec<NonZeroUsize>,
    /// The size of a huge file
    #[arg(long, default_value = "256")]
    megabytes: NonZeroUsize,
    /// [default: each shape's own]
    #[arg(long, value_delimiter = ',')]
    cases: Vec<Case>,
    /// The other tools, which must be on PATH
    #[arg(long, value_delimiter = ',', default_value = "ninja")]
    with: Vec<BuildTool>,
    #[arg(long, default_value = "target/release/graph")]
    graph: PathBuf,
    /// The most runs of a case; the table gives the median
    #[arg(long, default_value = "15")]
    runs: NonZeroUsize,
    /// A tool starts no more runs of a case once it has spent this long on it
    #[arg(long, default_value_t = 4)]
    seconds: u32,
    /// [default: one for each core]
    #[arg(short, long)]
    jobs: Option<NonZeroUsize>,
    /// Only write the work of the first shape and size, to FOLDER/TOOL/root
    #[arg(long, value_name = "FOLDER")]
    generate: Option<PathBuf>,
    #[command(flatten)]
    c: c_project::CProjectArgs,
}

/// A part that has been measured.
struct MeasuredPart {
    shape: Shape,
    title: String,
    rows: Vec<Row>,
}

pub(crate) fn run(args: &TableArgs) -> io::Result<()> {
    let tools = [&[BuildTool::Graph], &args.with[..]].concat();
    match &args.generate {
        Some(folder) => checkouts(args, &tools, folder, &*parts::chosen(args)?[0].work).map(drop),
        None => print(args, &tools, &mut io::stdout()),
    }
}

fn print(args: &TableArgs, tools: &[BuildTool], out: &mut impl Write) -> io::Result<()> {
    let parts = parts::chosen(args)?;
    let others = cells::headings(tools[1..].iter().copied().map(name));
    let peaks = each_tool(tools, |tool| format!(" Peak MB, {tool} |"));
    writeln!(out, "| Work | Case | graph |{others}{peaks}")?;
    writeln!(out, "|---|---|{}", "--:|".repeat(3 * tools.len() - 1))?;
    let mut finished = Vec::new();
    for mut part in parts {
        let (shape, title) = (part.shape, part.title());
        let folder = tempfile::tempdir()?;
        let mut checkouts = checkouts(args, tools, folder.path(), &*part.work)?;
        let mut rows = Vec::new();
        let measured = measure::part(args, &mut part, &mut checkouts, |row| {
            let case = row.case.title(shape);
            let mark = if row.reuses_cold { " †" } else { "" };
            let (times, peaks) = (cells::times(&row.medians), cells::peaks(&row.medians));
            rows.push(row);
            writeln!(out, "| {title} | {case}{mark} |{times}{peaks}")
        });
        checkouts.iter().try_for_each(Checkout::stop_server)?;
        measured?;
        finished.push(MeasuredPart { shape, title, rows });
    }
    if finished
        .iter()
        .flat_map(|part| &part.rows)
        .any(|row| row.reuses_cold)
    {
        writeln!(
            out,
            "\n† A tool without a cache runs every action again, so its figures are those of its cold build."
        )?;
    }
    for same_shape in finished.chunk_by(|one, next| one.shape == next.shape) {
        if let [.., from, to] = same_shape {
            print_growth(tools, from, to, out)?;
        }
    }
    Ok(())
}

/// How many times the time and the memory of one size the next one takes.
fn print_growth(
    tools: &[BuildTool],
    from: &MeasuredPart,
    to: &MeasuredPart,
    out: &mut impl Write,
) -> io::Result<()> {
    let headings = each_tool(tools, |tool| {
        format!(" Time, {tool} | Peak memory, {tool} |")
    });
    let [small, large] = [from, to].map(|part| part.title.to_lowercase());
    writeln!(out, "\n| Growth from {small} to {large} |{headings}")?;
    writeln!(out, "|---|{}", "--:|--:|".repeat(tools.len()))?;
    for (before, after) in from.rows.iter().zip(&to.rows) {
        let growth = cells::growth(&before.medians, &after.medians);
        writeln!(out, "| {} |{growth}", after.case.title(to.shape))?;
    }
    Ok(())
}

fn each_tool(tools: &[BuildTool], cells: impl Fn(String) -> String) -> String {
    tools.iter().copied().map(name).map(cells).collect()
}

fn checkouts(
    args: &TableArgs,
    tools: &[BuildTool],
    folder: &Path,
    work: &dyn Work,
) -> io::Result<Vec<Checkout>> {
    let create = |&tool| {
        let program = if tool == BuildTool::Graph {
            path::absolute(&args.graph)?
        } else {
            on_path(&name(tool)).unwrap_or_else(|| name(tool).into())
        };
        Checkout::create(tool, program, folder.join(name(tool)), work)
    };
    tools.iter().map(create).collect()
}
