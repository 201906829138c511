//! `graph run`.

use crate::failure::Failure;
use crate::{build, root};
use graph_kdl::Kind;
use graph_plan::layout::{split, split_label};
use graph_plan::{Changes, Purpose};
use graph_run::History;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The target, and variables as NAME=value
    #[arg(value_name = "LABEL", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    options: build::Options,
    /// For the program; a task's script has them as "$@"
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<String>,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode, Failure> {
    let here = root::enter()?;
    let (mut planner, patterns) = root::planner_for(&args.words)?;
    let (label, kind) = root::one_target(&planner, patterns.clone())?;
    if matches!(kind, Kind::Test | Kind::Group) && !args.arguments.is_empty() || kind == Kind::Test
    {
        return Err(Failure::usage(
            format!("{label} is a {kind}, which has no program to run"),
            format!("try `graph test {label}`"),
        ));
    }
    let mut request = args.options.request(patterns, Purpose::Any);
    request.arguments.clone_from(&args.arguments);
    request.with_dependencies = !matches!(kind, Kind::Task | Kind::Group);
    let screen = args.options.screen(&args.words, &args.arguments, false);
    let outcome = build::on_screen(&mut planner, &request, &Changes::Anything, &screen, None)?;
    if !outcome.is_ok() || request.dry_run {
        screen.conclude(&outcome, &request);
    }
    if !outcome.is_ok() || request.dry_run || matches!(kind, Kind::Task | Kind::Group) {
        return Ok(build::exit_code(&outcome));
    }
    let program = std::path::absolute(program_of(&label)?)?;
    let error = Command::new(&program)
        .args(&args.arguments)
        .current_dir(here)
        .exec();
    Err(Failure::Surroundings(format!(
        "cannot start `{}`: {error}",
        program.display()
    )))
}

/// The target's only program, or else the one of its own name.
fn program_of(label: &str) -> Result<String, Failure> {
    let history = History::open();
    let actions = history.of(label).unwrap_or_default();
    let programs: Vec<&str> = actions
        .iter()
        .flat_map(|action| action.executables())
        .collect();
    let namesake = programs
        .iter()
        .find(|path| split(path).1 == split_label(label).1);
    match (&programs[..], namesake) {
        ([program], _) | (_, Some(program)) => Ok((*program).to_owned()),
        ([], _) => Err(Failure::usage(
            format!("{label} has no executable output"),
            "write a `task` that uses its outputs",
        )),
        _ => Err(Failure::usage(
            format!(
                "{label} has several programs: {}",
                programs[..programs.len().min(8)].join(", ")
            ),
            "run one by its path, or write a `task` for it",
        )),
    }
}
