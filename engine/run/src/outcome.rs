//! How a build ended.

use crate::error::Halt;
use graph_kdl::Kind;
use serde::Serialize;

/// How a target ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Something of it ran.
    Built,
    Cached,
    Failed,
    /// It was not tried, because of a failure elsewhere or a dry run.
    #[default]
    Skipped,
    Cancelled,
}

impl Status {
    pub fn is_ok(self) -> bool {
        matches!(self, Self::Built | Self::Cached)
    }
}

/// Counts of a target's actions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Those that really ran.
    pub executed: u32,
    /// Cached ones too.
    pub passed: u32,
    pub flaky: u32,
    pub failed: u32,
    /// The surroundings are to blame for a failure.
    pub surroundings: bool,
}

impl Tally {
    pub(crate) fn fail(&mut self, halt: &Halt) {
        self.failed += 1;
        self.surroundings |= matches!(halt, Halt::Surroundings(_));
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
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Every target that the request reaches, each after its dependencies.
    pub targets: Vec<TargetOutcome>,
    pub cancelled: bool,
}

impl Outcome {
    pub fn is_ok(&self) -> bool {
        !self.cancelled
            && self
                .targets
                .iter()
                .all(|target| target.status != Status::Failed)
    }

    /// How many actions really ran.
    pub fn executed(&self) -> u32 {
        self.targets
            .iter()
            .map(|target| target.tally.executed)
            .sum()
    }
}
