//! Stage 3: the order in which suitable boards are tried.

use crate::history::BoardHistory;
use graph_kdl::resources::{Resource, Weights};
use serde::Serialize;
use std::time::SystemTime;

/// Scores within one band count as equal, so that noise does not send all work to one board.
const BANDS: f64 = 10.0;
/// A board of this age, in seconds, has lost half of its youth.
const MIDDLE_AGE: f64 = 2.0 * 365.0 * 24.0 * 3600.0;

/// A board's worth and its parts, each from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    pub total: f64,
    /// From 0 to 9.
    pub band: u8,
    pub success: f64,
    pub fatigue: f64,
    pub age: f64,
}

impl Score {
    /// The weighted mean of the parts.
    pub fn of(board: &Resource, history: &BoardHistory, weights: Weights, now: f64) -> Self {
        let record = history.of(&board.name);
        let (success, fatigue) = (record.success_rate(now), record.fatigue(now));
        let seconds = added(board).map_or(MIDDLE_AGE, |added| (now - added).max(0.0));
        let age = seconds / (seconds + MIDDLE_AGE);
        let parts = [
            (f64::from(weights.success), success),
            (f64::from(weights.fatigue), 1.0 - fatigue),
            (f64::from(weights.age), 1.0 - age),
        ];
        let sum: f64 = parts.iter().map(|(weight, part)| weight * part).sum();
        let total = sum / parts.iter().map(|part| part.0).sum::<f64>().max(1.0);
        Self {
            total,
            band: (total * BANDS).min(BANDS - 1.0) as u8,
            success,
            fatigue,
            age,
        }
    }
}

fn added(board: &Resource) -> Option<f64> {
    let since_epoch = board.added()?.duration_since(SystemTime::UNIX_EPOCH);
    Some(since_epoch.ok()?.as_secs_f64())
}

/// Higher bands first, then the least fatigue, then chance.
pub fn rank<'a>(
    boards: &[&'a Resource],
    history: &BoardHistory,
    weights: Weights,
    now: f64,
    chance: &mut fastrand::Rng,
) -> Vec<(&'a Resource, Score)> {
    let score = |&board| (board, Score::of(board, history, weights, now));
    let mut ranked: Vec<_> = boards.iter().map(score).collect();
    chance.shuffle(&mut ranked);
    ranked.sort_by(|(_, left), (_, right)| {
        (right.band.cmp(&left.band)).then(left.fatigue.total_cmp(&right.fatigue))
    });
    ranked
}

impl std::fmt::Display for Score {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "score {:.2} (success {:.2}, fatigue {:.2}, age {:.2})",
            self.total, self.success, self.fatigue, self.age
        )
    }
}
