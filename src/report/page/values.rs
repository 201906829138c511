//! The numbers that console scripts recorded: a row for one or two, and a plot for more.

use super::link;
use super::plot::{Series, plot};
use crate::report::account::{Account, Bound, ReportedAction};
use maud::{Markup, html};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// Up to this many numbers in a lane make no curve worth seeing.
const MOST_IN_A_ROW: usize = 2;

/// Version 1 of `results.json`.
#[derive(Deserialize)]
struct Results {
    version: u32,
    lanes: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

pub(super) fn values(account: &Account<'_>) -> Option<Markup> {
    let (mut rows, mut figures) = (Vec::new(), Vec::new());
    for (own, target) in account.targets.iter().enumerate() {
        // Other outputs on disk may be those of an earlier build.
        let is_current = |it: &&ReportedAction<'_>| it.has_run || target.outcome.wanted;
        for action in target.actions.iter().filter(is_current) {
            let source = html! {
                a href=(link(own)) { (target.outcome.label) " " (action.file.as_deref().unwrap_or("")) }
            };
            for (name, series) in recorded(action) {
                let bounds = Vec::from_iter(target.bounds.iter().filter(|it| it.name == name));
                if series.iter().all(|(_, it)| it.len() <= MOST_IN_A_ROW) {
                    rows.push(table_rows(&name, &series, &bounds, &source));
                } else {
                    figures.push(html! {
                        figure {
                            figcaption { b { (name) } " " (source) }
                            (plot(&series, &bounds))
                            @if !bounds.is_empty() { p.note { "Checked: " (in_words(&bounds)) } }
                        }
                    });
                }
            }
        }
    }
    (rows.len() + figures.len() > 0).then(|| {
        html! {
            @if !rows.is_empty() {
                div.scroll { table.values {
                    tr { th { "Name" } th.number { "Value" } th { "Checked" } th { "Target" } }
                    @for row in rows { (row) }
                } }
            }
            div.plots { @for figure in figures { (figure) } }
        }
    })
}

fn table_rows(name: &str, series: &[Series], bounds: &[&Bound], source: &Markup) -> Markup {
    html! {
        @for (lane, numbers) in series {
            tr {
                td { b { (name) } @if series.len() > 1 { " " span.note { (lane) } } }
                td.number { (Vec::from_iter(numbers.iter().map(f64::to_string)).join(", ")) }
                td { (in_words(bounds)) }
                td { (source) }
            }
        }
    }
}

fn in_words(bounds: &[&Bound]) -> String {
    Vec::from_iter(bounds.iter().map(ToString::to_string)).join(", ")
}

/// By name. What is not a number is left out.
fn recorded(action: &ReportedAction<'_>) -> BTreeMap<String, Vec<Series>> {
    let read = |folder: &Path| {
        let results = fs::read(folder.join("results.json")).ok()?;
        serde_json::from_slice(&results)
            .ok()
            .filter(|it: &Results| it.version == 1)
    };
    let mut lanes = Vec::new();
    if let Some(out) = action.past.as_ref().map(|past| Path::new(past.out())) {
        lanes.extend(read(out).into_iter().flat_map(|results| results.lanes));
        // Runs on several boards have a folder each.
        for board in fs::read_dir(out).into_iter().flatten().flatten() {
            let own = read(&board.path())
                .into_iter()
                .flat_map(|results| results.lanes);
            lanes.extend(
                own.map(|(lane, names)| (format!("{} {lane}", board.file_name().display()), names)),
            );
        }
    }
    lanes.sort();
    let mut by_name: BTreeMap<String, Vec<Series>> = BTreeMap::new();
    for (lane, names) in lanes {
        for (name, values) in names {
            let numbers = values.iter().filter_map(|value| value.trim().parse().ok());
            let numbers: Vec<f64> = numbers.filter(|number: &f64| number.is_finite()).collect();
            if !numbers.is_empty() {
                by_name
                    .entry(name)
                    .or_default()
                    .push((lane.clone(), numbers));
            }
        }
    }
    by_name
}
