//! The graph of targets that a request reaches.

use crate::Head;
use graph_kdl::Kind;
use rustc_hash::FxHashSet;
use std::ops::{Index, Range};

/// A target's position in its [`Plan`].
pub type NodeId = usize;

/// Targets in an order in which each comes after all that it depends on.
#[derive(Debug, Default)]
pub struct Plan<'a> {
    pub(crate) heads: Vec<Head<'a>>,
    pub(crate) edges: Edges,
    /// The targets that were asked for.
    pub requested: Vec<NodeId>,
    /// The packages that were loaded for it, and what their `secret-env` name.
    pub(crate) packages: FxHashSet<String>,
    pub(crate) secret_variables: Vec<String>,
}

/// A list of nodes for each node.
#[derive(Debug, Default)]
pub(crate) struct Edges {
    pub ranges: Vec<Range<usize>>,
    pub nodes: Vec<NodeId>,
}

impl Edges {
    pub(crate) fn of(&self, node: NodeId) -> &[NodeId] {
        &self.nodes[self.ranges[node].clone()]
    }

    pub(crate) fn set(&mut self, node: NodeId, to: impl IntoIterator<Item = NodeId>) {
        let start = self.nodes.len();
        self.nodes.extend(to);
        self.ranges[node] = start..self.nodes.len();
    }
}

impl<'a> Index<NodeId> for Plan<'a> {
    type Output = Head<'a>;

    fn index(&self, node: NodeId) -> &Head<'a> {
        &self.heads[node]
    }
}

impl<'a> Plan<'a> {
    /// Takes the nodes in `order`, which must hold every dependency of each before it.
    pub(crate) fn in_order(
        mut heads: Vec<Head<'a>>,
        edges: &Edges,
        order: &[NodeId],
        requested: &[NodeId],
    ) -> Self {
        const DROPPED: NodeId = NodeId::MAX;
        let mut renumbered = vec![DROPPED; heads.len()];
        let mut plan = Self::default();
        plan.edges.ranges.resize(order.len(), 0..0);
        for (new, &old) in order.iter().enumerate() {
            renumbered[old] = new;
            plan.edges
                .set(new, edges.of(old).iter().map(|&dep| renumbered[dep]));
        }
        plan.requested = requested.iter().map(|&old| renumbered[old]).collect();
        // In place, since touching fresh memory costs more than the swaps.
        for at in 0..heads.len() {
            while ![at, DROPPED].contains(&renumbered[at]) {
                let to = renumbered[at];
                heads.swap(at, to);
                renumbered.swap(at, to);
            }
        }
        heads.truncate(order.len());
        Self { heads, ..plan }
    }

    pub fn heads(&self) -> &[Head<'a>] {
        &self.heads
    }

    pub fn ids(&self) -> Range<NodeId> {
        0..self.heads.len()
    }

    /// Its direct dependencies, in the order of their labels.
    pub fn deps(&self, node: NodeId) -> &[NodeId] {
        self.edges.of(node)
    }

    /// Marks the nodes in `from`, and all that they reach through nodes for which `through` holds.
    pub fn reach(
        &self,
        from: impl IntoIterator<Item = NodeId>,
        through: impl Fn(NodeId) -> bool,
    ) -> Vec<bool> {
        let mut marked = vec![false; self.heads.len()];
        from.into_iter().for_each(|node| marked[node] = true);
        for node in self.ids().rev() {
            if marked[node] && through(node) {
                self.deps(node).iter().for_each(|&dep| marked[dep] = true);
            }
        }
        marked
    }

    /// Marks the requested targets and the members of requested groups.
    pub fn wanted(&self) -> Vec<bool> {
        self.reach(self.requested.iter().copied(), |node| {
            self[node].kind == Kind::Group
        })
    }

    /// The node itself, or the members of a group.
    pub fn members(&self, node: NodeId) -> Vec<NodeId> {
        if self[node].kind != Kind::Group {
            return vec![node];
        }
        let mut met = FxHashSet::default();
        let (mut members, mut open) = (Vec::new(), vec![node]);
        while let Some(node) = open.pop() {
            match self[node].kind {
                Kind::Group => open.extend(self.deps(node).iter().filter(|&&dep| met.insert(dep))),
                _ => members.push(node),
            }
        }
        members.sort_unstable_by_key(|&member| self[member].label);
        members
    }

    /// The plan for some of these targets alone.
    #[must_use]
    pub fn narrowed(self, requested: &[NodeId]) -> Self {
        let reached = self.reach(requested.iter().copied(), |_| true);
        let order: Vec<NodeId> = self.ids().filter(|&node| reached[node]).collect();
        Self {
            packages: self.packages,
            secret_variables: self.secret_variables,
            ..Self::in_order(self.heads, &self.edges, &order, requested)
        }
    }
}
