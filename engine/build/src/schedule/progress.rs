//! What one pass hands on to the next.

use super::Scheduler;
use crate::{Status, Tally};
use graph_cache::Digest;
use graph_kdl::Kind;
use graph_plan::{NodeId, Plan};
use rustc_hash::{FxHashMap, FxHashSet};

/// After this many passes that lost outputs, something keeps deleting them.
const MOST_LOSSES: u32 = 3;

/// What earlier passes did. A target is made again only if its key has changed since.
#[derive(Default)]
pub(crate) struct PassProgress {
    settled: FxHashMap<String, (Status, Tally, Digest)>,
    /// The unconfined targets that have ended since anything else could have changed their inputs.
    /// One that rewrites what it reads would otherwise run in every pass.
    unconfined: FxHashSet<String>,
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
            || self.unconfined.contains(plan[id].label)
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

    pub(crate) fn hand_on(&self, progress: &mut PassProgress, was_partial: bool) {
        progress.losses += u32::from(self.has_lost_input);
        let mut has_run_a_task = false;
        for (head, node) in self.plan.heads().iter().zip(&self.nodes) {
            if let Some(status) = node.status {
                let label = head.label.to_owned();
                progress
                    .unconfined
                    .extend(head.is_unconfined.then(|| label.clone()));
                let before = progress
                    .settled
                    .insert(label, (status, node.tally, node.result));
                has_run_a_task |= head.kind == Kind::Task && before.is_none();
            } else if node.is_unfinished {
                progress.settled.remove(head.label);
            }
        }
        if has_run_a_task || was_partial || self.has_lost_input {
            progress.unconfined.clear();
        }
    }
}
