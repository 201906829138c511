//! `graph why`: a dry run, and else the receipt of the last real one.

use crate::build;
use crate::failure::Failure;
use crate::one_target::{Entered, OneTarget};
use crate::render::text::clean;
use graph_kdl::Kind;
use graph_plan::{Changes, Purpose};
use graph_run::{ActionName, Cancel, Event, History};
use parking_lot::Mutex;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;

pub(crate) fn main(target: &OneTarget) -> Result<ExitCode, Failure> {
    let Entered {
        mut planner,
        patterns,
        ..
    } = target.enter()?;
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
        paragraphs.lock().push(text);
    };
    let outcome = graph_run::build(
        &mut planner,
        &request,
        &Changes::Anything,
        &note,
        &Cancel::new(),
    )?;
    let mut paragraphs = paragraphs.into_inner();
    // The target comes first, and then what it waits for.
    paragraphs.reverse();
    if let ([], Some(target)) = (&paragraphs[..], outcome.targets.last()) {
        paragraphs = last_run(&target.label, target.kind);
    }
    io::stdout().write_all(clean(paragraphs.concat().as_bytes(), false).as_bytes())?;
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
