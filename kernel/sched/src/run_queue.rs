//! One CPU's tasks, and the decision of when to switch between them.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::fmt;
use core::ops::Sub;

use crate::{Lag, Params, Policy, PolicyKind, TaskId};

/// The runnable tasks of one CPU.
pub struct RunQueue {
    kind: PolicyKind,
    policy: Box<dyn Policy>,
    members: BTreeMap<TaskId, Params>,
    weight: u64,
    /// The member whose turn it is.
    current: Option<TaskId>,
    stats: Stats,
}

impl RunQueue {
    /// The policy in force.
    pub fn kind(&self) -> PolicyKind {
        self.kind
    }

    /// The runnable tasks, the running one among them.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = TaskId> {
        self.members.keys().copied()
    }

    /// The counts since the start.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    pub(crate) fn new(kind: PolicyKind) -> Self {
        Self {
            kind,
            policy: kind.build(),
            members: BTreeMap::new(),
            weight: 0,
            current: None,
            stats: Stats::default(),
        }
    }

    pub(crate) fn join(&mut self, task: TaskId, params: Params, lag: Lag) {
        self.members.insert(task, params);
        self.weight += weight(params);
        self.policy.join(task, params, lag);
    }

    pub(crate) fn leave(&mut self, task: TaskId) -> Lag {
        let lag = self.policy.lag(task);
        self.policy.leave(task);
        self.weight -= self.members.remove(&task).map_or(0, weight);
        self.current.take_if(|current| *current == task);
        lag
    }

    pub(crate) fn lag(&self, task: TaskId) -> Lag {
        self.policy.lag(task)
    }

    pub(crate) fn retune(&mut self, task: TaskId, params: Params) {
        self.policy.retune(task, params);
        self.weight += weight(params);
        self.weight -= self.members.insert(task, params).map_or(0, weight);
    }

    pub(crate) fn set_policy(&mut self, kind: PolicyKind) {
        if kind == self.kind {
            return;
        }
        let mut policy = kind.build();
        for (&task, &params) in &self.members {
            policy.join(task, params, self.policy.lag(task));
        }
        (self.kind, self.policy, self.current) = (kind, policy, None);
    }

    pub(crate) fn charge(&mut self, nanos: u64) {
        if let Some(task) = self.current {
            self.policy.charge(task, nanos);
        }
    }

    pub(crate) fn slice_left(&self) -> Option<u64> {
        self.policy.slice_left(self.current?)
    }

    pub(crate) fn end_turn(&mut self) {
        if let Some(task) = self.current.take() {
            self.policy.requeue(task);
        }
    }

    /// Whether [`schedule`](Self::schedule) would pick anew although the slice is not over.
    pub(crate) fn wants_pick(&self) -> bool {
        self.current.is_none_or(|task| self.policy.preempts(task))
    }

    pub(crate) fn schedule(&mut self) -> Option<TaskId> {
        if self.slice_left() == Some(0) {
            self.stats.slice_expired += 1;
            self.end_turn();
        }
        if self.wants_pick() {
            let pick = self.policy.pick()?;
            self.stats.picks += 1;
            self.stats.preempt += u64::from(self.current.is_some());
            self.stats.fallback += u64::from(pick.fallback);
            self.current = Some(pick.task);
        }
        self.current
    }

    /// The weight that `task` competes with here, or would if it came.
    pub(crate) fn competition(&self, task: TaskId) -> u64 {
        let others = self.weight - self.members.get(&task).copied().map_or(0, weight);
        // Behind even the lightest FIFO task, the wait has no end in sight.
        if self.kind == PolicyKind::Fifo && others > 0 {
            u64::MAX
        } else {
            others
        }
    }
}

fn weight(params: Params) -> u64 {
    params.nice.weight().into()
}

/// What a run queue has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Turns begun.
    pub picks: u64,
    /// Turns cut short by an earlier eligible deadline.
    pub preempt: u64,
    /// Turns that used up their slice.
    pub slice_expired: u64,
    /// Picks that found no eligible task.
    pub fallback: u64,
}

impl Sub for Stats {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            picks: self.picks - earlier.picks,
            preempt: self.preempt - earlier.preempt,
            slice_expired: self.slice_expired - earlier.slice_expired,
            fallback: self.fallback - earlier.fallback,
        }
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "picks={} preempt={} slice_expired={} fallback={}",
            self.picks, self.preempt, self.slice_expired, self.fallback
        )
    }
}
