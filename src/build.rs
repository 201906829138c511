//! `graph build` and `graph test`.

use crate::failure::{ACTION_FAILED, Failure, INFRASTRUCTURE_FAILED};
use crate::render::text::clean;
use crate::render::{self, Manner, Screen};
use crate::report::{self, BuildEnding};
use crate::{repeat, root};
use graph_affected::Affected;
use graph_build::{Cancel, Event, Force, Outcome, Request, Shard, Sink, Status};
use graph_kdl::{LOCAL_FILE, Pattern};
use graph_plan::{Changes, Planner, Purpose, Selection};
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct BuildArgs {
    /// Targets such as //pkg:name, //pkg:*, //pkg/... or name, and variables as NAME=value
    #[arg(value_name = "PATTERN")]
    pub words: Vec<String>,
    #[command(flatten)]
    pub options: Options,
    /// Take only targets that the changes since the merge base with this commit can reach
    #[arg(long, value_name = "REF")]
    since: Option<String>,
    #[command(flatten)]
    tags: Tags,
    /// Take only this one of several even shares of the targets and test programs
    #[arg(long, value_name = "1/4")]
    shard: Option<Shard>,
    /// Print the outcome as one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reports: report::ReportFiles,
}

#[derive(clap::Args)]
pub(crate) struct Tags {
    /// Take only targets with this tag
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Leave out targets with this tag
    #[arg(long = "without-tag", value_name = "TAG")]
    without_tags: Vec<String>,
}

impl Tags {
    pub(crate) fn narrow(&self, selection: &mut Selection) {
        selection.tags.clone_from(&self.tags);
        selection.without_tags.clone_from(&self.without_tags);
    }
}

// How any command that builds does so. Clap would show a doc comment as the summary of each.
#[derive(clap::Args, Default)]
pub(crate) struct Options {
    /// Run this many actions at once [default: as a make above allows, or one for each core]
    #[arg(short, long, value_name = "N", value_parser = job_count)]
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
    /// Show commands, their environment, and their output as it comes
    #[arg(short, long)]
    pub verbose: bool,
    #[arg(from_global)]
    directory: Option<PathBuf>,
    #[command(flatten)]
    remote: crate::remote::RemoteArgs,
}

fn job_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse()
        .map_err(|_| "write a whole number from 1, or leave it out for one job a core")
}

#[derive(clap::Args, Default)]
pub(crate) struct TestOptions {
    /// Run tests whose pass is cached
    #[arg(long)]
    rerun: bool,
    /// Arguments for the tests, such as a name to look for. The result is not cached
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    #[command(flatten)]
    pub build: BuildArgs,
    #[command(flatten)]
    pub test: TestOptions,
}

impl Options {
    /// `words` are the user's patterns and variables, and `arguments` are for a task or tests.
    pub(crate) fn screen(
        &self,
        words: &[String],
        arguments: &[String],
        stdout_is_taken: bool,
    ) -> Screen {
        let (words, directory) = (words.to_vec(), self.directory.clone());
        Screen::new(Manner {
            verbose: self.verbose,
            stdout_is_taken,
            options: Some(Box::new(move || {
                repeat::options(&words, directory.as_deref())
            })),
            arguments: arguments.to_vec(),
        })
    }

    pub(crate) fn request(&self, patterns: Vec<Pattern>, purpose: Purpose) -> Request {
        Request {
            selection: Selection {
                patterns,
                purpose,
                ..Selection::default()
            },
            jobs: self.jobs.map(NonZeroUsize::get),
            keep_going: self.keep_going,
            dry_run: self.dry_run || graph_process::make_only_pretends(),
            remote: self.remote.request(),
            force: if self.always_make {
                Force::Everything
            } else {
                Force::Nothing
            },
            ..Request::default()
        }
    }
}

