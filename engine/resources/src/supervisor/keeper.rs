//! A thread that puts a hold's lock files back if they are deleted.

use crate::locks::folder::LockFolder;
use crate::locks::held::HeldSlots;
use crate::request::OnLoss;
use parking_lot::Mutex;
use std::io;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

/// inotify would be prompter, but a user has few instances, and closing one delays the exit.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it frees the slots.
pub(super) struct LockKeeper {
    shared: Arc<KeeperState>,
    _stop: Sender<()>,
}

struct KeeperState {
    slots: Mutex<Option<HeldSlots>>,
    folder: Arc<LockFolder>,
    on_loss: OnLoss,
}

impl LockKeeper {
    pub(super) fn start(
        slots: HeldSlots,
        folder: Arc<LockFolder>,
        on_loss: OnLoss,
    ) -> io::Result<Self> {
        let shared = Arc::new(KeeperState {
            slots: Mutex::new(Some(slots)),
            folder,
            on_loss,
        });
        let ((_stop, stopped), weak) = (channel(), Arc::downgrade(&shared));
        thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout)
                && Weak::upgrade(&weak).is_some_and(|shared| shared.check())
            {}
        })?;
        Ok(Self { shared, _stop })
    }

    /// Checks now, and reports a loss before it returns.
    pub(super) fn check(&self) {
        self.shared.check();
    }

    /// Stops checking, so that the holder's records can be erased.
    pub(super) fn take(&self) -> Option<HeldSlots> {
        self.shared.slots.lock().take()
    }
}

impl KeeperState {
    fn check(&self) -> bool {
        let mut slots = self.slots.lock();
        let outcome = slots.as_mut().map(|slots| slots.restore(&self.folder));
        outcome.is_some_and(|outcome| outcome.map_err(&*self.on_loss).is_ok())
    }
}

impl Drop for LockKeeper {
    fn drop(&mut self) {
        self.take();
    }
}
