//! When each action ran or waited, and the chain that set the length of the build.

use super::{fitted, link, name};
use crate::render::text::time;
use crate::report::account::Account;
use crate::report::recorder::Interval;
use maud::{Markup, html};
use std::time::Duration;

/// In pixels, before zooming, and without the margin that holds the last label.
const WIDTH: f64 = 1036.0;
const CHARACTER: f64 = 6.7;
const AXIS: usize = 22;
const LANE: usize = 24;
const ZOOMS: [u32; 4] = [1, 4, 16, 64];

pub(super) fn timeline(account: &Account<'_>, critical: &[usize]) -> Option<Markup> {
    let recording = account.recording;
    recording.spans.first()?;
    let [jobs, waits] = recording.lanes();
    let height = AXIS + (jobs + waits) * LANE;
    let share = |time: Duration| time.div_duration_f64(recording.duration);
    let percent = |time| format!("{:.3}%", share(time) * 100.0);
    let mut critical = critical.to_vec();
    critical.sort_unstable();
    let bar = |at: usize, span: &Interval| {
        let y = AXIS + LANE * (span.lane + if span.wait.is_some() { jobs } else { 0 });
        let class = span
            .wait
            .as_ref()
            .map_or_else(|| name(span.verdict), |_| "wait".into());
        let room = (share(span.duration()) * WIDTH / CHARACTER) as usize;
        html! {
            a href=[account.target_of(span).map(link)] {
                title { (span.title()) ": " (time(span.duration())) }
                rect.(class).critical[critical.binary_search(&at).is_ok()]
                    x=(percent(span.start)) y=(y) width=(percent(span.duration())) height=(LANE - 4) {}
                @if room > 5 {
                    text x=(percent(span.start)) dx="4" y=(y + 14) { (fitted(&span.title(), room - 1)) }
                }
            }
        }
    };
    let step = step(recording.duration);
    let ticks = (0..)
        .map(|tick| step * tick)
        .take_while(|&at| at < recording.duration);
    Some(html! {
        span.note { "A row for each job, then the waits. The critical path is outlined. Zoom:" }
        @for zoom in ZOOMS {
            input type="radio" name="zoom" id={ "zoom" (zoom) } checked[zoom == 1];
            label for={ "zoom" (zoom) } { (zoom) "×" }
        }
        div.scroll {
            svg.timeline height=(height) {
                @for tick in ticks {
                    line x1=(percent(tick)) x2=(percent(tick)) y2=(height) {}
                    text.note x=(percent(tick)) dx="4" y="13" { (time(tick)) }
                }
                @for (at, span) in recording.spans.iter().enumerate() { (bar(at, span)) }
            }
        }
    })
}

/// A round time of which at most twelve make the whole.
fn step(whole: Duration) -> Duration {
    let milliseconds = [1, 2, 5, 10, 20, 50, 100, 200, 500].map(Duration::from_millis);
    let seconds = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600].map(Duration::from_secs);
    let mut steps = milliseconds.into_iter().chain(seconds);
    steps.find(|&step| step * 12 >= whole).unwrap_or(whole / 12)
}

pub(super) fn critical_path(account: &Account<'_>, critical: &[usize]) -> Option<Markup> {
    critical.first()?;
    let spans = || critical.iter().map(|&at| &account.recording.spans[at]);
    Some(html! {
        p.note {
            "The chain of dependencies that ended last took "
            (time(spans().map(Interval::duration).sum())) " of the build's "
            (time(account.recording.duration)) "."
        }
        div.scroll { table {
            tr { th.number { "Start" } th.number { "Took" } th { "Action" } th { "Why it ran" } }
            @for span in spans() {
                tr {
                    td.number { (time(span.start)) }
                    td.number { (time(span.duration())) }
                    td { a href=[account.target_of(span).map(link)] { (span.title()) } }
                    td { (span.reasons.join(", ")) }
                }
            }
        } }
    })
}
