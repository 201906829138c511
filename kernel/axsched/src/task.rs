//! What a task carries from one run queue to the next.

use core::ops::Deref;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use kspin::SpinNoIrq;
use sched::{Lag, Nice, RunQueue, TaskId};

/// ArceOS's task `T`, with the scheduler's part.
pub struct Task<T> {
    inner: T,
    pub(crate) key: TaskId,
    pub(crate) carried: SpinNoIrq<Carried>,
}

#[derive(Default)]
pub(crate) struct Carried {
    pub(crate) nice: Nice,
    /// As of when it last left a queue.
    pub(crate) lag: Lag,
    /// The CPU whose queue it is in.
    pub(crate) cpu: Option<usize>,
}

impl<T> Task<T> {
    /// At nice 0.
    pub fn new(inner: T) -> Self {
        static NEXT_KEY: AtomicUsize = AtomicUsize::new(0);
        Self {
            inner,
            key: NEXT_KEY.fetch_add(1, Relaxed),
            carried: SpinNoIrq::new(Carried::default()),
        }
    }

    /// ArceOS's part.
    pub fn inner(&self) -> &T {
        &self.inner
    }

    /// Takes the task out of `queue`, if it is there.
    pub(crate) fn leave(&self, queue: &mut RunQueue) {
        if let Some(lag) = queue.leave(self.key) {
            let mut carried = self.carried.lock();
            (carried.lag, carried.cpu) = (lag, None);
        }
    }
}

impl<T> Deref for Task<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}