pub(crate) fn main(
    args: &BuildArgs,
    purpose: Purpose,
    test: &TestOptions,
) -> Result<ExitCode, Failure> {
    let recorder = args.reports.recorder()?;
    let screen = args.options.screen(&args.words, &test.arguments, args.json);
    let mut here = None;
    let mut prepare = || {
        here = Some(root::enter()?);
        let (planner, patterns) = root::planner_for(&args.words)?;
        Ok::<_, Failure>((planner, args.request(patterns, purpose, test)?))
    };
    let built = prepare().and_then(|(mut planner, request)| {
        let outcome = once_on_screen(&mut planner, &request, &screen, &|event| {
            recorder.iter().for_each(|it| it.note(event))
        })?;
        Ok((planner, request, outcome))
    });
    let (none, error) = (
        Outcome::default(),
        built.as_ref().err().map(Failure::message),
    );
    let outcome = built.as_ref().map_or(&none, |(.., outcome)| outcome);
    let written = recorder.map_or(Ok(()), |recorder| {
        let database = graph_build::open_database(&root::current()?);
        let plan = built.as_ref().ok().and_then(|(planner, request, _)| {
            planner.open(&database).ok()?.plan(&request.selection).ok()
        });
        let (error, plan) = (error.as_deref(), &plan.unwrap_or_default());
        let ending = BuildEnding {
            outcome,
            error,
            plan,
        };
        args.reports
            .write(&here.unwrap_or_default(), recorder, ending)
    });
    let error = error.or_else(|| written.as_ref().err().map(Failure::message));
    // A report that could not be written does not hide that the build failed.
    let unwritten = written.err().map(Failure::report);
    if let Ok((_, request, outcome)) = &built {
        screen.conclude(outcome, request);
    }
    match args.json.then(|| render::json(outcome, error.as_deref())) {
        Some(Err(error)) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    let built = built.inspect_err(Failure::annotate)?;
    let code = unwritten
        .filter(|_| built.2.is_ok())
        .unwrap_or(exit_code(&built.2));
    // The process is about to end, which frees a large plan faster.
    std::mem::forget(built);
    Ok(code)
}

impl BuildArgs {
    fn request(
        &self,
        patterns: Vec<Pattern>,
        purpose: Purpose,
        test: &TestOptions,
    ) -> Result<Request, Failure> {
        let mut request = self.options.request(patterns, purpose);
        self.tags.narrow(&mut request.selection);
        if let Some(since) = &self.since {
            let affected = Affected::since(
                root::current()?,
                since,
                root::patterns_and_overrides(&self.words)?.1,
            )?;
            request
                .filters
                .push(Box::new(move |plan| affected.to_run(plan)));
        }
        request.shard = self.shard;
        request.arguments.clone_from(&test.arguments);
        if (test.rerun || !test.arguments.is_empty()) && request.force == Force::Nothing {
            request.force = Force::Tests;
        }
        request.stdout_is_taken = self.json;
        Ok(request)
    }
}

/// [`on_screen`], for a build that knows of no earlier one and that only a signal cancels.
pub(crate) fn once_on_screen(
    planner: &mut Planner,
    request: &Request,
    screen: &Screen,
    also: Sink<'_>,
) -> Result<Outcome, Failure> {
    on_screen(
        planner,
        request,
        &Changes::Anything,
        screen,
        also,
        &Cancel::new(),
    )
}

pub(crate) fn on_screen(
    planner: &mut Planner,
    request: &Request,
    changes: &Changes,
    screen: &Screen,
    also: Sink<'_>,
    cancel: &Cancel,
) -> Result<Outcome, Failure> {
    let local = planner.local_variables();
    if !local.is_empty() {
        let shown = clean(local.join(", ").as_bytes(), false);
        screen.remark("Using", &format!("{LOCAL_FILE}: {}", shown.trim_end()));
    }
    let sink = |event: &Event<'_>| {
        also(event);
        screen.show(event);
    };
    let outcome = graph_build::build(planner, request, changes, &sink, cancel);
    screen.close();
    Ok(outcome?)
}

pub(crate) fn exit_code(outcome: &Outcome) -> ExitCode {
    let mut failed = outcome
        .targets
        .iter()
        .filter(|target| target.status == Status::Failed);
    match graph_build::interrupt::received() {
        Some(signal) => (128 + signal as u8).into(),
        None if outcome.is_ok() => ExitCode::SUCCESS,
        None if failed.all(|target| target.tally.infrastructure) => INFRASTRUCTURE_FAILED.into(),
        None => ACTION_FAILED.into(),
    }
}
