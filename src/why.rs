//! `graph why`: a dry run, and else the receipt of the last real one.

use crate::failure::Failure;
use crate::{build, root};
use graph_kdl::Kind;
use graph_plan::{Changes, Purpose};
use graph_run::{ActionName, Cancel, Event, History};
use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Mutex;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The target, and variables as NAME=value
    #[arg(value_name = "LABEL", required = true)]
    words: Vec<String>,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode, Failure> {
    root::enter()?;
    let (mut planner, patterns) = root::planner_for(&args.words)?;
    let (label, kind) = root::one_target(&planner, patterns.clone())?;
    let mut request = build::Options::default().request(patterns, Purpose::Any);
    (request.dry_run, request.keep_going, request.jobs) = (true, true, Some(1));
    let paragraphs = Mutex::new(Vec::new());
    let note = |event: &Event<'_>| {
        let text = match event {
            Event::WouldRun {
                action, reasons, ..
            } => paragraph(action, "would run", reasons),
            Event::Finished {
                action,
                message: Some(message),
                ..
            } => paragraph(action, "cannot run", &[(*message).to_owned()]),
            _ => return,
        };
        paragraphs.lock().expect("no thread panics").push(text);
    };
    graph_run::build(
        &mut planner,
        &request,
        &Changes::Anything,
        &note,
        &Cancel::new(),
    )?;
    let mut paragraphs = paragraphs.into_inner().expect("no thread panics");
    // The target comes first, and then what it waits for.
    paragraphs.reverse();
    if paragraphs.is_empty() {
        paragraphs = last_run(&label, kind);
    }
    io::stdout().write_all(paragraphs.concat().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn last_run(label: &str, kind: Kind) -> Vec<String> {
    let history = History::open();
    let actions = history.of(label).unwrap_or_default();
    let latest = actions.iter().map(|action| action.build()).max();
    let ran = actions
        .iter()
        .filter(|action| !action.reasons().is_empty() && Some(action.build()) == latest);
    let mut paragraphs: Vec<String> = ran
        .map(|action| {
            paragraph(
                &ActionName {
                    label,
                    kind,
                    file: action.file(),
                },
                "last ran",
                action.reasons(),
            )
        })
        .collect();
    let source = if paragraphs.is_empty() && kind != Kind::Group {
        ": its result is from the cache"
    } else {
        ""
    };
    paragraphs.insert(0, format!("{label} is up to date{source}\n"));
    paragraphs
}

fn paragraph(action: &ActionName<'_>, verb: &str, reasons: &[String]) -> String {
    reasons
        .iter()
        .fold(format!("{action} {verb} because\n"), |mut text, reason| {
            _ = writeln!(text, "  {reason}");
            text
        })
}
