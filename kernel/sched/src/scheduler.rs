//! The run queues of all CPUs: placement, affinity and load balancing.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::cmp::Reverse;

use crate::{CpuSet, Lag, Params, PolicyKind, RunQueue, TaskId};

/// Decides what runs on each CPU.
///
/// A task that [`schedule`](Self::schedule) gave to a CPU stays there until that CPU calls it
/// again, whatever other CPUs do to the task meanwhile. So no task runs in two places.
///
/// Methods panic on a task that was not added, or a CPU that does not exist.
pub struct Scheduler {
    queues: Vec<RunQueue>,
    /// What each CPU was last told to run. It may since have slept or been removed.
    running: Vec<Option<TaskId>>,
    tasks: BTreeMap<TaskId, Task>,
    now: u64,
    to_interrupt: CpuSet,
}

/// What the scheduler knows of a task under any policy.
#[derive(Clone, Copy, Debug)]
pub struct Task {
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
    /// Its lag while it sleeps. While it is runnable, its policy has that.
    asleep: Option<Lag>,
}

impl Scheduler {
    /// One CPU for each of `policies`, at time `now`.
    pub fn new(policies: &[PolicyKind], now: u64) -> Self {
        assert!((1..=CpuSet::CAPACITY).contains(&policies.len()));
        Self {
            queues: policies.iter().copied().map(RunQueue::new).collect(),
            running: alloc::vec![None; policies.len()],
            tasks: BTreeMap::new(),
            now,
            to_interrupt: CpuSet::default(),
        }
    }

    /// The run queues, by CPU.
    pub fn queues(&self) -> &[RunQueue] {
        &self.queues
    }

