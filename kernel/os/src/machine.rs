//! All that the harts share.

use alloc::boxed::Box;

use sched::PolicyKind;
use spin::Once;

use crate::arch::{clock, harts};
use crate::lock::{Lock, QueueLock};
use crate::process::{Image, Processes};

pub(crate) type Scheduler = sched::Scheduler<Harts>;
pub(crate) type Running = sched::Running<Box<Image>>;

static SCHEDULER: Once<Scheduler> = Once::new();
static PROCESSES: Once<Lock<Processes>> = Once::new();

/// Locks are taken in this order: the processes, run queues, and last the console or the heap.
#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub(crate) scheduler: &'static Scheduler,
    pub(crate) processes: &'static Lock<Processes>,
}

impl Machine {
    /// One CPU for each of `policies`.
    pub(crate) fn init(policies: &[PolicyKind], first_command: &str) {
        let scheduler = SCHEDULER.call_once(|| Scheduler::new(Harts, policies));
        PROCESSES.call_once(|| Lock::new(Processes::new(scheduler, first_command)));
    }

    /// Waits for [`init`](Self::init).
    pub(crate) fn get() -> Self {
        Self {
            scheduler: SCHEDULER.wait(),
            processes: PROCESSES.wait(),
        }
    }
}

pub(crate) struct Harts;

impl sched::Kernel for Harts {
    type Lock = QueueLock;
    type Context = Box<Image>;

    fn now(&self) -> u64 {
        clock::now()
    }

    fn interrupt(&self, cpu: usize) {
        harts::interrupt(cpu);
    }

    fn suspend(&self, image: &mut Box<Image>) {
        image.space.deactivate();
    }
}
