//! Turns the calls of `axtask` into those of a run queue.
//!
//! To `axtask`, the running task is outside the scheduler, and nothing is said when it blocks or
//! ends. EEVDF has to count it in. So it stays in the run queue, and leaves at the next pick if it
//! has not been put back by then.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;

use sched::{Nice, Params, PolicyKind, RunQueue, Slice, TaskId};

use crate::{BaseScheduler, Task, cpu};

const TICK: u64 = axhal::time::NANOS_PER_SEC / axconfig::TICKS_PER_SEC as u64;

/// The scheduler of the CPU that makes it. It starts with `PolicyKind::ALL[POLICY]`, and a slice
/// is `TICKS` long.
pub struct Scheduler<T, const POLICY: usize, const TICKS: usize> {
    cpu: usize,
    waiting: BTreeMap<TaskId, Arc<Task<T>>>,
    /// The last pick, until it is put back.
    picked: Option<Arc<Task<T>>>,
}

impl<T, const POLICY: usize, const TICKS: usize> Scheduler<T, POLICY, TICKS> {
    /// With no tasks.
    #[expect(clippy::new_without_default, reason = "it takes over this CPU")]
    pub fn new() -> Self {
        let cpu = axhal::percpu::this_cpu_id();
        cpu::init(cpu, PolicyKind::ALL[POLICY]);
        Self {
            cpu,
            waiting: BTreeMap::new(),
            picked: None,
        }
    }

    /// For ArceOS's log.
    pub fn scheduler_name() -> &'static str {
        PolicyKind::ALL[POLICY].name()
    }

    fn params(nice: Nice) -> Params {
        let nanos = (TICKS as u64 * TICK).clamp(Slice::MIN.nanos(), Slice::MAX.nanos());
        let slice = Slice::from_nanos(nanos).expect("within the limits");
        Params { nice, slice }
    }

    fn with_queue<R>(&self, body: impl FnOnce(&mut RunQueue) -> R) -> R {
        cpu::with_queue(self.cpu, body).expect("`new` made the queue")
    }

    fn is_picked(&self, task: &Task<T>) -> bool {
        (self.picked.as_ref()).is_some_and(|picked| picked.key == task.key)
    }
}

impl<T, const POLICY: usize, const TICKS: usize> BaseScheduler for Scheduler<T, POLICY, TICKS> {
    type SchedItem = Arc<Task<T>>;

    fn init(&mut self) {}

    fn add_task(&mut self, task: Self::SchedItem) {
        self.put_prev_task(task, false);
    }

    fn remove_task(&mut self, task: &Self::SchedItem) -> Option<Self::SchedItem> {
        let task = self.waiting.remove(&task.key)?;
        self.with_queue(|queue| task.leave(queue));
        Some(task)
    }

    fn pick_next_task(&mut self) -> Option<Self::SchedItem> {
        let gone = self.picked.take();
        let key = self.with_queue(|queue| {
            gone.as_ref().inspect(|task| task.leave(queue));
            queue.schedule()
        })?;
        self.picked = Some(self.waiting.remove(&key).expect("a queued task is waiting"));
        self.picked.clone()
    }

    fn put_prev_task(&mut self, task: Self::SchedItem, preempt: bool) {
        // A task that migrates can arrive before the CPU that it left has picked again.
        let last_cpu = task.carried.lock().cpu;
        if let Some(cpu) = last_cpu.filter(|&cpu| cpu != self.cpu) {
            cpu::with_queue(cpu, |queue| task.leave(queue));
        }
        self.with_queue(|queue| {
            if !queue.contains(task.key) {
                let mut carried = task.carried.lock();
                carried.cpu = Some(self.cpu);
                queue.join(task.key, Self::params(carried.nice), carried.lag);
            } else if !preempt {
                queue.end_turn();
            }
        });
        if self.is_picked(&task) {
            self.picked = None;
        }
        self.waiting.insert(task.key, task);
    }

    fn task_tick(&mut self, running: &Self::SchedItem) -> bool {
        let turn_is_over = self.with_queue(|queue| {
            queue.expire_within(TICK / 2);
            queue.review();
            queue.slice_left() == Some(0) || queue.wants_pick()
        });
        // ArceOS starts `main` without a pick. It joins the queue when it first gives way.
        turn_is_over || !self.is_picked(running)
    }

    fn set_priority(&mut self, task: &Self::SchedItem, nice: isize) -> bool {
        let Some(nice) = Nice::new(nice as i64) else {
            return false;
        };
        task.carried.lock().nice = nice;
        self.with_queue(|queue| {
            if queue.contains(task.key) {
                queue.retune(task.key, Self::params(nice));
            }
        });
        true
    }
}
