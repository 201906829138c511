//! One CPU's tasks, and the decision of when to switch between them.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::fmt;
use core::ops::Sub;

use crate::{Lag, Params, Pick, Policy, PolicyKind, TaskId};

/// The runnable tasks of one CPU, the running one among them.
pub struct RunQueue {
    kind: PolicyKind,
    policy: Box<dyn Policy>,
    members: BTreeMap<TaskId, Params>,
    weight: u64,
    turn: Option<Turn>,
    /// Something has happened that may preempt the turn.
    review_due: bool,
    stats: Stats,
}

/// Time is gathered here and reaches the policy only when it is asked something, so that a call
/// to `schedule` in the middle of a turn costs next to nothing.
struct Turn {
    task: TaskId,
    slice_left: Option<u64>,
    unbilled: u64,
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

    /// Whether the task has joined and not left.
    pub fn contains(&self, task: TaskId) -> bool {
        self.members.contains_key(&task)
    }

    /// An empty queue.
    pub fn new(kind: PolicyKind) -> Self {
        Self {
            kind,
            policy: kind.build(),
            members: BTreeMap::new(),
            weight: 0,
            turn: None,
            review_due: false,
            stats: Stats::default(),
        }
    }

    /// Adds a task that is not here, and is owed `lag`.
    pub fn join(&mut self, task: TaskId, params: Params, lag: Lag) {
        self.members.insert(task, params);
        self.weight += weight(params);
        self.policy().join(task, params, lag);
        self.review();
    }

    /// Takes a task out and returns its lag, if it was here.
    pub fn leave(&mut self, task: TaskId) -> Option<Lag> {
        let lag = self.lag(task)?;
        self.policy().leave(task);
        self.weight -= self.members.remove(&task).map_or(0, weight);
        self.turn.take_if(|turn| turn.task == task);
        Some(lag)
    }

    /// What the task is owed, if it is here.
    pub fn lag(&mut self, task: TaskId) -> Option<Lag> {
        self.contains(task).then(|| self.policy().lag(task))
    }

    /// Changes the parameters of a task that is here. It keeps its lag.
    pub fn retune(&mut self, task: TaskId, params: Params) {
        self.policy().retune(task, params);
        self.weight += weight(params);
        self.weight -= self.members.insert(task, params).map_or(0, weight);
        if let Some(turn) = &mut self.turn {
            turn.slice_left = self.policy.slice_left(turn.task);
        }
        self.review();
    }

    /// Hands the tasks to another policy, which ends the turn.
    pub fn set_policy(&mut self, kind: PolicyKind) {
        if kind == self.kind {
            return;
        }
        self.end_turn();
        let old = core::mem::replace(&mut self.policy, kind.build());
        self.kind = kind;
        for (&task, &params) in &self.members {
            self.policy.join(task, params, old.lag(task));
        }
    }

    /// Records that the running task has run for `nanos` more.
    pub fn charge(&mut self, nanos: u64) {
        if let Some(turn) = &mut self.turn {
            turn.unbilled += nanos;
            turn.slice_left = turn.slice_left.map(|left| left.saturating_sub(nanos));
        }
    }

    /// How much longer the turn lasts, if there is one and it has a limit.
    pub fn slice_left(&self) -> Option<u64> {
        self.turn.as_ref()?.slice_left
    }

    /// Counts the slice as used up if less than `nanos` is left. A kernel that can only switch at
    /// a tick passes half of one, so that a turn ends at the nearest tick.
    pub fn expire_within(&mut self, nanos: u64) {
        if let Some(turn) = &mut self.turn {
            turn.slice_left = turn
                .slice_left
                .map(|left| if left < nanos { 0 } else { left });
        }
    }

    /// Has the running task give up the rest of its turn.
    pub fn end_turn(&mut self) {
        if let Some(Turn { task, .. }) = self.turn {
            self.policy().requeue(task);
            self.turn = None;
        }
    }

    /// Has the next [`schedule`](Self::schedule) look for a task that preempts the running one.
    pub fn review(&mut self) {
        self.review_due = true;
    }

    /// Whether [`schedule`](Self::schedule) would pick anew although the slice is not over.
    pub fn wants_pick(&mut self) -> bool {
        match self.turn {
            Some(Turn { task, .. }) => self.review_due && self.policy().preempts(task),
            None => true,
        }
    }

    /// The task to run from now on.
    pub fn schedule(&mut self) -> Option<TaskId> {
        if self.slice_left() == Some(0) {
            self.stats.slice_expired += 1;
            self.end_turn();
        }
        if self.wants_pick() {
            let Pick { task, fallback } = self.policy().pick()?;
            self.stats.picks += 1;
            self.stats.preempt += u64::from(self.turn.is_some());
            self.stats.fallback += u64::from(fallback);
            self.turn = Some(Turn {
                task,
                slice_left: self.policy.slice_left(task),
                unbilled: 0,
            });
        }
        self.review_due = false;
        self.turn.as_ref().map(|turn| turn.task)
    }

    /// The policy, brought up to date.
    fn policy(&mut self) -> &mut dyn Policy {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.unbilled > 0) {
            let nanos = core::mem::take(&mut turn.unbilled);
            self.policy.charge(turn.task, nanos);
        }
        &mut *self.policy
    }

    /// The weight that a newcomer would compete with.
    pub(crate) fn load(&self) -> u64 {
        self.felt_as(self.weight)
    }

    /// The weight that a member competes with.
    pub(crate) fn competition(&self, task: TaskId) -> u64 {
        self.felt_as(self.weight - weight(self.members[&task]))
    }

    fn felt_as(&self, others: u64) -> u64 {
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
