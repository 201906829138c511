//! The test programs of a step that one shard runs.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Programs are dealt to the parts in Cargo's order, and the doctests go to the last. So each runs
/// in exactly one part, however many there turn out to be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub parts: Range<usize>,
    pub of: usize,
}

impl Share {
    pub(crate) fn has_program(&self, position: usize) -> bool {
        self.parts.contains(&(position % self.of))
    }

    pub(crate) fn has_doctests(&self) -> bool {
        self.parts.end == self.of
    }
}
