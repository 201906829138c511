//! The result of a query.

use crate::files::Paths;
use graph_plan::{NodeId, Plan};

/// A set of targets, with the edges between them, or a set of files.
pub struct Answer<'a> {
    pub(crate) plan: Plan<'a>,
    pub(crate) members: Members,
}

pub(crate) enum Members {
    /// In the order in which they are printed.
    Targets(Vec<NodeId>),
    Files(Paths),
}

impl<'a> Answer<'a> {
    /// The targets that a plan was asked for, in the order of their labels.
    pub fn requested(plan: Plan<'a>) -> Self {
        let mut nodes = plan.requested.clone();
        nodes.sort_by_key(|&node| plan[node].label);
        let members = Members::Targets(nodes);
        Self { plan, members }
    }

    pub fn is_empty(&self) -> bool {
        match &self.members {
            Members::Targets(nodes) => nodes.is_empty(),
            Members::Files(paths) => paths.is_empty(),
        }
    }
}
