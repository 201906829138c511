//! `graph why`: a dry run, and else the target state of the last real one.

use crate::build;
use crate::failure::Failure;
use crate::one_target::{Entered, OneTarget};
use crate::render::text::clean;
use graph_build::{ActionName, Cancel, Event, History, PastAction};
use graph_kdl::Kind;
use graph_plan::{Changes, Purpose};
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
    let outcome = graph_build::build(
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
        paragraphs = last_run(
            &History::open(&crate::root::current()?),
            &target.label,
            target.kind,
        );
    }
    io::stdout().write_all(clean(paragraphs.concat().as_bytes(), false).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn last_run(history: &History, label: &str, kind: Kind) -> Vec<String> {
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
            ) + &calls(action)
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

/// The calls that ran, each with why it missed the cache.
fn calls(action: &PastAction<'_>) -> String {
    let ([ran, cached], first) = action.calls();
    if ran + cached == 0 {
        return String::new();
    }
    let mut text = format!("Of its calls, {ran} ran and {cached} came from the cache\n");
    for call in first {
        _ = writeln!(
            text,
            "  {}: {}",
            call.name,
            call.reason.as_deref().unwrap_or_default()
        );
    }
    if let rest @ 1.. = (ran as usize).saturating_sub(first.len()) {
        _ = writeln!(text, "  and {rest} more");
    }
    text
}

fn paragraph(action: &ActionName<'_>, verb: &str, reasons: &[String]) -> String {
    reasons
        .iter()
        .fold(format!("{action} {verb} because\n"), |mut text, reason| {
            _ = writeln!(text, "  {reason}");
            text
        })
}
