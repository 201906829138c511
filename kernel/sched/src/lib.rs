//! CPU scheduling for `no_std` kernels: EEVDF, FIFO and round robin behind one [`Policy`]
//! interface.
//!
//! A [`RunQueue`] is one CPU's share of the work. It takes no lock and reads no clock:
//!
//! ```
//! use sched::{Params, PolicyKind, RunQueue};
//!
//! let mut queue = RunQueue::new(PolicyKind::Eevdf);
//! queue.join(1, Params::default(), 0);
//! queue.join(2, Params::default(), 0);
//! assert_eq!(queue.schedule(), Some(1));
//!
//! queue.charge(queue.slice_left().unwrap());
//! assert_eq!(queue.schedule(), Some(2));
//! ```
//!
//! A [`Scheduler`] gives each CPU a run queue and a lock, and adds sleep, affinity and load
//! balancing.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

extern crate alloc;

mod cpu_set;
mod eevdf;
mod in_order;
mod params;
mod policy;
mod run_queue;
mod scheduler;

pub use cpu_set::CpuSet;
pub use params::{Nice, Params, Slice};
pub use policy::{Pick, Policy, PolicyKind};
pub use run_queue::{RunQueue, Stats};
pub use scheduler::{Kernel, Running, Scheduler, Status, Task};

/// The kernel's name for a task.
pub type TaskId = usize;

/// The CPU time that a task is owed, in nanoseconds. Negative if it has had more than its share.
pub type Lag = i64;
