//! The lock files behind a resource.
//!
//! A *key* names what is competed for. It is a resource's name, unless a CI job's hook or an outer
//! `graph` holds the resource on our behalf: then those inside take turns on `SEAT+`. A *seat* is
//! what one holder gets: the key itself, or `KEY@N` for one slot of a counted resource.

use super::folder::{LockFolder, Locked};
use rustix::fs::OFlags;
use std::fs::{File, TryLockError};
use std::io;

/// One lock file, and how it is taken.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lock {
    pub(crate) stem: String,
    pub(crate) shared: bool,
}

/// The locks that make one holder's share of a resource.
pub(crate) struct Seat {
    pub(crate) name: String,
    pub(crate) locks: Vec<Locked>,
}

/// The seats of one key that could be locked, and the locks that could not.
#[derive(Default)]
pub(crate) struct Probe {
    pub(crate) free: Vec<Seat>,
    pub(crate) busy: Vec<Lock>,
}

/// The resource behind a key or a seat.
pub(crate) fn resource_of(name: &str) -> &str {
    name.split(['@', '+']).next().unwrap_or(name)
}

/// The key that a seat belongs to.
pub(crate) fn key_of(seat: &str) -> &str {
    let slot = seat.rsplit_once('@').filter(|it| !it.1.contains('+'));
    slot.map_or(seat, |(key, _)| key)
}

impl LockFolder {
    pub(crate) fn lock_file(&self, stem: &str) -> io::Result<File> {
        let is_public = resource_of(stem) == stem;
        let folder = if is_public { &self.shared } else { &self.state };
        let open = |flags| folder.open_or_create(&format!("{stem}.lock"), flags);
        // NFS locks only a file that is open for writing, and others lock any that can be read.
        open(OFlags::RDWR).or_else(|_| open(OFlags::RDONLY))
    }

    pub(crate) fn try_lock(&self, lock: &Lock) -> io::Result<Option<Locked>> {
        let file = self.lock_file(&lock.stem)?;
        let attempt = match lock.shared {
            true => file.try_lock_shared(),
            false => file.try_lock(),
        };
        match attempt {
            Ok(()) => Ok(Some(Locked(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Locks up to `wanted` seats of a key, beginning with the locks that are already `in_hand`.
    ///
    /// The holder of a slot shares the key's own lock, so that the `flock` command excludes, and is
    /// excluded by, every one of them.
    pub(crate) fn probe(
        &self,
        key: &str,
        slots: u32,
        wanted: usize,
        in_hand: &mut Vec<(Lock, Locked)>,
    ) -> io::Result<Probe> {
        let mut probe = Probe::default();
        let mut take = |stem: &str, shared| {
            let stem = stem.to_owned();
            let lock = Lock { stem, shared };
            let locked = match in_hand.iter().position(|(held, _)| *held == lock) {
                Some(index) => Some(in_hand.swap_remove(index).1),
                None => self.try_lock(&lock)?,
            };
            if locked.is_none() {
                probe.busy.push(lock);
            }
            io::Result::Ok(locked)
        };
        for slot in 1..=slots {
            if probe.free.len() == wanted {
                break;
            }
            let Some(whole) = take(key, slots > 1)? else {
                break;
            };
            let (mut name, mut locks) = (key.to_owned(), vec![whole]);
            if slots > 1 {
                name = format!("{key}@{slot}");
                let Some(part) = take(&name, false)? else {
                    continue;
                };
                locks.push(part);
            }
            probe.free.push(Seat { name, locks });
        }
        Ok(probe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_file_is_open_for_writing_unless_it_is_a_hard_link() {
        let dir = tempfile::tempdir().unwrap();
        let folder = LockFolder::open(dir.path()).unwrap();
        let access =
            || rustix::fs::fcntl_getfl(folder.lock_file("a").unwrap()).unwrap() & OFlags::RWMODE;
        assert_eq!([access(), access()], [OFlags::RDWR; 2]);
        std::fs::hard_link(dir.path().join("a.lock"), dir.path().join("other")).unwrap();
        assert_eq!(access(), OFlags::RDONLY);
    }
}
