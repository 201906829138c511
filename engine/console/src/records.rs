//! The values that a script recorded, and the checks on them.

use crate::failure::{ConsoleFailure, Result};
use crate::transcript::WINDOW;
use graph_kdl::console::{Stat, StatCheck};
use graph_process::Secrets;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// Keeps memory bounded when a flood matches a recording pattern.
const BYTES_LIMIT: usize = 64 << 20;

/// The content of `results.json`.
#[derive(Serialize)]
pub(crate) struct Records {
    version: u32,
    /// By lane, then by name, in the order of arrival.
    lanes: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// By checked name.
    stats: BTreeMap<String, BTreeMap<&'static str, f64>>,
    /// Names under which values may have been missed.
    #[serde(skip)]
    incomplete: BTreeSet<String>,
    #[serde(skip)]
    bytes: usize,
    #[serde(skip)]
    secrets: Secrets,
}

impl Records {
    pub(crate) fn new(secrets: Secrets) -> Self {
        Self {
            version: 1,
            lanes: BTreeMap::new(),
            stats: BTreeMap::new(),
            incomplete: BTreeSet::new(),
            bytes: 0,
            secrets,
        }
    }

    pub(crate) fn add(&mut self, lane: &str, name: &str, value: &str) -> Result<()> {
        self.bytes += size_of::<String>() + value.len();
        if self.bytes > BYTES_LIMIT {
            return Err(ConsoleFailure::new(format!(
                "the recorded values have passed {} MB; drop the name from the group `{name}`",
                BYTES_LIMIT >> 20
            )));
        }
        let lane = self.lanes.entry(lane.to_owned()).or_default();
        lane.entry(name.to_owned())
            .or_default()
            .push(String::from_utf8_lossy(&self.secrets.mask(value.as_bytes(), true)).into_owned());
        Ok(())
    }

    /// Output was dropped before a pattern with these groups could search it.
    pub(crate) fn missed<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.incomplete.extend(names.map(str::to_owned));
    }

    pub(crate) fn check(&mut self, check: &StatCheck) -> Result<()> {
        let name = &check.name;
        if self.incomplete.contains(name) {
            return Err(ConsoleFailure::new(format!(
                "values of `{name}` may be missing, since the lane that records them fell over {} MB behind the output",
                WINDOW >> 20
            )));
        }
        let sorted = self.numbers(name)?;
        let all = Stat::ALL.map(|(label, stat)| (label, compute(stat, &sorted)));
        self.stats.insert(name.clone(), all.into());
        let label = |stat| {
            Stat::ALL
                .iter()
                .find(|(_, known)| *known == stat)
                .map_or("", |named| named.0)
        };
        let [low, high] = [Stat::Min, Stat::Max].map(|extreme| check.stat.unwrap_or(extreme));
        for (stat, bound, sign, side) in [
            (low, check.min, -1.0, "below"),
            (high, check.max, 1.0, "above"),
        ] {
            let value = compute(stat, &sorted);
            if let Some(bound) = bound.filter(|bound| (value - bound) * sign > 0.0) {
                return Err(ConsoleFailure::new(format!(
                    "{} of {name} is {value}, {side} the limit of {bound}",
                    label(stat)
                )));
            }
        }
        Ok(())
    }

    /// Those of all lanes, sorted, and at least one.
    fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        let mut numbers = Vec::new();
        for value in self
            .lanes
            .values()
            .filter_map(|lane| lane.get(name))
            .flatten()
        {
            let number = value
                .trim()
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite());
            numbers.push(number.ok_or_else(|| {
                ConsoleFailure::new(format!("{value:?}, recorded as `{name}`, is not a number"))
            })?);
        }
        if numbers.is_empty() {
            return Err(ConsoleFailure::new(format!(
                "nothing was recorded as `{name}`"
            )));
        }
        numbers.sort_by(f64::total_cmp);
        Ok(numbers)
    }

    /// A row for each checked name, or nothing.
    pub(crate) fn table(&self) -> String {
        let Some(width) = self.stats.keys().map(|name| name.chars().count()).max() else {
            return String::new();
        };
        let mut table = String::new();
        let mut row = |name: &str, cells: [String; 7]| {
            let cells = cells.map(|cell| format!(" {cell:>10}")).concat();
            let _ = writeln!(table, "{name:width$}{cells}");
        };
        row("", Stat::ALL.map(|(label, _)| label.to_owned()));
        for (name, stats) in &self.stats {
            row(name, Stat::ALL.map(|(label, _)| rounded(stats[label])));
        }
        table
    }
}

fn rounded(number: f64) -> String {
    let scale = if number.abs() < 1.0 { 1e6 } else { 1e3 };
    ((number * scale).round() / scale).to_string()
}

/// Percentiles are by nearest rank, so each is a value that was recorded.
fn compute(stat: Stat, sorted: &[f64]) -> f64 {
    let percentile = |percent: usize| sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1];
    match stat {
        Stat::Count => sorted.len() as f64,
        Stat::Min => percentile(0),
        Stat::Mean => sorted.iter().sum::<f64>() / sorted.len() as f64,
        Stat::P50 => percentile(50),
        Stat::P95 => percentile(95),
        Stat::P99 => percentile(99),
        Stat::Max => percentile(100),
    }
}
