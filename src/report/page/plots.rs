//! The numbers that console scripts recorded, in the order of their arrival.

use super::link;
use crate::report::account::{Account, Action};
use maud::{Markup, html};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// In pixels: the area of the curves, and the margin for the numbers.
const WIDTH: f64 = 270.0;
const HEIGHT: f64 = 110.0;
const LEFT: f64 = 70.0;
const TOP: f64 = 10.0;
const COLOURS: usize = 6;
/// A longer series is drawn by the extremes of this many stretches.
const STRETCHES: usize = 270;

/// Version 1 of `results.json`.
#[derive(Deserialize)]
struct Results {
    version: u32,
    lanes: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

/// A lane's name, and its numbers.
type Series = (String, Vec<f64>);

pub(super) fn plots(account: &Account<'_>) -> Option<Markup> {
    let mut figures = Vec::new();
    for (own, target) in account.targets.iter().enumerate() {
        // Other outputs on disk may be those of an earlier build.
        for action in target
            .actions
            .iter()
            .filter(|it| it.has_run || target.outcome.wanted)
        {
            figures.extend(recorded(action).iter().map(|(name, series)| {
                html! {
                    figure {
                        figcaption {
                            b { (name) } " "
                            a href=(link(own)) { (target.outcome.label) " " (action.file.as_deref().unwrap_or("")) }
                        }
                        (plot(series))
                    }
                }
            }));
        }
    }
    (!figures.is_empty()).then(|| html! { div.plots { @for figure in figures { (figure) } } })
}

/// By name. What is not a number is left out.
fn recorded(action: &Action<'_>) -> BTreeMap<String, Vec<Series>> {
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

fn extremes<'a>(numbers: impl IntoIterator<Item = &'a f64>) -> [f64; 2] {
    let widen = |[low, high]: [f64; 2], &number| [low.min(number), high.max(number)];
    numbers
        .into_iter()
        .fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}

fn plot(series: &[Series]) -> Markup {
    let [low, high] = extremes(series.iter().flat_map(|(_, numbers)| numbers));
    let longest = series.iter().map(|(_, it)| it.len()).max().unwrap_or(1);
    let between = |at: f64, from: f64, to: f64| {
        if to > from {
            (at - from) / (to - from)
        } else {
            0.5
        }
    };
    let points = |numbers: &[f64]| -> String {
        let stretch = longest.div_ceil(STRETCHES);
        let stretches = (0..).step_by(stretch).zip(numbers.chunks(stretch));
        let points =
            stretches.flat_map(|(at, numbers)| extremes(numbers).map(|number| (at, number)));
        let point = |(at, number): (usize, f64)| {
            let x = LEFT + WIDTH * between(at as f64, 0.0, (longest - 1) as f64);
            format!(
                "{x:.1},{:.1} ",
                TOP + HEIGHT * (1.0 - between(number, low, high))
            )
        };
        points.map(point).collect()
    };
    let short = |number: f64| match number.to_string() {
        text if text.len() <= 9 => text,
        _ => format!("{number:.3e}"),
    };
    html! {
        svg width=(LEFT + WIDTH + 10.0) height=(TOP + HEIGHT + 24.0) {
            @for (y, number) in [(TOP, high), (TOP + HEIGHT, low)] {
                line x1=(LEFT) x2=(LEFT + WIDTH) y1=(y) y2=(y) {}
                text.note x=(LEFT - 6.0) y=(y + 4.0) text-anchor="end" { (short(number)) }
            }
            text.note x=(LEFT + WIDTH) y=(TOP + HEIGHT + 18.0) text-anchor="end" {
                (crate::render::text::count(longest, "value"))
            }
            @for (at, (_, numbers)) in series.iter().enumerate() {
                polyline.{ "lane" (at % COLOURS) }.lone[numbers.len() == 1] points=(points(numbers)) {}
            }
        }
        @if series.len() > 1 {
            p { @for (at, (lane, _)) in series.iter().enumerate() { span.{ "lane" (at % COLOURS) } { "● " (lane) " " } } }
        }
    }
}
