//! A stand-in for a kernel, with a clock that the test moves.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use lock_api::{GuardNoSend, RawMutex};
use sched::{
    CpuSet, Kernel, Lag, Params, PolicyKind, RunQueue, Running, Scheduler, Status, Task, TaskId,
};

/// Holds its owner's name, so that a wait that could never end is a panic.
pub(crate) struct Lock(AtomicUsize);

fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

// SAFETY: only one thread's exchange can succeed until the next unlock.
unsafe impl RawMutex for Lock {
    const INIT: Self = Self(AtomicUsize::new(0));
    type GuardMarker = GuardNoSend;

    fn lock(&self) {
        while !self.try_lock() {
            assert_ne!(self.0.load(SeqCst), this_thread(), "waits for a held lock");
            std::thread::yield_now();
        }
    }

    fn try_lock(&self) -> bool {
        (self.0.compare_exchange(0, this_thread(), SeqCst, SeqCst)).is_ok()
    }

    unsafe fn unlock(&self) {
        self.0.store(0, SeqCst);
    }
}

pub(crate) struct FakeKernel {
    now: AtomicU64,
    interrupts: AtomicU64,
}

impl FakeKernel {
    pub(crate) fn pass(&self, nanos: u64) {
        self.now.fetch_add(nanos, SeqCst);
    }

    /// Whether `cpu` has been interrupted since the last call.
    pub(crate) fn take_interrupt(&self, cpu: usize) -> bool {
        CpuSet(self.interrupts.fetch_and(!(1 << cpu), SeqCst)).contains(cpu)
    }

    fn is_interrupted(&self, cpu: usize) -> bool {
        CpuSet(self.interrupts.load(SeqCst)).contains(cpu)
    }
}

impl Kernel for FakeKernel {
    type Lock = Lock;
    type Context = TaskId;

    fn now(&self) -> u64 {
        self.now.load(SeqCst)
    }

    fn interrupt(&self, cpu: usize) {
        self.interrupts.fetch_or(1 << cpu, SeqCst);
    }
}

pub(crate) struct Machine {
    pub(crate) scheduler: Scheduler<FakeKernel>,
    pub(crate) tasks: BTreeMap<TaskId, Task>,
    pub(crate) running: Vec<Option<Running<TaskId>>>,
    /// Of the last turn that was scheduled.
    pub(crate) turn_end: Option<u64>,
}

impl Machine {
    /// The clock is 5 ms from wrapping.
    pub(crate) fn new(policies: &[PolicyKind]) -> Self {
        let kernel = FakeKernel {
            now: (u64::MAX - 5_000_000).into(),
            interrupts: 0.into(),
        };
        Self {
            scheduler: Scheduler::new(kernel, policies),
            tasks: BTreeMap::new(),
            running: policies.iter().map(|_| None).collect(),
            turn_end: None,
        }
    }

    pub(crate) fn kernel(&self) -> &FakeKernel {
        self.scheduler.kernel()
    }

    pub(crate) fn add(&mut self, id: TaskId, params: Params, affinity: CpuSet) {
        let task = self.scheduler.add(id, params, affinity, id);
        self.tasks.insert(id, task);
    }

    pub(crate) fn schedule(&mut self, cpu: usize) -> Option<TaskId> {
        self.turn_end = self.scheduler.schedule(cpu, &mut self.running[cpu]);
        let Running { task, context } = self.running[cpu].as_ref()?;
        assert_eq!(task.id(), *context);
        Some(task.id())
    }

    pub(crate) fn sleep(&self, id: TaskId) {
        self.scheduler.sleep(&self.tasks[&id]);
    }

    pub(crate) fn wake(&self, id: TaskId) {
        self.scheduler.wake(&self.tasks[&id]);
    }

    pub(crate) fn remove(&mut self, id: TaskId) {
        self.scheduler.remove(&self.tasks.remove(&id).unwrap());
    }

    pub(crate) fn set_params(&self, id: TaskId, params: Params) {
        self.scheduler.set_params(&self.tasks[&id], params);
    }

    pub(crate) fn set_affinity(&self, id: TaskId, affinity: CpuSet) -> bool {
        self.scheduler.set_affinity(&self.tasks[&id], affinity)
    }

    pub(crate) fn status(&self, id: TaskId) -> Status {
        self.scheduler.status(&self.tasks[&id]).unwrap()
    }

    pub(crate) fn lag(&self, id: TaskId) -> Lag {
        self.scheduler.lag(&self.tasks[&id]).unwrap()
    }

    pub(crate) fn queued(&self, cpu: usize) -> Vec<TaskId> {
        (self.scheduler).with_queue(cpu, |queue| queue.tasks().collect())
    }

    /// Each of `awake` is queued once, and each CPU that has no interrupt pending is up to date.
    pub(crate) fn assert_sound(&self, awake: Vec<TaskId>, at: &str) {
        let mut all = Vec::new();
        for (cpu, running) in self.running.iter().enumerate() {
            let queued = self.queued(cpu);
            let stats = self.scheduler.with_queue(cpu, RunQueue::stats);
            assert_eq!(stats.fallback, 0, "{at}");
            if !self.kernel().is_interrupted(cpu) {
                let allowed = |&id: &TaskId| self.status(id).affinity.contains(cpu);
                assert!(queued.iter().all(allowed), "{at}");
                match running {
                    Some(running) => assert!(queued.contains(&running.task.id()), "{at}"),
                    None => assert_eq!(queued, [], "{at}"),
                }
            }
            all.extend(queued);
        }
        all.sort();
        assert_eq!(all, awake, "{at}");
    }
}
