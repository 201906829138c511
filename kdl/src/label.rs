//! The names of targets, and patterns over them.

use serde::{Deserialize, Serialize};
use std::fmt;

/// `//package:name`. The root package is the empty string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Label {
    pub package: String,
    pub name: String,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "//{}:{}", self.package, self.name)
    }
}

/// A choice of targets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pattern {
    /// `//pkg:name`, or `:name` in a target file.
    Exact(Label),
    /// `//pkg:*`
    Package(String),
    /// `//pkg/...`, or `//...` for the empty string.
    Beneath(String),
    /// A bare name, which only one target may have.
    Name(String),
}
