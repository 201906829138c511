//! The result of a query.

use crate::edges::DependencyEdges;
use crate::walk::PathSet;
use graph_plan::{NodeId, Plan};

/// How an answer is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnswerFormat {
    /// One label or path a line.
    Labels,
    /// One document.
    Json,
    /// Dependencies beneath their users.
    Tree,
    /// For Graphviz.
    Dot,
    /// A flowchart for Markdown.
    Mermaid,
}

/// A set of targets, with the edges between them, or a set of files.
pub struct QueryAnswer<'a> {
    pub(crate) plan: Plan<'a>,
    pub(crate) edges: DependencyEdges,
    pub(crate) members: AnswerSet,
    pub(crate) format: AnswerFormat,
}

pub(crate) enum AnswerSet {
    /// In the order in which they are printed.
    Targets(Vec<NodeId>),
    Files(PathSet),
}

impl<'a> QueryAnswer<'a> {
    /// The targets that a plan was asked for, in the order of their labels.
    pub fn requested(plan: Plan<'a>, format: AnswerFormat) -> Self {
        let mut nodes = plan.requested.clone();
        nodes.sort_by_key(|&node| plan[node].label);
        Self {
            edges: DependencyEdges::declared(&plan),
            members: AnswerSet::Targets(nodes),
            plan,
            format,
        }
    }

    /// Whether it holds no target or file.
    pub fn is_empty(&self) -> bool {
        match &self.members {
            AnswerSet::Targets(nodes) => nodes.is_empty(),
            AnswerSet::Files(paths) => paths.is_empty(),
        }
    }
}
