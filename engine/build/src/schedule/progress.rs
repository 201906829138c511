//! What one pass hands on to the next.

use super::Scheduler;
use crate::{Status, Tally};
use graph_cache::Digest;
use graph_kdl::Kind;
use graph_plan::{NodeId, Plan};
use rustc_hash::FxHashMap;

/// After this many passes that lost outputs, something keeps deleting them.
const MOST_LOSSES: u32 = 3;

/// What earlier passes did. A target is made again only if its key has changed since.
#[derive(Default)]
pub(crate) struct PassProgress {
    settled: FxHashMap<String, (Status, Tally, Digest)>,
    losses: u32,
}

impl PassProgress {
    pub(crate) fn is_at_start(&self) -> bool {
        self.settled.is_empty() && self.losses == 0
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.losses > MOST_LOSSES
    }

    /// A failure stands for the whole build, and a task runs only once in it.
    pub(crate) fn is_final(&self, plan: &Plan<'_>, id: NodeId) -> bool {
        let settled = self.settled.get(plan[id].label);
        settled.is_some_and(|(status, ..)| !status.is_ok() || plan[id].kind == Kind::Task)
    }

    /// Marks the targets whose outputs must be on disk.
    pub(crate) fn wanted(&self, plan: &Plan<'_>, with_dependencies: bool) -> Vec<bool> {
        let mut wanted = plan.wanted();
        // What runs unconfined may read all beneath it, as a program does its shared libraries. After
        // a loss, whatever might be read is made sure of first, so that one more pass is enough.
        let reads_all = |&id: &NodeId| {
            with_dependencies
                || (plan[id].is_unconfined || self.losses > 0)
                    && !self.settled.contains_key(plan[id].label)
        };
        let mut readers = plan.ids().filter(reads_all).peekable();
        if readers.peek().is_some() {
            for (wanted, read) in wanted.iter_mut().zip(plan.reach(readers, |_| true)) {
                *wanted |= read;
            }
        }
        wanted
    }
}

impl<A> Scheduler<'_, A> {
    pub(crate) fn resume(&mut self, progress: &PassProgress) {
        for id in self.plan.ids().filter(|_| !progress.settled.is_empty()) {
            if let Some(&(status, tally, result)) = progress.settled.get(self.plan[id].label) {
                let node = &mut self.nodes[id];
                (node.tally, node.result, node.made_earlier) = (tally, result, true);
                node.status = progress.is_final(self.plan, id).then_some(status);
            }
        }
    }

    pub(crate) fn hand_on(&self, progress: &mut PassProgress) {
        progress.losses += u32::from(self.has_lost_input);
        for (head, node) in self.plan.heads().iter().zip(&self.nodes) {
            if let Some(status) = node.status {
                progress
                    .settled
                    .insert(head.label.to_owned(), (status, node.tally, node.result));
            } else if node.is_unfinished {
                progress.settled.remove(head.label);
            }
        }
    }
}
