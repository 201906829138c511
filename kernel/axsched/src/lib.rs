//! EEVDF for ArceOS. This crate takes the place of ArceOS's `axsched` through `[patch]`, and has
//! the names that `axtask` uses. All scheduling is done by [`sched`].
//!
//! | ArceOS's feature | Policy at boot |
//! |---|---|
//! | `sched-cfs` | EEVDF |
//! | `sched-rr` | Round robin |
//! | Neither | FIFO |

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

extern crate alloc;

mod cpu;
mod scheduler;
mod task;

pub use cpu::{policy, set_policy, stats};
pub use sched::{PolicyKind, Stats};
pub use scheduler::Scheduler;
pub use task::Task;

/// EEVDF, with slices of one tick.
pub type CFScheduler<T> = Scheduler<T, { PolicyKind::Eevdf as usize }, 1>;
/// Round robin, with slices of so many ticks.
pub type RRScheduler<T, const TICKS: usize> =
    Scheduler<T, { PolicyKind::RoundRobin as usize }, TICKS>;
/// FIFO.
pub type FifoScheduler<T> = Scheduler<T, { PolicyKind::Fifo as usize }, 1>;

/// A task of a [`CFScheduler`].
pub type CFSTask<T> = Task<T>;
/// A task of an [`RRScheduler`].
pub type RRTask<T, const TICKS: usize> = Task<T>;
/// A task of a [`FifoScheduler`].
pub type FifoTask<T> = Task<T>;

/// The calls that `axtask` makes on one CPU's scheduler.
pub trait BaseScheduler {
    /// A task.
    type SchedItem;

    /// Nothing needs it here.
    fn init(&mut self);
    /// Queues a new task.
    fn add_task(&mut self, task: Self::SchedItem);
    /// Takes out a task, if it is waiting for this CPU.
    fn remove_task(&mut self, task: &Self::SchedItem) -> Option<Self::SchedItem>;
    /// Hands over the task to run. One that ran until now and was not put back has left.
    fn pick_next_task(&mut self) -> Option<Self::SchedItem>;
    /// Queues a task that yields, wakes, arrives from another CPU or, with `preempt`, is
    /// interrupted in its turn.
    fn put_prev_task(&mut self, task: Self::SchedItem, preempt: bool);
    /// Says whether the running task should give way.
    fn task_tick(&mut self, running: &Self::SchedItem) -> bool;
    /// Sets a task's nice value. Returns `false` outside -20 to 19.
    fn set_priority(&mut self, task: &Self::SchedItem, nice: isize) -> bool;
}
