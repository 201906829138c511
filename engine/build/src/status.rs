//! How a target ended, which both the events and the outcome tell.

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
