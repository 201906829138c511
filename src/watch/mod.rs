//! `graph watch`: one planner, kept alive, and a build whenever something that it read changes.
//!
//! A build is never cut short. What changes meanwhile waits in the kernel's queue for the next.

mod footprint;
mod inotify;
mod outputs;
mod watcher;

use crate::failure::Failure;
use crate::render::text::count;
use crate::{build, root};
use graph_build::{Outcome, interrupt};
use graph_kdl::Kind;
use graph_plan::Purpose;
use std::process::ExitCode;
use watcher::Watcher;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Targets such as //pkg:name, //pkg:*, //pkg/... or name, and variables as NAME=value
    #[arg(value_name = "PATTERN")]
    words: Vec<String>,
    /// Take the tests, as `graph test` does
    #[arg(long)]
    test: bool,
    #[command(flatten)]
    options: build::Options,
    #[command(flatten)]
    tags: build::Tags,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode, Failure> {
    root::enter()?;
    let (planner, patterns) = root::planner_for(&args.words)?;
    let purpose = if args.test {
        Purpose::Test
    } else {
        Purpose::Build
    };
    let mut request = args.options.request(patterns, purpose);
    args.tags.narrow(&mut request.selection);
    let new_screen = || args.options.screen(&args.words, &[], false);
    let mut watcher = Watcher::new(planner, request.selection.clone())?;
    let mut screen = new_screen();
    loop {
        let built = watcher
            .build(|planner, changes| build::on_screen(planner, &request, changes, &screen, None));
        let outcome = match built {
            Ok(outcome) => Some(outcome).inspect(|outcome| screen.conclude(outcome, &request)),
            Err(failure) => {
                failure.report();
                None
            }
        };
        if interrupt::received().is_some() {
            return Ok(build::exit_code(&Outcome::default()));
        }
        let mut targets = outcome.iter().flat_map(|outcome| &outcome.targets);
        let ran_task = targets.any(|it| it.kind == Kind::Task && it.tally.executed > 0);
        let is_complete = outcome.as_ref().is_some_and(Outcome::is_ok) && !request.dry_run;
        watcher.settle(outcome.as_ref(), is_complete)?;
        screen.remark(
            "Watching",
            &format!("{}; Ctrl-C stops", count(watcher.sources(), "source")),
        );
        let changed = watcher.wait(ran_task)?;
        screen = new_screen();
        screen.remark("Changed", &listed(&changed));
    }
}

fn listed(paths: &[String]) -> String {
    let (first, others) = paths.split_at(paths.len().min(3));
    let first: Vec<String> = first
        .iter()
        .map(|it| it.escape_debug().to_string())
        .collect();
    match others.len() {
        0 => first.join(", "),
        others => format!("{} and {others} more", first.join(", ")),
    }
}
