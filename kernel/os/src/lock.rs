//! The kernel lock.
//!
//! A hart is a thread of the host, which may stop it while it holds the lock. So a waiter spins
//! only briefly, and then halts until the holder interrupts it.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU64, fence};

use sched::CpuSet;
use spin::mutex::SpinMutex;

use crate::arch::harts;

const SPINS: usize = 500;

pub(crate) struct Lock<T> {
    value: SpinMutex<T>,
    /// A bit for each CPU that may be halted.
    waiters: AtomicU64,
}

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            value: SpinMutex::new(value),
            waiters: AtomicU64::new(0),
        }
    }

    /// Runs `body` under the lock, having used up any interrupt that other harts sent to `cpu`.
    pub(crate) fn with<R>(&self, cpu: usize, body: impl FnOnce(&mut T) -> R) -> R {
        let mut guard = loop {
            harts::acknowledge_interrupt();
            if let Some(guard) = (0..SPINS).find_map(|_| self.value.try_lock()) {
                break guard;
            }
            self.waiters.fetch_or(1 << cpu, SeqCst);
            // With the fence below: either the holder sees the bit, or we see the lock free.
            fence(SeqCst);
            if self.value.is_locked() {
                harts::await_interrupt();
            }
        };
        let result = body(&mut guard);
        drop(guard);
        fence(SeqCst);
        harts::interrupt(CpuSet(self.waiters.swap(0, SeqCst)), cpu);
        result
    }
}
