//! A task: the kernel's handle for it, and the record that its CPU keeps.

use alloc::sync::Arc;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::{CpuSet, Lag, Params, TaskId};

/// A handle for a task, from [`Scheduler::add`](crate::Scheduler::add).
#[derive(Clone, Debug)]
pub struct Task {
    id: TaskId,
    /// The CPU that has the record. It changes only under that CPU's lock.
    home: Arc<AtomicUsize>,
}

const REMOVED: usize = usize::MAX;

impl Task {
    /// The kernel's name for it.
    pub fn id(&self) -> TaskId {
        self.id
    }

    /// Whether the scheduler has forgotten it.
    pub fn is_removed(&self) -> bool {
        self.home().is_none()
    }

    pub(super) fn new(id: TaskId, cpu: usize) -> Self {
        let home = Arc::new(cpu.into());
        Self { id, home }
    }

    pub(super) fn home(&self) -> Option<usize> {
        Some(self.home.load(Relaxed)).filter(|&cpu| cpu != REMOVED)
    }

    pub(super) fn set_home(&self, cpu: Option<usize>) {
        self.home.store(cpu.unwrap_or(REMOVED), Relaxed);
    }
}

/// A task that a CPU is running.
pub struct Running<C> {
    /// Which one.
    pub task: Task,
    /// Its context, which no other CPU can reach meanwhile.
    pub context: C,
}

/// A task at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// Its nice value and slice.
    pub params: Params,
    /// Where it may run.
    pub affinity: CpuSet,
    /// Where it is queued, or last was.
    pub cpu: usize,
    /// Nanoseconds of CPU so far.
    pub runtime: u64,
    /// How often `cpu` has changed.
    pub migrations: u64,
    /// It has a CPU. A task that is put to sleep keeps its CPU until that CPU schedules.
    pub running: bool,
    /// It waits to be woken.
    pub asleep: bool,
}

pub(super) struct Record<C> {
    pub(super) task: Task,
    pub(super) params: Params,
    pub(super) affinity: CpuSet,
    pub(super) runtime: u64,
    pub(super) migrations: u64,
    pub(super) place: Place,
    /// `None` while it runs.
    pub(super) context: Option<C>,
}

/// Outside a run queue, a task carries its own lag.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Queued,
    Asleep(Lag),
    /// Runnable, and some CPU is about to queue it.
    Moving(Lag),
}

impl<C> Record<C> {
    pub(super) fn new(task: Task, params: Params, affinity: CpuSet, context: C) -> Self {
        Self {
            task,
            params,
            affinity,
            runtime: 0,
            migrations: 0,
            place: Place::Moving(0),
            context: Some(context),
        }
    }
}
