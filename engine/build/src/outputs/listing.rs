//! A target's outputs, as its dependents see them.

use super::tidy;
use crate::state::Record;
use graph_cache::Stamp;
use graph_cache::store::Output;
use graph_exec::Host;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A target's outputs, sorted, and the stamp of each.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    pub outputs: Arc<[Output]>,
    pub stamps: Arc<[Stamp]>,
    /// For each, whether a young stamp has been found to stand for the right content.
    proven: Arc<[AtomicBool]>,
}

impl Listing {
    pub(super) fn of(records: Vec<Record>) -> Self {
        let mut files = Vec::from_iter(records.into_iter().flat_map(|record| record.outputs));
        files.sort_unstable_by(|a, b| a.output.path.cmp(&b.output.path));
        let (outputs, stamps): (Vec<_>, Vec<_>) =
            files.into_iter().map(|it| (it.output, it.stamp)).unzip();
        Self {
            proven: stamps.iter().map(|_| AtomicBool::new(false)).collect(),
            outputs: outputs.into(),
            stamps: stamps.into(),
        }
    }

    /// Whether the output at this path, if there is one, is on disk as it was.
    pub(crate) fn is_unchanged(&self, host: &Host, path: &str) -> bool {
        let at = self
            .outputs
            .binary_search_by(|it| it.path.as_str().cmp(path));
        at.map_or(true, |at| {
            tidy::is_same(
                &host.root,
                &self.outputs[at],
                self.stamps[at],
                &self.proven[at],
            )
        })
    }
}
