//! The result of a query.

use crate::Format;
use crate::edges::Edges;
use crate::files::Paths;
use graph_plan::{NodeId, Plan};

/// A set of targets, with the edges between them, or a set of files.
pub struct Answer<'a> {
    pub(crate) plan: Plan<'a>,
    pub(crate) edges: Edges,
    pub(crate) members: Members,
    pub(crate) format: Format,
}

pub(crate) enum Members {
    /// In the order in which they are printed.
    Targets(Vec<NodeId>),
    Files(Paths),
}

impl<'a> Answer<'a> {
    /// The targets that a plan was asked for, in the order of their labels.
    pub fn requested(plan: Plan<'a>, format: Format) -> Self {
        let mut nodes = plan.requested.clone();
        nodes.sort_by_key(|&node| plan[node].label);
        Self {
            edges: Edges::declared(&plan),
            members: Members::Targets(nodes),
            plan,
            format,
        }
    }

    /// Whether it holds no target or file.
    pub fn is_empty(&self) -> bool {
        match &self.members {
            Members::Targets(nodes) => nodes.is_empty(),
            Members::Files(paths) => paths.is_empty(),
        }
    }
}