    /// The task, if it was added and not removed.
    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.tasks.get(&id)
    }

    /// The CPU time that the task is owed.
    pub fn lag(&mut self, id: TaskId) -> Lag {
        let task = &self.tasks[&id];
        task.asleep.unwrap_or_else(|| self.queues[task.cpu].lag(id))
    }

    /// Whether the task has a CPU at this moment.
    pub fn is_running(&self, id: TaskId) -> bool {
        self.running[self.tasks[&id].cpu] == Some(id)
    }

    /// Nanoseconds until `cpu` should schedule again, if there is a limit.
    pub fn slice_left(&self, cpu: usize) -> Option<u64> {
        self.queues[cpu].slice_left()
    }

    /// Charges the running tasks up to `now`: nanoseconds on a monotonic clock, which may wrap.
    pub fn advance(&mut self, now: u64) {
        let elapsed = now.wrapping_sub(self.now);
        self.now = now;
        for (queue, running) in self.queues.iter_mut().zip(&self.running) {
            queue.charge(elapsed);
            if let Some(task) = running.and_then(|id| self.tasks.get_mut(&id)) {
                task.runtime += elapsed;
            }
        }
    }

    /// The task that `cpu` is to run from now on. An idle CPU first looks for work elsewhere.
    pub fn schedule(&mut self, cpu: usize) -> Option<TaskId> {
        if let Some(previous) = self.running[cpu].take() {
            self.obey_affinity(previous);
        }
        if self.queues[cpu].tasks().len() == 0 {
            self.balance(cpu);
        }
        self.running[cpu] = self.queues[cpu].schedule();
        self.running[cpu]
    }

    /// The CPUs that should call [`schedule`](Self::schedule) at once, since the last call.
    pub fn take_interrupts(&mut self) -> CpuSet {
        core::mem::take(&mut self.to_interrupt)
    }

    /// Adds a runnable task. `id` must be new, and `affinity` must hold a CPU that exists.
    pub fn add(&mut self, id: TaskId, params: Params, affinity: CpuSet) {
        let task = Task {
            params,
            affinity,
            cpu: self.best_cpu(id, affinity, 0),
            runtime: 0,
            migrations: 0,
            asleep: Some(0),
        };
        assert!(self.tasks.insert(id, task).is_none(), "task {id} exists");
        self.enqueue(id, task.cpu);
    }

    /// Forgets a task.
    pub fn remove(&mut self, id: TaskId) {
        self.sleep(id);
        self.tasks.remove(&id);
    }

    /// Takes a task off its run queue, if it is on one. It keeps its lag.
    pub fn sleep(&mut self, id: TaskId) {
        let task = self.tasks.get_mut(&id).expect("the task was added");
        if task.asleep.is_none() {
            let cpu = task.cpu;
            task.asleep = Some(self.queues[cpu].leave(id));
            self.interrupt_if_needed(cpu);
        }
    }

    /// Makes a task runnable, if it is not, on the CPU where it meets the least competition.
    pub fn wake(&mut self, id: TaskId) {
        let task = self.tasks[&id];
        if self.is_running(id) {
            self.enqueue(id, task.cpu);
        } else if task.asleep.is_some() {
            self.enqueue(id, self.best_cpu(id, task.affinity, task.cpu));
        }
    }

    /// Gives up the rest of the running task's turn.
    pub fn yield_now(&mut self, cpu: usize) {
        self.queues[cpu].end_turn();
    }

    /// Changes a task's nice value and slice. It keeps its lag.
    pub fn set_params(&mut self, id: TaskId, params: Params) {
        let task = self.tasks.get_mut(&id).expect("the task was added");
        task.params = params;
        if task.asleep.is_none() {
            self.queues[task.cpu].retune(id, params);
            // Even with no new pick, the CPU's timer has to follow the new slice.
            self.to_interrupt.insert(task.cpu);
        }
    }

    /// Confines a task to `affinity`. Returns `false`, and changes nothing, if no CPU is in it.
    #[must_use]
    pub fn set_affinity(&mut self, id: TaskId, affinity: CpuSet) -> bool {
        if affinity.below(self.queues.len()).next().is_none() {
            return false;
        }
        let task = self.tasks.get_mut(&id).expect("the task was added");
        task.affinity = affinity;
        let cpu = task.cpu;
        if !self.is_running(id) {
            self.obey_affinity(id);
        } else if !affinity.contains(cpu) {
            self.to_interrupt.insert(cpu);
        }
        true
    }

    /// Hands the tasks of `cpu` to another policy.
    pub fn set_policy(&mut self, cpu: usize, kind: PolicyKind) {
        self.queues[cpu].set_policy(kind);
        self.interrupt_if_needed(cpu);
    }

    /// Each CPU should call this every few milliseconds, before it schedules. It balances the
    /// load, and lets a task that has become eligible preempt the running one.
    pub fn tick(&mut self, cpu: usize) {
        self.balance(cpu);
        self.queues[cpu].review();
    }

    /// Pulls over the waiting task that `cpu` would relieve of the most competition, if any.
    fn balance(&mut self, cpu: usize) {
        let relief = |queue: &RunQueue, id| {
            let here = self.queues[cpu].competition(id);
            queue.competition(id).saturating_sub(here)
        };
        let others = self.queues.iter().enumerate().filter(|(at, _)| *at != cpu);
        let best = others
            .flat_map(|(_, queue)| queue.tasks().map(move |id| (relief(queue, id), id)))
            .filter(|&(relief, id)| {
                relief > 0 && self.tasks[&id].affinity.contains(cpu) && !self.is_running(id)
            })
            .min_by_key(|&(relief, _)| Reverse(relief));
        if let Some((_, id)) = best {
            self.sleep(id);
            self.enqueue(id, cpu);
        }
    }

    fn best_cpu(&self, id: TaskId, affinity: CpuSet, last: usize) -> usize {
        affinity
            .below(self.queues.len())
            .min_by_key(|&cpu| (self.queues[cpu].competition(id), cpu != last))
            .expect("the affinity holds a CPU")
    }

    /// Queues a sleeping task on `cpu`.
    fn enqueue(&mut self, id: TaskId, cpu: usize) {
        let task = self.tasks.get_mut(&id).expect("the task was added");
        let Some(lag) = task.asleep.take() else {
            return;
        };
        task.migrations += u64::from(task.cpu != cpu);
        task.cpu = cpu;
        self.queues[cpu].join(id, task.params, lag);
        self.interrupt_if_needed(cpu);
    }

    /// Moves a waiting task that is queued where it may not run.
    fn obey_affinity(&mut self, id: TaskId) {
        let misplaced = |task: &Task| task.asleep.is_none() && !task.affinity.contains(task.cpu);
        if self.tasks.get(&id).is_some_and(misplaced) {
            self.sleep(id);
            self.wake(id);
        }
    }

    fn interrupt_if_needed(&mut self, cpu: usize) {
        if self.queues[cpu].wants_pick() {
            self.to_interrupt.insert(cpu);
        }
    }
}
