//! What the host remembers of each board. Pure: the caller gives the time, in Unix seconds.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::SystemTime;

const HOUR: f64 = 3600.0;
/// Half-life of a verdict, so that a repaired board earns its place back.
const VERDICT_HALF_LIFE: f64 = 24.0 * HOUR;
const FATIGUE_HALF_LIFE: f64 = HOUR;
/// Passes credited to every board, so that one failure does not condemn a new one.
const BENEFIT_OF_DOUBT: f64 = 8.0;
/// This many recent runs, or seconds of recent use, make a board half tired.
const TIRING_RUNS: f64 = 60.0;
const TIRING_SECONDS: f64 = HOUR;
const SET_ASIDE_FOR: f64 = HOUR / 4.0;

/// Records by the name of their resource.
#[derive(Clone, Debug, Default)]
pub struct BoardHistory(pub BTreeMap<String, BoardRecord>);

/// One board's past.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BoardRecord {
    /// Every run that was ever recorded.
    pub runs: u64,
    /// When the four fading sums below were last brought up to date.
    updated: f64,
    passes: f64,
    failures: f64,
    recent_runs: f64,
    recent_seconds: f64,
    set_aside_until: f64,
    /// Who disabled it, and why.
    pub disabled: Option<String>,
}

/// How a use of a board ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UseOutcome {
    Passed,
    Failed,
    /// Cancelled, or lent to a person: it tires the board and says nothing of its health.
    Unknown,
}

/// The present, as records count time.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0.0, |elapsed| elapsed.as_secs_f64())
}

impl BoardHistory {
    /// A board that was never used has a blank record.
    pub fn of(&self, name: &str) -> BoardRecord {
        self.0.get(name).cloned().unwrap_or_default()
    }
}

impl BoardRecord {
    /// Whether its sums are ones that runs could have given.
    pub(crate) fn is_sound(&self) -> bool {
        let sums = [
            self.passes,
            self.failures,
            self.recent_runs,
            self.recent_seconds,
        ];
        sums.iter().all(|sum| (0.0..1e15).contains(sum))
    }

    /// Counts a use that lasted `seconds`.
    pub fn add_run(&mut self, verdict: UseOutcome, seconds: f64, now: f64) {
        *self = self.faded(now);
        self.runs = self.runs.saturating_add(1);
        self.recent_runs += 1.0;
        self.recent_seconds += seconds;
        match verdict {
            UseOutcome::Passed => self.passes += 1.0,
            UseOutcome::Failed => self.failures += 1.0,
            UseOutcome::Unknown => {}
        }
    }

    /// Takes it out of use for a while, after which it gets another chance.
    pub(crate) fn set_aside(&mut self, now: f64) {
        *self = self.faded(now);
        self.failures += 1.0;
        self.set_aside_until = now + SET_ASIDE_FOR;
    }

    /// Whether it is out of use because its `reset` kept failing.
    pub fn is_set_aside(&self, now: f64) -> bool {
        now < self.set_aside_until
    }

    pub(crate) fn enable(&mut self) {
        self.disabled = None;
        self.set_aside_until = 0.0;
    }

    /// From 0 to 1.
    pub(crate) fn success_rate(&self, now: f64) -> f64 {
        let record = self.faded(now);
        let passes = record.passes + BENEFIT_OF_DOUBT;
        passes / (passes + record.failures)
    }

    /// From 0, fully rested, towards 1.
    pub(crate) fn fatigue(&self, now: f64) -> f64 {
        let record = self.faded(now);
        let load = record.recent_runs / TIRING_RUNS + record.recent_seconds / TIRING_SECONDS;
        load / (1.0 + load)
    }

    fn faded(&self, now: f64) -> Self {
        let left = |half_life: f64| 0.5_f64.powf((now - self.updated).max(0.0) / half_life);
        Self {
            updated: now,
            passes: self.passes * left(VERDICT_HALF_LIFE),
            failures: self.failures * left(VERDICT_HALF_LIFE),
            recent_runs: self.recent_runs * left(FATIGUE_HALF_LIFE),
            recent_seconds: self.recent_seconds * left(FATIGUE_HALF_LIFE),
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_and_fatigue_fade() {
        let mut record = BoardRecord::default();
        for _ in 0..8 {
            record.add_run(UseOutcome::Failed, 600.0, 0.0);
        }
        assert_eq!(record.success_rate(0.0), 0.5);
        assert!(record.fatigue(0.0) > 0.5);
        assert!(record.fatigue(8.0 * HOUR) < 0.01);
        assert!(record.success_rate(7.0 * 24.0 * HOUR) > 0.99);
        assert!(!record.is_set_aside(0.0));
    }

    #[test]
    fn a_board_that_was_set_aside_gets_another_chance() {
        let mut record = BoardRecord::default();
        record.set_aside(100.0);
        assert!(record.is_set_aside(101.0));
        assert!(!record.is_set_aside(100.0 + SET_ASIDE_FOR));
    }
}
