//! A request to stop, which threads can test or wait for.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{EventfdFlags, eventfd};

/// A request to stop, shared by its clones. Its descriptor is readable once it is cancelled.
#[derive(Clone, Debug)]
pub struct Cancel(Arc<CancelFlag>);

#[derive(Debug)]
struct CancelFlag {
    cancelled: AtomicBool,
    event: OwnedFd,
}

impl Cancel {
    /// # Panics
    ///
    /// If the process cannot open one more descriptor.
    pub fn new() -> Self {
        let event = eventfd(0, EventfdFlags::CLOEXEC).expect("a descriptor is free");
        let cancelled = AtomicBool::new(false);
        Self(Arc::new(CancelFlag { cancelled, event }))
    }

    /// Wakes all that wait. Safe in a signal handler.
    pub fn cancel(&self) {
        if !self.0.cancelled.swap(true, Ordering::SeqCst) {
            // The first write to an eventfd cannot fail.
            let _ = rustix::io::write(&self.0.event, &1u64.to_ne_bytes());
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }
}

impl Default for Cancel {
    fn default() -> Self {
        Self::new()
    }
}

impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.event.as_fd()
    }
}
