//! CPU scheduling for `no_std` kernels: EEVDF, FIFO and round robin behind one [`Policy`]
//! interface, and a [`Scheduler`] that gives each CPU a run queue with a policy of its own.
//!
//! The crate takes no lock and reads no clock. The kernel reports the time and what its tasks
//! do, and asks what to run:
//!
//! ```
//! use sched::{CpuSet, Params, PolicyKind, Scheduler};
//!
//! let mut scheduler = Scheduler::new(&[PolicyKind::Eevdf], 0);
//! scheduler.add(1, Params::default(), CpuSet::ALL);
//! scheduler.add(2, Params::default(), CpuSet::ALL);
//! assert_eq!(scheduler.schedule(0), Some(1));
//!
//! let slice = scheduler.slice_left(0).unwrap();
//! scheduler.advance(slice);
//! assert_eq!(scheduler.schedule(0), Some(2));
//! ```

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
pub use scheduler::{Scheduler, Task};

/// The kernel's name for a task.
pub type TaskId = usize;

/// The CPU time that a task is owed, in nanoseconds. Negative if it has had more than its share.
pub type Lag = i64;
