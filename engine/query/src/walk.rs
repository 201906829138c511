//! Walks over a plan. Its order puts dependencies first, so each is a single pass.

use crate::expression::Direction;
use graph_plan::{NodeId, Plan};

/// Whether each target of a plan is a member.
pub(crate) type Set = Vec<bool>;

const UNREACHED: usize = usize::MAX;

pub(crate) fn members(set: &Set) -> impl Iterator<Item = NodeId> {
    (0..set.len()).filter(|&node| set[node])
}

/// The fewest edges to each target from any in `from`.
fn distances(plan: &Plan<'_>, from: &Set, direction: Direction) -> Vec<usize> {
    let start = |&is_member: &bool| if is_member { 0 } else { UNREACHED };
    let mut distances: Vec<usize> = from.iter().map(start).collect();
    let mut follow = |from: NodeId, to: NodeId| {
        distances[to] = distances[to].min(distances[from].saturating_add(1));
    };
    match direction {
        Direction::Dependencies => {
            for node in plan.ids().rev() {
                plan.deps(node).iter().for_each(|&dep| follow(node, dep));
            }
        }
        Direction::Dependents => {
            for node in plan.ids() {
                plan.deps(node).iter().for_each(|&dep| follow(dep, node));
            }
        }
    }
    distances
}

/// `from`, and all within `depth` edges of it.
pub(crate) fn reach(plan: &Plan<'_>, from: &Set, direction: Direction, depth: usize) -> Set {
    let is_near = |distance| distance != UNREACHED && distance <= depth;
    distances(plan, from, direction)
        .into_iter()
        .map(is_near)
        .collect()
}

/// A shortest chain of dependencies, or the empty set. Labels decide between equals.
pub(crate) fn path(plan: &Plan<'_>, from: &Set, to: &Set) -> Set {
    let left = distances(plan, to, Direction::Dependents);
    let rank = |&node: &NodeId| (left[node], plan[node].label);
    let mut path = vec![false; from.len()];
    let mut next = members(from)
        .filter(|&node| left[node] != UNREACHED)
        .min_by_key(rank);
    while let Some(node) = next {
        path[node] = true;
        next = (plan.deps(node).iter().copied())
            .filter(|_| left[node] > 0)
            .min_by_key(rank);
    }
    path
}
