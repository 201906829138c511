//! The interface that every policy has.

use alloc::boxed::Box;

use crate::eevdf::Eevdf;
use crate::in_order::InOrder;
use crate::{Lag, Params, TaskId};

/// Orders the runnable tasks of one CPU, the running one among them.
///
/// A policy keeps its own data about each task, so that a task can move between policies with
/// nothing but its [`Params`] and its [`Lag`]. Every method that takes a task, but `join`,
/// panics if that task has not joined.
pub trait Policy: Send {
    /// Adds a task that is owed `lag`.
    fn join(&mut self, task: TaskId, params: Params, lag: Lag);
    /// Forgets a task.
    fn leave(&mut self, task: TaskId);
    /// What the task is owed now.
    fn lag(&self, task: TaskId) -> Lag;
    /// Changes a task's parameters and keeps its lag.
    fn retune(&mut self, task: TaskId, params: Params);
    /// Records that the task has run for `nanos`.
    fn charge(&mut self, task: TaskId, nanos: u64);
    /// How much longer the task's turn lasts, or `None` if it has no limit.
    fn slice_left(&self, task: TaskId) -> Option<u64>;
    /// Ends the task's turn and queues it for a new one.
    fn requeue(&mut self, task: TaskId);
    /// The task that should run next.
    fn pick(&self) -> Option<Pick>;
    /// Whether `running` should give way before its turn is over.
    fn preempts(&self, running: TaskId) -> bool;
}

/// A policy's choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pick {
    /// The task to run.
    pub task: TaskId,
    /// No task was eligible, so this is merely the one with the earliest deadline.
    pub fallback: bool,
}

/// The policies by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PolicyKind {
    /// Earliest eligible virtual deadline first: shares by weight, with bounded lag.
    #[default]
    Eevdf,
    /// In order of arrival, each until it sleeps or yields.
    Fifo,
    /// In order of arrival, each for its slice.
    RoundRobin,
}

impl PolicyKind {
    /// Every policy.
    pub const ALL: [Self; 3] = [Self::Eevdf, Self::Fifo, Self::RoundRobin];

    /// `eevdf`, `fifo` or `rr`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Eevdf => "eevdf",
            Self::Fifo => "fifo",
            Self::RoundRobin => "rr",
        }
    }

    /// The inverse of [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The policy, with no tasks yet.
    pub fn build(self) -> Box<dyn Policy> {
        match self {
            Self::Eevdf => Box::new(Eevdf::default()),
            Self::Fifo => Box::new(InOrder::fifo()),
            Self::RoundRobin => Box::new(InOrder::round_robin()),
        }
    }
}
