//! A plot of one name's numbers, in the order of their arrival.

use crate::report::account::Bound;
use graph_kdl::console::Stat;
use maud::{Markup, html};

/// In pixels: the area of the curves, and the margin for the numbers.
const WIDTH: f64 = 270.0;
const HEIGHT: f64 = 110.0;
const LEFT: f64 = 70.0;
const TOP: f64 = 16.0;
const COLOURS: usize = 6;
/// A longer series is drawn by the extremes of this many stretches.
const STRETCHES: usize = 270;

/// A lane's name, and its numbers.
pub(super) type Series = (String, Vec<f64>);

fn extremes<'a>(numbers: impl IntoIterator<Item = &'a f64>) -> [f64; 2] {
    let widen = |[low, high]: [f64; 2], &number| [low.min(number), high.max(number)];
    numbers
        .into_iter()
        .fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}

pub(super) fn plot(series: &[Series], bounds: &[&Bound]) -> Markup {
    // A bound on how many numbers there are is not on their scale.
    let bounds = || bounds.iter().filter(|it| it.stat != Some(Stat::Count));
    let numbers = series.iter().flat_map(|(_, numbers)| numbers);
    let [low, high] = extremes(numbers.chain(bounds().map(|it| &it.value)));
    let longest = series.iter().map(|(_, it)| it.len()).max().unwrap_or(1);
    let between = |at: f64, from: f64, to: f64| {
        if to > from {
            (at - from) / (to - from)
        } else {
            0.5
        }
    };
    let height_of = |number| TOP + HEIGHT * (1.0 - between(number, low, high));
    let points = |numbers: &[f64]| -> String {
        let stretch = longest.div_ceil(STRETCHES);
        let stretches = (0..).step_by(stretch).zip(numbers.chunks(stretch));
        let points =
            stretches.flat_map(|(at, numbers)| extremes(numbers).map(|number| (at, number)));
        let point = |(at, number): (usize, f64)| {
            let x = LEFT + WIDTH * between(at as f64, 0.0, (longest - 1) as f64);
            format!("{x:.1},{:.1} ", height_of(number))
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
            @for bound in bounds() {
                @let y = height_of(bound.value);
                line.bound x1=(LEFT) x2=(LEFT + WIDTH) y1=(y) y2=(y) {}
                text.bound x=(LEFT + 4.0) y=(y + if bound.is_upper { -4.0 } else { 12.0 }) { (bound) }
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
