//! Prints the cost of an EEVDF pick as a table. Given a path, it also writes an SVG plot there.

use std::error::Error;
use std::hint::black_box;
use std::time::Duration;

use cpu_time::ThreadTime;
use plotters::prelude::*;
use sched::{Nice, Params, Policy, PolicyKind, Slice};

const SIZES: [usize; 5] = [10, 100, 1_000, 10_000, 100_000];

struct Case {
    name: &'static str,
    colour: RGBColor,
    /// Nanoseconds an operation, with so many tasks.
    measure: fn(usize) -> f64,
}

const CASES: [Case; 4] = [
    Case {
        name: "Pick, all eligible",
        colour: RGBColor(0, 158, 115),
        measure: |tasks| time_picks(&*mixed(tasks)),
    },
    Case {
        name: "Pick, most ineligible",
        colour: RGBColor(0, 114, 178),
        measure: |tasks| time_picks(&*mostly_ineligible(tasks)),
    },
    Case {
        name: "Pick, charge and requeue",
        colour: RGBColor(204, 121, 167),
        measure: time_turns,
    },
    Case {
        name: "Linear scan, most ineligible",
        colour: RGBColor(213, 94, 0),
        measure: time_scans,
    },
];

fn main() -> Result<(), Box<dyn Error>> {
    let results = CASES.map(|case| SIZES.map(case.measure));
    println!("| Tasks | {} |", SIZES.map(|it| it.to_string()).join(" | "));
    println!("|---|{}", "--:|".repeat(SIZES.len()));
    for (case, times) in CASES.iter().zip(results) {
        let cells = times.map(|nanos| format!("{nanos:.0} ns"));
        println!("| {} | {} |", case.name, cells.join(" | "));
    }
    std::env::args()
        .nth(1)
        .map_or(Ok(()), |path| plot(&path, &results))
}

/// Tasks of every nice value that have not run yet.
fn mixed(tasks: usize) -> Box<dyn Policy> {
    let mut policy = PolicyKind::Eevdf.build();
    for task in 0..tasks {
        let nice = Nice::new(task as i64 % 40 - 20).expect("in range");
        let slice = Slice::default();
        policy.join(task, Params { nice, slice }, 0);
    }
    policy
}

/// The last 1% (at least one task) are eligible, and all the others have earlier deadlines.
fn mostly_ineligible(tasks: usize) -> Box<dyn Policy> {
    let ineligible = tasks - tasks.div_ceil(100);
    let mut policy = PolicyKind::Eevdf.build();
    for task in 0..tasks {
        let nice = Nice::default();
        let slice = if task < ineligible {
            Slice::MIN
        } else {
            Slice::MAX
        };
        policy.join(task, Params { nice, slice }, 0);
    }
    for task in 0..ineligible {
        policy.charge(task, Slice::MIN.nanos() / 2);
    }
    assert_eq!(policy.pick().map(|pick| pick.task), Some(ineligible));
    policy
}

fn time_picks(policy: &dyn Policy) -> f64 {
    time(|| black_box(policy).pick())
}

fn time_turns(tasks: usize) -> f64 {
    let mut policy = mixed(tasks);
    time(|| {
        let task = policy.pick().expect("there are tasks").task;
        policy.charge(task, Slice::default().nanos());
        policy.requeue(task);
    })
}

/// The best that an index by deadline alone can do: walk an array to the first eligible task.
fn time_scans(tasks: usize) -> f64 {
    let policy = mostly_ineligible(tasks);
    let lags: Vec<_> = (0..tasks).map(|task| policy.lag(task)).collect();
    time(|| black_box(&lags).iter().position(|&lag| lag >= 0))
}

/// The mean over the quickest of nine batches, each of at least 10 ms of CPU time.
fn time<T>(mut operation: impl FnMut() -> T) -> f64 {
    let mut batch = |count: u32| {
        let start = ThreadTime::now();
        (0..count).for_each(|_| drop(black_box(operation())));
        start.elapsed()
    };
    let mut count = 1;
    while batch(count) < Duration::from_millis(10) {
        count *= 2;
    }
    let quickest = (0..9).map(|_| batch(count)).min().unwrap_or_default();
    quickest.as_nanos() as f64 / f64::from(count)
}

fn plot(path: &str, results: &[[f64; SIZES.len()]]) -> Result<(), Box<dyn Error>> {
    let area = SVGBackend::new(path, (720, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let font = ("sans-serif", 16);
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .margin_right(36)
        .x_label_area_size(48)
        .y_label_area_size(76)
        .build_cartesian_2d((10.0..1e5).log_scale(), (1.0..1e5).log_scale())?;
    let whole = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(font)
        .x_desc("runnable tasks")
        .y_desc("nanoseconds")
        .x_label_formatter(&whole)
        .y_label_formatter(&whole)
        .draw()?;
    for (case, times) in CASES.iter().zip(results) {
        let style = case.colour.stroke_width(2);
        let points = SIZES.iter().map(|&it| it as f64).zip(times.iter().copied());
        chart
            .draw_series(LineSeries::new(points, style))?
            .label(case.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .label_font(font)
        .draw()?;
    Ok(area.present()?)
}
