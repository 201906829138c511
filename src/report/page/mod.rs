//! `--report`: one HTML page that needs no script and no other file.
//!
//! `write` lists the sections. "Targets" and "Failures" are in `targets`, and the table of the
//! critical path is in `timeline`.

mod graph;
mod plot;
mod targets;
mod timeline;
mod values;

use super::account::{Account, ReportedTarget};
use crate::render::text::{clean, count, time};
use graph_build::Status;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::io::{self, Write};

/// Whatever a log might get past the escaping could neither run nor load anything.
pub(super) const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub(super) fn write(account: &Account<'_>, to: &mut dyn Write) -> io::Result<()> {
    let (word, class) = match account.outcome {
        outcome if outcome.cancelled => ("The build was cancelled", "cancelled"),
        outcome if outcome.is_ok() && account.error.is_none() => ("The build passed", "built"),
        _ => ("The build failed", "failed"),
    };
    let critical = account.critical_path();
    let sections = [
        ("Failures", targets::failures(account)),
        ("Timeline", timeline::timeline(account, &critical)),
        ("Critical path", timeline::critical_path(account, &critical)),
        ("Graph", graph::graph(account, &critical)),
        ("Recorded values", values::values(account)),
        ("Targets", targets::all(account)),
    ];
    let sections = || {
        sections
            .iter()
            .filter_map(|(name, body)| Some((name, name.replace(' ', "-"), body.as_ref()?)))
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (word) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 .(class) { (word) }
                (figures(account))
                @if let Some(error) = account.error { pre { (clean(error.as_bytes(), false)) } }
                nav { @for (name, id, _) in sections() { a href={ "#" (id) } { (name) } } }
                @for (name, id, body) in sections() { section #(id) { h2 { (name) } (body) } }
            }
        }
    };
    to.write_all(page.0.as_bytes())
}

fn figures(account: &Account<'_>) -> Markup {
    let executed = count(account.outcome.executed() as usize, "action");
    html! {
        p {
            (executed) " ran in " (time(account.recording.duration)) ". "
            (count(account.targets.len(), "target")) " "
            (statuses(account.targets.iter()))
        }
    }
}

/// How many of the targets have each status.
fn statuses<'a>(targets: impl Iterator<Item = &'a ReportedTarget<'a>> + Clone) -> Markup {
    use Status::{Built, Cached, Cancelled, Failed, Skipped};
    html! {
        @for status in [Failed, Built, Cached, Skipped, Cancelled] {
            @let number = targets.clone().filter(|it| it.outcome.status == status).count();
            @if number > 0 { span.badge.(name(status)) { (number) " " (name(status)) } " " }
        }
    }
}

/// Of a status or a verdict, as a word and as a class.
fn name(state: impl std::fmt::Debug) -> String {
    format!("{state:?}").to_lowercase()
}

/// Where the entry of the target at this position is.
fn link(target: usize) -> String {
    format!("#t{target}")
}

/// The text, or its end if it is longer.
fn fitted(text: &str, characters: usize) -> String {
    match text.chars().count().checked_sub(characters) {
        None | Some(0) => text.to_owned(),
        Some(excess) => "…".chars().chain(text.chars().skip(excess + 1)).collect(),
    }
}
