//! Walks along edges.

use crate::edges::DependencyEdges;
use graph_plan::{NodeId, Plan};
use std::collections::VecDeque;

/// Whether each target of a plan is a member.
pub(crate) type Set = Vec<bool>;

pub(crate) type PathSet = std::collections::BTreeSet<String>;

pub(crate) fn members(set: &Set) -> impl Iterator<Item = NodeId> {
    (0..set.len()).filter(|&node| set[node])
}

/// The fewest edges to each target from any in `from`.
fn distances(edges: &DependencyEdges, from: &Set) -> Vec<Option<usize>> {
    let mut distances = vec![None; from.len()];
    let mut queue: VecDeque<_> = members(from).map(|node| (node, 0)).collect();
    while let Some((node, distance)) = queue.pop_front() {
        if distances[node].is_none() {
            distances[node] = Some(distance);
            queue.extend(edges.0[node].iter().map(|&next| (next, distance + 1)));
        }
    }
    distances
}

/// `from`, and all within `depth` edges of it.
pub(crate) fn reach(edges: &DependencyEdges, from: &Set, depth: usize) -> Set {
    let is_near = |distance: Option<usize>| distance.is_some_and(|it| it <= depth);
    distances(edges, from).into_iter().map(is_near).collect()
}

/// A shortest chain of dependencies, in order, or none. Labels decide between equals.
pub(crate) fn path(plan: &Plan<'_>, edges: &DependencyEdges, from: &Set, to: &Set) -> Vec<NodeId> {
    let left = distances(&edges.reversed(), to);
    let nearest = |nodes: &mut dyn Iterator<Item = NodeId>| {
        let leading_there = nodes.filter(|&node| left[node].is_some());
        leading_there.min_by_key(|&node| (left[node], plan[node].label))
    };
    let next = |&node: &NodeId| (!to[node]).then(|| nearest(&mut edges.0[node].iter().copied()))?;
    std::iter::successors(nearest(&mut members(from)), next).collect()
}
