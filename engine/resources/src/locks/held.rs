//! The slots of one hold, which are kept locked even if their files are deleted.

use super::folder::{FileLock, LockFolder};
use super::holder::{HolderRecord, record_file};
use super::marker::Marker;
use super::slot::{LockName, LockedSlot, resource_of};
use crate::user::Requester;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Dropping it frees the slots.
pub(crate) struct HeldSlots {
    // First, so that it is gone when a waiter wakes with a lock.
    marker: Marker,
    record_locks: Vec<FileLock>,
    slots: Vec<LockedSlot>,
    /// Locks on deleted files. A program that already waits on one must go on waiting.
    replaced: Vec<FileLock>,
    record: HolderRecord,
    /// The owners of the processes that crashed holders may have left on these slots.
    pub(crate) crashed: Vec<String>,
}

impl HeldSlots {
    /// Records the holder. Needs the state lock.
    pub(crate) fn new(
        folder: &LockFolder,
        marker: Marker,
        slots: Vec<LockedSlot>,
        asker: &Requester,
    ) -> io::Result<Self> {
        let (names, record) = (|| slots.iter().map(|it| &it.name), HolderRecord::new(asker));
        let crashed = names().filter_map(|it| folder.crashed_owner(it)).collect();
        let record_locks = names().map(|slot| folder.record_holder(slot, &record));
        Ok(Self {
            marker,
            record_locks: record_locks.collect::<io::Result<_>>()?,
            slots,
            replaced: Vec::new(),
            record,
            crashed,
        })
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.slots.iter().map(|slot| slot.name.clone()).collect()
    }

    /// A process that has copies of these keeps the slots locked.
    pub(crate) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let locks = self.slots.iter().flat_map(|slot| &slot.locks);
        let locks = locks.map(|(_, file)| file).chain(&self.record_locks);
        (locks.map(|file| file.0.as_fd())).chain(self.marker.descriptors())
    }

    /// Makes and locks again the files that were deleted. The marker has kept `graph` off the
    /// slots meanwhile, but no other program knows of it: if one has got on, the hold is lost.
    pub(crate) fn restore(&mut self, folder: &LockFolder) -> Result<(), String> {
        // A cleaner that is still at work makes this fail, and the next call tries again.
        self.try_restore(folder).unwrap_or(Ok(()))
    }

    fn try_restore(&mut self, folder: &LockFolder) -> io::Result<Result<(), String>> {
        for (slot, record_lock) in self.slots.iter_mut().zip(&mut self.record_locks) {
            let has_record = folder.state.has(&record_file(&slot.name), &record_lock.0);
            if has_record && slot.locks.iter().all(|it| folder.is_in_place(it)) {
                continue;
            }
            let _state = folder.lock_state()?;
            let is_deleted = |lock: &&mut (LockName, FileLock)| !folder.is_in_place(lock);
            for (lock, file) in slot.locks.iter_mut().filter(is_deleted) {
                let Some(new) = folder.try_lock_present(lock)? else {
                    return Ok(Err(format!(
                        "the lock file of {} was deleted, and another program has locked a new one",
                        resource_of(&slot.name)
                    )));
                };
                self.replaced.push(std::mem::replace(file, new));
            }
            *record_lock = folder.record_holder(&slot.name, &self.record)?;
        }
        Ok(Ok(()))
    }
}
