//! The cells of the Markdown tables. `graph` is always the first tool.

use crate::timing::Sample;

/// The headings of the other tools' cells in [`times`].
pub(crate) fn headings(names: impl Iterator<Item = String>) -> String {
    names
        .map(|name| format!(" {name} | {name} / graph |"))
        .collect()
}

/// One for each tool, or none for a tool that did not take part.
pub(crate) fn medians(samples: Vec<Vec<Sample>>) -> Vec<Option<Sample>> {
    let median = |mut samples: Vec<Sample>| {
        samples.sort_by_key(|sample| sample.time);
        samples.get(samples.len() / 2).copied()
    };
    samples.into_iter().map(median).collect()
}

/// `graph`'s time, then each other tool's time and its ratio to that.
pub(crate) fn times(medians: &[Option<Sample>]) -> String {
    let seconds = |sample: Sample| sample.time.as_secs_f64();
    let time = |sample| match seconds(sample) {
        short if short < 0.1 => format!("{:.1} ms", short * 1e3),
        medium if medium < 1.0 => format!("{:.0} ms", medium * 1e3),
        long => format!("{long:.2} s"),
    };
    let ratio = |(other, own)| format!("{:.2}", seconds(other) / seconds(own));
    let mut cells = cell(medians[0].map(time));
    for other in &medians[1..] {
        cells += &cell(other.map(time));
        cells += &cell(other.zip(medians[0]).map(ratio));
    }
    cells
}

/// Peak memory in megabytes.
pub(crate) fn peaks(medians: &[Option<Sample>]) -> String {
    let megabytes = |sample: Sample| (sample.peak_kilobytes >> 10).to_string();
    medians
        .iter()
        .map(|median| cell(median.map(megabytes)))
        .collect()
}

/// Each tool's time and peak memory at one size, over those at another.
pub(crate) fn growth(before: &[Option<Sample>], after: &[Option<Sample>]) -> String {
    let time = |(before, after): (Sample, Sample)| after.time.div_duration_f64(before.time);
    let peak = |(before, after): (Sample, Sample)| {
        after.peak_kilobytes as f64 / before.peak_kilobytes as f64
    };
    let pairs = before
        .iter()
        .zip(after)
        .map(|(before, after)| before.zip(*after));
    pairs
        .flat_map(|pair| [pair.map(time), pair.map(peak)])
        .map(|times| cell(times.map(|times| format!("{times:.1}"))))
        .collect()
}

/// With commas between the thousands.
pub(crate) fn count(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", count(thousands), number % 1000),
    }
}

/// A count that each round gave, as a range if the rounds differ.
pub(crate) fn range(counts: impl Iterator<Item = u64> + Clone) -> String {
    cell(counts.clone().min().zip(counts.max()).map(|(least, most)| {
        if least == most {
            least.to_string()
        } else {
            format!("{least} to {most}")
        }
    }))
}

fn cell(text: Option<String>) -> String {
    format!(" {} |", text.unwrap_or_default())
}
