//! Locks.
//!
//! A hart is a thread of the host, which may stop it while it holds a lock. So a waiter spins
//! only briefly, and then halts until the holder interrupts it.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use abi::MAX_CPUS;
use lock_api::{GuardNoSend, RawMutex};
use sched::CpuSet;

use crate::arch::harts;

const SPINS: usize = 500;

/// A lock that all harts share.
pub(crate) type Lock<T> = lock_api::Mutex<RawLock<true>, T>;
/// The lock of one CPU's run queue.
pub(crate) type QueueLock = RawLock<false>;

static SHARED_LOCKS: [AtomicUsize; MAX_CPUS] = [const { AtomicUsize::new(0) }; MAX_CPUS];

/// How often `cpu` has taken a [`Lock`].
pub(crate) fn shared_locks_taken(cpu: usize) -> usize {
    SHARED_LOCKS[cpu].load(Relaxed)
}

pub(crate) struct RawLock<const SHARED: bool> {
    held: AtomicBool,
    /// A bit for each CPU that may be halted.
    waiters: AtomicU64,
}

// SAFETY: only one hart's swap can find `held` clear until the next unlock.
unsafe impl<const SHARED: bool> RawMutex for RawLock<SHARED> {
    const INIT: Self = Self {
        held: AtomicBool::new(false),
        waiters: AtomicU64::new(0),
    };
    type GuardMarker = GuardNoSend;

    fn lock(&self) {
        if SHARED {
            SHARED_LOCKS[harts::this_cpu()].fetch_add(1, Relaxed);
        }
        let mut halted = false;
        while !(0..SPINS).any(|_| self.try_lock()) {
            halted = true;
            harts::acknowledge_interrupt();
            // Either the holder sees the bit, or we see the lock free.
            self.waiters.fetch_or(1 << harts::this_cpu(), SeqCst);
            if self.held.load(SeqCst) {
                harts::await_interrupt();
            }
        }
        if halted {
            // An interrupt that was used up here may have asked this hart to schedule.
            harts::interrupt_self();
        }
    }

    fn try_lock(&self) -> bool {
        !self.held.load(Relaxed) && !self.held.swap(true, SeqCst)
    }

    unsafe fn unlock(&self) {
        self.held.store(false, SeqCst);
        if self.waiters.load(SeqCst) != 0 {
            let waiters = CpuSet(self.waiters.swap(0, SeqCst));
            waiters.below(MAX_CPUS).for_each(harts::interrupt);
        }
    }
}
