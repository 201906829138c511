//! The end of a round: the outcome, or what the next round has to know.

use super::{Node, Round};
use crate::outcome::Tally;
use crate::{Outcome, Status, TargetOutcome};
use graph_kdl::Kind;
use graph_plan::NodeId;
use rustc_hash::FxHashMap;

/// After this many rounds that lost outputs, something keeps deleting them.
const MOST_LOSSES: u32 = 3;

/// What earlier rounds did. A target is made again only if its key has changed since.
#[derive(Default)]
pub(crate) struct Progress {
    pub(super) settled: FxHashMap<String, (Status, Tally)>,
    pub(super) losses: u32,
}

impl Progress {
    pub(crate) fn is_at_start(&self) -> bool {
        self.settled.is_empty() && self.losses == 0
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.losses > MOST_LOSSES
    }
}

impl Round<'_> {
    /// The outcome, unless another round has to follow.
    pub(crate) fn conclude(self, progress: &mut Progress) -> Option<Outcome> {
        let (plan, cancelled) = (self.plan, self.cancel.is_cancelled());
        for id in plan.ids() {
            if plan[id].kind == Kind::Group && self.can_start(id) {
                self.reuse(id, &mut self.node(id));
            }
        }
        let goes_on = !self.is_stopped()
            && !self.request.dry_run
            && (self.is_hurried || plan.ids().any(|id| self.can_start(id)));
        let mut nodes = self.nodes;
        let nodes: Vec<&Node<'_>> = nodes.iter_mut().map(|node| &*node.get_mut()).collect();
        if goes_on {
            progress.losses += u32::from(self.lost_outputs.into_inner());
            for (head, node) in plan.heads().iter().zip(&nodes) {
                if let Some(status) = node.status {
                    progress
                        .settled
                        .insert(head.label.to_owned(), (status, node.tally));
                } else if node.is_unfinished {
                    progress.settled.remove(head.label);
                }
            }
            return None;
        }
        let wanted = plan.wanted();
        let outcome = |(id, node): (NodeId, &Node<'_>)| TargetOutcome {
            label: plan[id].label.to_owned(),
            kind: plan[id].kind,
            status: node.status.unwrap_or(if cancelled {
                Status::Cancelled
            } else {
                Status::Skipped
            }),
            tally: node.tally,
            wanted: wanted[id],
            has_outputs: plan[id].has_outputs,
        };
        Some(Outcome {
            targets: nodes.into_iter().enumerate().map(outcome).collect(),
            cancelled,
        })
    }
}
