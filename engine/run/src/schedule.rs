//! Which job comes next. A plain state machine, with no threads, processes or clocks.

use graph_plan::NodeId;
use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Job<A> {
    /// Find out what a target has to run, now that its dependencies are done.
    Open(NodeId),
    Run(A),
}

struct Ranked<A> {
    /// The longest chain first, then actions before more targets, then in order of arrival.
    rank: (u64, bool, Reverse<u64>),
    job: Job<A>,
}

#[derive(Clone, Default)]
struct Node {
    unfinished_deps: usize,
    dependents: Vec<NodeId>,
    cost: u64,
    /// The cost of the longest chain of targets that waits for it.
    after: u64,
}

pub(crate) struct Schedule<A> {
    nodes: Vec<Node>,
    ready: BinaryHeap<Ranked<A>>,
    arrivals: u64,
}

impl<A> Schedule<A> {
    /// `pending` lists the unfinished nodes in ascending order, with their costs. Every
    /// dependency has a lower number than its dependent.
    pub(crate) fn new<'d>(
        pending: &[(NodeId, u64)],
        deps: impl Fn(NodeId) -> &'d [NodeId],
    ) -> Self {
        let mut nodes = vec![Node::default(); pending.last().map_or(0, |(last, _)| last + 1)];
        // A cost of at least one marks a pending node, and makes a longer chain of unknown costs win.
        pending
            .iter()
            .for_each(|&(node, cost)| nodes[node].cost = cost.max(1));
        for &(node, _) in pending.iter().rev() {
            let chain = nodes[node].cost + nodes[node].after;
            for &dep in deps(node) {
                if nodes[dep].cost > 0 {
                    nodes[node].unfinished_deps += 1;
                    nodes[dep].dependents.push(node);
                    nodes[dep].after = nodes[dep].after.max(chain);
                }
            }
        }
        let mut schedule = Self {
            nodes,
            ready: BinaryHeap::new(),
            arrivals: 0,
        };
        pending
            .iter()
            .for_each(|&(node, _)| schedule.open_if_ready(node));
        schedule
    }

    pub(crate) fn next(&mut self) -> Option<Job<A>> {
        self.ready.pop().map(|ranked| ranked.job)
    }

    pub(crate) fn ready(&self) -> usize {
        self.ready.len()
    }

    /// Adds an action of a node that is open. With no cost of its own, it has the node's.
    pub(crate) fn add(&mut self, node: NodeId, cost: Option<u64>, action: A) {
        self.push(self.chain(node, cost), Job::Run(action));
    }

    /// The cost of such an action, and of the longest chain that waits for it.
    pub(crate) fn chain(&self, node: NodeId, cost: Option<u64>) -> u64 {
        cost.unwrap_or(self.nodes[node].cost) + self.nodes[node].after
    }

    /// The node succeeded. The dependents of one that fails simply never come up.
    pub(crate) fn finish(&mut self, node: NodeId) {
        for dependent in std::mem::take(&mut self.nodes[node].dependents) {
            self.nodes[dependent].unfinished_deps -= 1;
            self.open_if_ready(dependent);
        }
    }

    fn open_if_ready(&mut self, node: NodeId) {
        let Node {
            unfinished_deps,
            cost,
            after,
            ..
        } = self.nodes[node];
        if unfinished_deps == 0 {
            self.push(cost + after, Job::Open(node));
        }
    }

    pub(crate) fn push(&mut self, chain: u64, job: Job<A>) {
        self.arrivals += 1;
        self.ready.push(Ranked {
            rank: (chain, matches!(job, Job::Run(_)), Reverse(self.arrivals)),
            job,
        });
    }
}

impl<A> Ord for Ranked<A> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank)
    }
}

impl<A> PartialOrd for Ranked<A> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<A> PartialEq for Ranked<A> {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl<A> Eq for Ranked<A> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_chain_starts_first() {
        let deps: [&[NodeId]; 4] = [&[], &[], &[], &[1]];
        let mut schedule = Schedule::new(&[(0, 50), (1, 10), (2, 5), (3, 60)], |node| deps[node]);
        assert_eq!(schedule.next(), Some(Job::Open(1)));
        schedule.add(1, Some(1), "quick");
        schedule.add(1, None, "slow");
        let order: Vec<_> = std::iter::from_fn(|| schedule.next()).collect();
        assert_eq!(
            order,
            [
                Job::Run("slow"),
                Job::Run("quick"),
                Job::Open(0),
                Job::Open(2)
            ]
        );
    }

    #[test]
    fn a_node_comes_up_once_exactly_when_all_its_dependencies_succeeded() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let deps: Vec<Vec<NodeId>> = (0..30)
                .map(|node| (0..node).filter(|_| random.u8(..10) == 0).collect())
                .collect();
            let mut done: Vec<bool> = (0..30).map(|_| random.u8(..4) == 0).collect();
            let pending: Vec<_> = (0..30)
                .filter(|&node| !done[node])
                .map(|node| (node, random.u64(..9)))
                .collect();
            let mut schedule = Schedule::<()>::new(&pending, |node| &deps[node]);
            let mut opened = done.clone();
            while let Some(Job::Open(node)) = schedule.next() {
                assert!(!std::mem::replace(&mut opened[node], true));
                assert!(deps[node].iter().all(|&dep| done[dep]));
                if random.u8(..8) > 0 {
                    done[node] = true;
                    schedule.finish(node);
                }
            }
            assert!((0..30).all(|node| opened[node] || deps[node].iter().any(|&dep| !done[dep])));
        }
    }
}
