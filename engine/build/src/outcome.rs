//! How a build ended.

use crate::{InUse, Status};
use graph_action::ActionError;
use graph_kdl::Kind;

/// Counts of a target's actions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Those that really ran.
    pub executed: u32,
    /// Cached ones too.
    pub passed: u32,
    pub flaky: u32,
    pub failed: u32,
    /// The machine is to blame for a failure.
    pub infrastructure: bool,
    /// The calls in the actions that ran.
    pub calls_executed: u32,
    pub calls_cached: u32,
}

impl Tally {
    pub(crate) fn fail(&mut self, error: &ActionError) {
        self.failed += 1;
        self.infrastructure |= matches!(error, ActionError::Infrastructure(_));
    }
}

/// What became of one target.
#[derive(Clone, Debug)]
pub struct TargetOutcome {
    pub label: String,
    pub kind: Kind,
    pub status: Status,
    pub tally: Tally,
    /// It was asked for, itself or through a group, so its outputs are on disk.
    pub wanted: bool,
    pub has_outputs: bool,
}

/// What became of a request.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Every target that the request reaches, each after its dependencies.
    pub targets: Vec<TargetOutcome>,
    pub cancelled: bool,
    /// The outputs of a program that is about to run.
    pub in_use: Option<InUse>,
    /// The exit code of the request's visit.
    pub visit: Option<u8>,
}

impl Outcome {
    pub fn is_ok(&self) -> bool {
        !self.cancelled
            && self
                .targets
                .iter()
                .all(|target| target.status != Status::Failed)
    }

    /// How many calls in those actions ran, and how many the cache answered.
    pub fn calls(&self) -> [u32; 2] {
        let tallies = self.targets.iter().map(|target| target.tally);
        tallies.fold([0, 0], |[ran, cached], it| {
            [ran + it.calls_executed, cached + it.calls_cached]
        })
    }

    /// How many actions really ran.
    pub fn executed(&self) -> u32 {
        self.targets
            .iter()
            .map(|target| target.tally.executed)
            .sum()
    }
}
