//! The scheduler: how far each target has come, and which job is next. It is a plain state machine,
//! with no threads, processes or clocks, and nothing else changes a node.

mod pool;
mod progress;
mod queue;

pub(crate) use pool::WorkerPool;
pub(crate) use progress::PassProgress;

use crate::{Status, Tally};
use graph_cache::{Digest, Hasher};
use graph_plan::{NodeId, Plan};
use queue::Queue;

/// Waiting for a server takes no job slot, so it has threads of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Local,
    Remote,
}

pub(crate) enum ScheduledJob<A> {
    /// Find out what a target has to run, now that its dependencies are done.
    Resolve(ReadyTarget),
    Run(A),
}

/// What the scheduler knows of a target whose dependencies are done.
pub(crate) struct ReadyTarget {
    pub id: NodeId,
    /// The digest of what its dependencies made.
    pub deps: Digest,
    pub a_dep_was_built: bool,
    /// In a dry run, those of which nobody knows what they would make.
    pub unknown_deps: Vec<NodeId>,
    /// An earlier pass made it, so it need not be reusable to be reused.
    pub made_earlier: Option<Tally>,
}

/// What a job has come to.
pub(crate) enum JobReport<A> {
    /// These actions of a target have to run, each with what it took last time.
    Actions(NodeId, Lane, Vec<(Option<u64>, A)>),
    Ended(NodeId, TargetEnding),
    /// Other jobs, or a later pass, will see to the target.
    Nothing,
}

/// How a target ended in this pass.
#[derive(Clone, Copy, Default)]
pub(crate) struct TargetEnding {
    /// `None` if it has to be taken up again.
    pub status: Option<Status>,
    pub tally: Tally,
    pub result: Digest,
    /// An output that it reads has left the cache.
    pub lost_input: bool,
}

#[derive(Clone, Default)]
pub(crate) struct ScheduleNode {
    pub status: Option<Status>,
    pub tally: Tally,
    result: Digest,
    made_earlier: bool,
    /// This pass has begun it, so what an earlier one made of it is gone.
    is_unfinished: bool,
}

/// What only a pending node needs.
#[derive(Clone, Default)]
struct Waiting {
    unfinished_deps: usize,
    dependents: Vec<NodeId>,
    /// At least 1, which makes the longer of two chains of unknown costs win.
    cost: u64,
    /// The cost of the longest chain of targets that waits for it.
    after: u64,
}

pub(crate) struct Scheduler<'a, A> {
    plan: &'a Plan<'a>,
    nodes: Vec<ScheduleNode>,
    waiting: Vec<Waiting>,
    queues: [Queue<ScheduledJob<A>>; 2],
    /// A target comes up after its dependencies, whatever has become of them.
    is_dry_run: bool,
    has_lost_input: bool,
}

impl<'a, A> Scheduler<'a, A> {
    pub(crate) fn new(plan: &'a Plan<'a>, is_dry_run: bool) -> Self {
        Self {
            plan,
            nodes: vec![ScheduleNode::default(); plan.ids().len()],
            waiting: Vec::new(),
            queues: [Queue::new(), Queue::new()],
            is_dry_run,
            has_lost_input: false,
        }
    }

    pub(crate) fn nodes(&self) -> &[ScheduleNode] {
        &self.nodes
    }

    pub(crate) fn has_lost_input(&self) -> bool {
        self.has_lost_input
    }

    fn has_succeeded(&self, id: NodeId) -> bool {
        self.nodes[id].status.is_some_and(Status::is_ok)
    }

    /// Whether it is unsettled, and waits for no other target.
    pub(crate) fn can_start(&self, id: NodeId) -> bool {
        self.nodes[id].status.is_none()
            && self
                .plan
                .deps(id)
                .iter()
                .all(|&dep| self.has_succeeded(dep))
    }

    pub(crate) fn ready(&self, id: NodeId) -> ReadyTarget {
        let (deps, node) = (self.plan.deps(id), &self.nodes[id]);
        ReadyTarget {
            id,
            deps: match deps {
                [] => Digest::default(),
                &[only] => self.nodes[only].result,
                _ => deps
                    .iter()
                    .fold(&mut Hasher::default(), |hasher, &it| {
                        hasher.digest(&self.nodes[it].result)
                    })
                    .finish(),
            },
            a_dep_was_built: deps
                .iter()
                .any(|&dep| self.nodes[dep].status == Some(Status::Built)),
            unknown_deps: deps
                .iter()
                .copied()
                .filter(|&dep| !self.has_succeeded(dep))
                .collect(),
            made_earlier: node.made_earlier.then_some(node.tally),
        }
    }

    /// Queues the targets that are still unsettled. `cost` is what one took last time.
    pub(crate) fn start(&mut self, cost: impl Fn(NodeId) -> u64) {
        self.waiting = vec![Waiting::default(); self.nodes.len()];
        for id in self
            .plan
            .ids()
            .rev()
            .filter(|&id| self.nodes[id].status.is_none())
        {
            self.waiting[id].cost = cost(id).max(1);
            let chain = self.waiting[id].cost + self.waiting[id].after;
            for &dep in self.plan.deps(id) {
                // One that failed in an earlier pass is waited for in vain.
                if !self.nodes[dep].status.is_some_and(Status::is_ok) {
                    self.waiting[id].unfinished_deps += 1;
                    self.waiting[dep].dependents.push(id);
                    self.waiting[dep].after = self.waiting[dep].after.max(chain);
                }
            }
        }
        for id in self.plan.ids() {
            if self.nodes[id].status.is_none() {
                self.queue_if_ready(id);
            }
        }
    }

    fn queue_if_ready(&mut self, id: NodeId) {
        let Waiting {
            unfinished_deps,
            cost,
            after,
            ..
        } = self.waiting[id];
        if unfinished_deps == 0 {
            let job = ScheduledJob::Resolve(self.ready(id));
            self.queues[Lane::Local as usize].push(cost + after, false, job);
        }
    }

    pub(crate) fn next(&mut self, lane: Lane) -> Option<ScheduledJob<A>> {
        self.queues[lane as usize].pop()
    }

    pub(crate) fn queued(&self, lane: Lane) -> usize {
        self.queues[lane as usize].len()
    }

    pub(crate) fn report(&mut self, report: JobReport<A>) {
        match report {
            JobReport::Nothing => {}
            JobReport::Actions(id, lane, actions) => {
                let Waiting { cost, after, .. } = self.waiting[id];
                for (own, action) in actions {
                    self.queues[lane as usize].push(
                        own.unwrap_or(cost) + after,
                        true,
                        ScheduledJob::Run(action),
                    );
                }
            }
            JobReport::Ended(id, ending) => self.end(id, ending),
        }
    }

    pub(crate) fn end(
        &mut self,
        id: NodeId,
        TargetEnding {
            status,
            tally,
            result,
            lost_input,
        }: TargetEnding,
    ) {
        self.has_lost_input |= lost_input;
        self.nodes[id] = ScheduleNode {
            status,
            tally,
            result,
            is_unfinished: status.is_none(),
            ..self.nodes[id]
        };
        // The dependents of one that fails simply never come up.
        if status.is_some_and(|it| it.is_ok() || self.is_dry_run)
            && let Some(waiting) = self.waiting.get_mut(id)
        {
            for dependent in std::mem::take(&mut waiting.dependents) {
                self.waiting[dependent].unfinished_deps -= 1;
                self.queue_if_ready(dependent);
            }
        }
    }
}
