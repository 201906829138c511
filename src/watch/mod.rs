//! `graph watch`: one planner, kept alive, and a build whenever something that it read changes.
//!
//! A build is cut short when an edit outdates an action that is running. Other changes wait for the
//! next.

mod footprint;
mod inotify;
mod names;
mod outputs;
mod running;
mod unheard;
mod users;
mod watcher;

use crate::failure::Failure;
use crate::render::text::count;
use crate::{build, root};
use graph_build::{Event, Outcome, interrupt};
use graph_kdl::Kind;
use graph_plan::Purpose;
use running::Running;
use std::process::ExitCode;
use watcher::Watcher;

#[derive(clap::Args)]
pub(crate) struct WatchArgs {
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

pub(crate) fn main(args: &WatchArgs) -> Result<ExitCode, Failure> {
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
    let (mut screen, running) = (new_screen(), Running::default());
    let new_planner = || Some(root::planner_for(&args.words).ok()?.0);
    loop {
        let (built, is_cut_short) =
            watcher.build(&running, &new_planner, |planner, changes, cancel| {
                let note = |event: &Event<'_>| running.note(event);
                build::on_screen(planner, &request, changes, &screen, &note, cancel)
            })?;
        let outcome = match built {
            built if is_cut_short => built.ok(),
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
        if !is_cut_short {
            let sources = count(watcher.sources(), "source");
            screen.remark("Watching", &format!("{sources}; Ctrl-C stops"));
        }
        let changed = watcher.wait(ran_task || is_cut_short)?;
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
