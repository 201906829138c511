//! `graph build` and `graph test`.

use crate::failure::{ACTION_FAILED, Failure, SURROUNDINGS_FAILED};
use crate::render::{self, Screen};
use crate::root;
use graph_affected::Affected;
use graph_kdl::Pattern;
use graph_plan::{Changes, Planner, Purpose, Selection};
use graph_run::{Cancel, Force, Outcome, Request, Status};
use std::num::NonZeroUsize;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Targets such as //pkg:name, //pkg:*, //pkg/... or name, and variables as NAME=value
    #[arg(value_name = "PATTERN")]
    pub words: Vec<String>,
    #[command(flatten)]
    pub options: Options,
    /// Take only targets that the changes since the merge base with this commit can reach
    #[arg(long, value_name = "REF")]
    since: Option<String>,
    /// Take only targets with this tag
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Leave out targets with this tag
    #[arg(long = "without-tag", value_name = "TAG")]
    without_tags: Vec<String>,
    /// Print the outcome as one JSON document
    #[arg(long)]
    json: bool,
}

/// How any command that builds does so.
#[derive(clap::Args, Default)]
pub(crate) struct Options {
    /// Run this many actions at once [default: as a make above allows, or one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Go on with all that does not depend on a failure
    #[arg(short, long)]
    keep_going: bool,
    /// Say what would run, and run nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// Run every action, cached or not
    #[arg(short = 'B', long)]
    always_make: bool,
    /// Show commands, and their output as it comes
    #[arg(short, long)]
    pub verbose: bool,
}

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    #[command(flatten)]
    pub build: Args,
    /// Run tests whose pass is cached
    #[arg(long)]
    pub rerun: bool,
}

impl Options {
    pub(crate) fn request(&self, patterns: Vec<Pattern>, purpose: Purpose) -> Request {
        Request {
            selection: Selection {
                patterns,
                purpose,
                ..Selection::default()
            },
            jobs: self.jobs.map(NonZeroUsize::get),
            keep_going: self.keep_going,
            dry_run: self.dry_run,
            force: if self.always_make {
                Force::Everything
            } else {
                Force::Nothing
            },
            ..Request::default()
        }
    }
}

pub(crate) fn main(args: &Args, purpose: Purpose, rerun: bool) -> Result<ExitCode, Failure> {
    root::enter()?;
    let (mut planner, patterns) = root::planner_for(&args.words)?;
    let mut request = args.options.request(patterns, purpose);
    (request.selection.tags, request.selection.without_tags) =
        (args.tags.clone(), args.without_tags.clone());
    if let Some(since) = &args.since {
        let affected = Affected::since(since, root::patterns_and_overrides(&args.words)?.1)?;
        request
            .filters
            .push(Box::new(move |plan| affected.to_run(plan)));
    }
    if rerun && request.force == Force::Nothing {
        request.force = Force::Tests;
    }
    request.stdout_is_taken = args.json;
    let screen = Screen::new(args.options.verbose, args.json);
    let outcome = on_screen(&mut planner, &request, &screen)?;
    screen.conclude(&outcome, &request);
    if args.json {
        render::json(&outcome)?;
    }
    // The process is about to end, which frees a large plan faster.
    std::mem::forget(planner);
    Ok(exit_code(&outcome))
}

pub(crate) fn on_screen(
    planner: &mut Planner,
    request: &Request,
    screen: &Screen,
) -> Result<Outcome, Failure> {
    let outcome = graph_run::build(
        planner,
        request,
        &Changes::Anything,
        &|event| screen.show(event),
        &Cancel::new(),
    );
    screen.clear();
    Ok(outcome?)
}

pub(crate) fn exit_code(outcome: &Outcome) -> ExitCode {
    let mut failed = outcome
        .targets
        .iter()
        .filter(|target| target.status == Status::Failed);
    match graph_run::interrupt::received() {
        Some(signal) => (128 + signal as u8).into(),
        None if outcome.is_ok() => ExitCode::SUCCESS,
        None if failed.all(|target| target.tally.surroundings) => SURROUNDINGS_FAILED.into(),
        None => ACTION_FAILED.into(),
    }
}
