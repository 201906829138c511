//! What one CPU's lock guards, and what other CPUs may read without it.

use alloc::collections::BTreeMap;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use lock_api::{Mutex, MutexGuard};

use super::Kernel;
use super::task::{Place, Record, Running, Status};
use crate::{Lag, PolicyKind, RunQueue, TaskId};

pub(super) struct Cpu<K: Kernel> {
    state: Mutex<K::Lock, State<K::Context>>,
    // These two are as of the last unlock.
    load: AtomicU64,
    length: AtomicUsize,
}

pub(super) struct State<C> {
    pub(super) queue: RunQueue,
    /// The tasks that are queued here, or last were.
    pub(super) tasks: BTreeMap<TaskId, Record<C>>,
    /// What the CPU was last told to run. It may since have slept or been removed.
    pub(super) running: Option<TaskId>,
    /// The time up to which the running task has been charged.
    now: u64,
}

impl<K: Kernel> Cpu<K> {
    pub(super) fn new(kind: PolicyKind, now: u64) -> Self {
        let state = State {
            queue: RunQueue::new(kind),
            tasks: BTreeMap::new(),
            running: None,
            now,
        };
        Self {
            state: Mutex::new(state),
            load: 0.into(),
            length: 0.into(),
        }
    }

    /// The weight that a newcomer would compete with.
    pub(super) fn load(&self) -> u64 {
        self.load.load(Relaxed)
    }

    /// The number of runnable tasks.
    pub(super) fn length(&self) -> usize {
        self.length.load(Relaxed)
    }

    pub(super) fn lock<'a>(&'a self, index: usize, kernel: &'a K) -> Locked<'a, K> {
        Locked::new(self, self.state.lock(), index, kernel)
    }

    pub(super) fn try_lock<'a>(&'a self, index: usize, kernel: &'a K) -> Option<Locked<'a, K>> {
        Some(Locked::new(self, self.state.try_lock()?, index, kernel))
    }
}

/// A CPU's state, with its running task charged up to the present.
pub(super) struct Locked<'a, K: Kernel> {
    pub(super) index: usize,
    cpu: &'a Cpu<K>,
    state: MutexGuard<'a, K::Lock, State<K::Context>>,
    /// Comes after `state`, so that the interrupted CPU finds its lock free.
    interrupt: Interrupt<'a, K>,
}

/// Interrupts a CPU when it is dropped.
struct Interrupt<'a, K: Kernel> {
    kernel: &'a K,
    cpu: Option<usize>,
}

impl<'a, K: Kernel> Locked<'a, K> {
    fn new(
        cpu: &'a Cpu<K>,
        mut state: MutexGuard<'a, K::Lock, State<K::Context>>,
        index: usize,
        kernel: &'a K,
    ) -> Self {
        let now = kernel.now();
        let elapsed = now.wrapping_sub(core::mem::replace(&mut state.now, now));
        state.queue.charge(elapsed);
        if let Some(record) = state.running.and_then(|id| state.tasks.get_mut(&id)) {
            record.runtime += elapsed;
        }
        Self {
            index,
            cpu,
            state,
            interrupt: Interrupt { kernel, cpu: None },
        }
    }

    pub(super) fn record(&mut self, id: TaskId) -> &mut Record<K::Context> {
        self.tasks.get_mut(&id).expect("the task is on this CPU")
    }

    pub(super) fn status(&self, id: TaskId) -> Status {
        let record = &self.tasks[&id];
        Status {
            params: record.params,
            affinity: record.affinity,
            cpu: self.index,
            runtime: record.runtime,
            migrations: record.migrations,
            running: self.running == Some(id),
            asleep: matches!(record.place, Place::Asleep(_)),
        }
    }

    /// Whether the task is queued here, where it may not run.
    pub(super) fn is_misplaced(&self, id: TaskId) -> bool {
        self.tasks.get(&id).is_some_and(|record| {
            !record.affinity.contains(self.index) && matches!(record.place, Place::Queued)
        })
    }

    /// Queues a task that is not queued.
    pub(super) fn enqueue(&mut self, id: TaskId) {
        let record = self.record(id);
        let params = record.params;
        if let Place::Asleep(lag) | Place::Moving(lag) =
            core::mem::replace(&mut record.place, Place::Queued)
        {
            self.queue.join(id, params, lag);
            self.interrupt_if_needed();
        }
    }

    /// Takes a task off the queue, if it is on it, and gives it a new place with its lag.
    pub(super) fn dequeue(&mut self, id: TaskId, place: fn(Lag) -> Place) {
        let lag = match self.record(id).place {
            Place::Asleep(lag) | Place::Moving(lag) => lag,
            Place::Queued => {
                let lag = self.queue.leave(id).expect("the task is queued");
                self.interrupt_if_needed();
                lag
            }
        };
        self.record(id).place = place(lag);
    }

    /// Picks, and returns the time at which the turn ends.
    pub(super) fn schedule(&mut self, running: &mut Option<Running<K::Context>>) -> Option<u64> {
        let next = self.queue.schedule();
        if next != self.running {
            self.switch(next, running);
        }
        self.interrupt.cpu = None;
        Some(self.now.wrapping_add(self.queue.slice_left()?))
    }

    pub(super) fn switch(
        &mut self,
        next: Option<TaskId>,
        running: &mut Option<Running<K::Context>>,
    ) {
        if let Some(Running { task, mut context }) = running.take() {
            self.interrupt.kernel.suspend(&mut context);
            if let Some(record) = self.tasks.get_mut(&task.id()) {
                record.context = Some(context);
            }
        }
        self.running = next;
        *running = next.map(|id| {
            let record = self.record(id);
            Running {
                task: record.task.clone(),
                context: record.context.take().expect("the task runs nowhere else"),
            }
        });
    }

    pub(super) fn interrupt(&mut self) {
        self.interrupt.cpu = Some(self.index);
    }

    pub(super) fn interrupt_if_needed(&mut self) {
        if self.queue.wants_pick() {
            self.interrupt();
        }
    }
}

impl<K: Kernel> Deref for Locked<'_, K> {
    type Target = State<K::Context>;

    fn deref(&self) -> &Self::Target {
        &self.state
    }
}

impl<K: Kernel> DerefMut for Locked<'_, K> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.state
    }
}

impl<K: Kernel> Drop for Locked<'_, K> {
    fn drop(&mut self) {
        self.cpu.load.store(self.queue.load(), Relaxed);
        self.cpu.length.store(self.queue.tasks().len(), Relaxed);
    }
}

impl<K: Kernel> Drop for Interrupt<'_, K> {
    fn drop(&mut self) {
        if let Some(cpu) = self.cpu {
            self.kernel.interrupt(cpu);
        }
    }
}
