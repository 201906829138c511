//! The run queues of all CPUs, each under a lock of its own.

mod cpu;
mod migration;
mod task;

use alloc::vec::Vec;

use lock_api::RawMutex;

use crate::{CpuSet, Lag, Params, PolicyKind, RunQueue, TaskId};
use cpu::{Cpu, Locked};
use task::{Place, Record};
pub use task::{Running, Status, Task};

/// What the scheduler needs from the kernel.
pub trait Kernel {
    /// The lock of one run queue. An interrupt must not enter the scheduler while it is held.
    type Lock: RawMutex;
    /// What a CPU needs to run a task, such as its registers.
    type Context;

    /// Nanoseconds on a monotonic clock that all CPUs share. It may wrap.
    fn now(&self) -> u64;
    /// Has `cpu` call [`Scheduler::schedule`] soon. It may be the caller's own CPU.
    fn interrupt(&self, cpu: usize);
    /// Called on the CPU that stops running a task, before another CPU can have the context.
    fn suspend(&self, _context: &mut Self::Context) {}
}

/// Decides what runs on each CPU. All CPUs may call it at once.
///
/// [`schedule`](Self::schedule), [`tick`](Self::tick) and [`yield_now`](Self::yield_now) wait for
/// no lock but that CPU's own. They allocate only when they move a task to another CPU.
///
/// A CPU owns a task's context while it runs that task, so no task runs in two places.
///
/// Methods do nothing to a task that was removed, and panic on a CPU that does not exist.
pub struct Scheduler<K: Kernel> {
    kernel: K,
    cpus: Vec<Cpu<K>>,
}

impl<K: Kernel> Scheduler<K> {
    /// One CPU for each of `policies`.
    pub fn new(kernel: K, policies: &[PolicyKind]) -> Self {
        assert!((1..=CpuSet::CAPACITY).contains(&policies.len()));
        let now = kernel.now();
        let cpus = policies.iter().map(|&kind| Cpu::new(kind, now)).collect();
        Self { kernel, cpus }
    }

    /// The kernel that it was made with.
    pub fn kernel(&self) -> &K {
        &self.kernel
    }

    /// The number of CPUs.
    pub fn cpus(&self) -> usize {
        self.cpus.len()
    }

    /// Looks at a run queue, under its lock.
    pub fn with_queue<R>(&self, cpu: usize, read: impl FnOnce(&RunQueue) -> R) -> R {
        read(&self.lock(cpu).queue)
    }

    /// What the task is doing, unless it was removed.
    pub fn status(&self, task: &Task) -> Option<Status> {
        Some(self.lock_home(task)?.status(task.id()))
    }

    /// The CPU time that the task is owed, unless it was removed.
    pub fn lag(&self, task: &Task) -> Option<Lag> {
        let mut home = self.lock_home(task)?;
        match home.record(task.id()).place {
            Place::Queued => home.queue.lag(task.id()),
            Place::Asleep(lag) | Place::Moving(lag) => Some(lag),
        }
    }

    /// Puts in `running` what `cpu` is to run from now on, and takes back what was there. An idle
    /// CPU first looks for work elsewhere. Returns the time at which the turn ends, if it has a
    /// limit.
    pub fn schedule(&self, cpu: usize, running: &mut Option<Running<K::Context>>) -> Option<u64> {
        let mut here = self.lock(cpu);
        if let Some(id) = here.running.filter(|&id| here.is_misplaced(id)) {
            here.switch(None, running);
            self.obey_affinity(here, id);
            here = self.lock(cpu);
        }
        if here.queue.tasks().len() == 0 {
            self.pull(&mut here);
        }
        here.schedule(running)
    }

    /// Each CPU should call this every few milliseconds, before it schedules. It balances the
    /// load, and lets a task that has become eligible preempt the running one.
    pub fn tick(&self, cpu: usize) {
        let mut here = self.lock(cpu);
        self.pull(&mut here);
        here.queue.review();
    }

    /// Gives up the rest of the running task's turn.
    pub fn yield_now(&self, cpu: usize) {
        self.lock(cpu).queue.end_turn();
    }

    /// Adds a runnable task. `id` must be new, and `affinity` must hold a CPU that exists.
    pub fn add(&self, id: TaskId, params: Params, affinity: CpuSet, context: K::Context) -> Task {
        let mut home = self.lock(self.best_cpu(affinity, 0));
        let task = Task::new(id, home.index);
        let record = Record::new(task.clone(), params, affinity, context);
        assert!(home.tasks.insert(id, record).is_none(), "task {id} exists");
        home.enqueue(id);
        task
    }

    /// Forgets a task. If it is running, its CPU drops the context when it next schedules.
    pub fn remove(&self, task: &Task) {
        let Some(mut home) = self.lock_home(task) else {
            return;
        };
        home.dequeue(task.id(), Place::Asleep);
        task.set_home(None);
        let record = home.tasks.remove(&task.id());
        // A context may take long to free.
        drop(home);
        drop(record);
    }

    /// Takes a task off its run queue, if it is on one. It keeps its lag.
    pub fn sleep(&self, task: &Task) {
        if let Some(mut home) = self.lock_home(task) {
            home.dequeue(task.id(), Place::Asleep);
        }
    }

    /// Makes a task runnable, if it is not, on the CPU where it meets the least competition.
    pub fn wake(&self, task: &Task) {
        if let Some(mut home) = self.lock_home(task)
            && let Place::Asleep(_) = home.record(task.id()).place
        {
            home.dequeue(task.id(), Place::Moving);
            self.place(home, task);
        }
    }

    /// Changes a task's nice value and slice. It keeps its lag.
    pub fn set_params(&self, task: &Task, params: Params) {
        let Some(mut home) = self.lock_home(task) else {
            return;
        };
        home.record(task.id()).params = params;
        if home.queue.contains(task.id()) {
            home.queue.retune(task.id(), params);
            // Even with no new pick, the CPU's timer has to follow the new slice.
            home.interrupt();
        }
    }

    /// Confines a task to `affinity`. Returns `false`, and changes nothing, if no CPU is in it.
    #[must_use]
    pub fn set_affinity(&self, task: &Task, affinity: CpuSet) -> bool {
        if affinity.below(self.cpus()).next().is_none() {
            return false;
        }
        if let Some(mut home) = self.lock_home(task) {
            home.record(task.id()).affinity = affinity;
            self.obey_affinity(home, task.id());
        }
        true
    }

    /// Hands the tasks of `cpu` to another policy.
    pub fn set_policy(&self, cpu: usize, kind: PolicyKind) {
        let mut locked = self.lock(cpu);
        locked.queue.set_policy(kind);
        locked.interrupt_if_needed();
    }

    fn lock(&self, cpu: usize) -> Locked<'_, K> {
        self.cpus[cpu].lock(cpu, &self.kernel)
    }

    /// Locks the CPU that has the task's record, unless the task was removed.
    fn lock_home(&self, task: &Task) -> Option<Locked<'_, K>> {
        loop {
            let locked = self.lock(task.home()?);
            // It may have moved while we waited.
            if task.home() == Some(locked.index) {
                return Some(locked);
            }
        }
    }
}
