//! The kinds of targets.

use serde::{Deserialize, Serialize};
use std::fmt;

/// How a target's result is treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Build,
    Test,
    Task,
    Group,
    Fetch,
}

impl Kind {
    /// In the order in which messages list them.
    pub const ALL: [Self; 5] = [
        Self::Build,
        Self::Test,
        Self::Task,
        Self::Group,
        Self::Fetch,
    ];

    /// Its keyword.
    pub fn name(self) -> &'static str {
        match self {
            Self::Build => "build",
            Self::Test => "test",
            Self::Task => "task",
            Self::Group => "group",
            Self::Fetch => "fetch",
        }
    }

    /// The kind that has this keyword.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
