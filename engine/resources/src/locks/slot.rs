//! The lock files behind a resource.
//!
//! A *key* names what is competed for. It is a resource's name, unless a CI job's hook or an outer
//! `graph` holds the resource on our behalf: then those inside take turns on `SLOT+`. A *slot* is
//! what one holder gets: the key itself, or `KEY@N` for a counted resource.

use super::deleted;
use super::folder::{FileLock, LockFolder};
use super::marker::Marker;
use super::shared_dir::SharedDir;
use rustix::fs::OFlags;
use std::fs::{File, TryLockError};
use std::io;

/// One lock file, and how it is taken.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LockName {
    pub(crate) stem: String,
    pub(crate) shared: bool,
}

/// The locks that make one holder's share of a resource.
pub(crate) struct LockedSlot {
    pub(crate) name: String,
    /// For a counted resource.
    pub(crate) number: Option<u32>,
    pub(crate) locks: Vec<(LockName, FileLock)>,
}

/// The slots of one key that could be locked, and the locks that could not.
#[derive(Default)]
pub(crate) struct Probe {
    pub(crate) free: Vec<LockedSlot>,
    pub(crate) busy: Vec<LockName>,
    /// A slot is held but has no lock to wait on, until its holder makes the deleted file again.
    pub(crate) must_poll: bool,
}

/// The resource behind a key or a slot.
pub(crate) fn resource_of(name: &str) -> &str {
    name.split(['@', '+']).next().unwrap_or(name)
}

/// The key that a slot belongs to.
pub(crate) fn key_of(slot: &str) -> &str {
    let numbered = slot.rsplit_once('@').filter(|it| !it.1.contains('+'));
    numbered.map_or(slot, |(key, _)| key)
}

impl LockName {
    fn try_on(&self, file: File) -> io::Result<Option<FileLock>> {
        let attempt = match self.shared {
            true => file.try_lock_shared(),
            false => file.try_lock(),
        };
        match attempt {
            Ok(()) => Ok(Some(FileLock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl LockFolder {
    fn place_of(&self, stem: &str) -> (&SharedDir, String) {
        let is_public = resource_of(stem) == stem;
        let folder = if is_public { &self.shared } else { &self.state };
        (folder, format!("{stem}.lock"))
    }

    /// The file to wait on: one that was deleted but is still locked, or else the present one.
    pub(crate) fn lock_file(&self, lock: &LockName) -> io::Result<File> {
        (self.deleted_but_taken(lock)).map_or_else(|| self.present_lock_file(&lock.stem), Ok)
    }

    fn deleted_but_taken(&self, lock: &LockName) -> Option<File> {
        let (folder, name) = self.place_of(&lock.stem);
        let is_public = resource_of(&lock.stem) == lock.stem;
        let files = is_public.then(|| deleted::still_open(&folder.path, &name, &self.state))?;
        let is_taken =
            |file: &File| matches!(file.try_clone().and_then(|it| lock.try_on(it)), Ok(None));
        files.into_iter().find(is_taken)
    }

    fn present_lock_file(&self, stem: &str) -> io::Result<File> {
        let (folder, name) = self.place_of(stem);
        let open = |flags| folder.open_or_create(&name, flags);
        // NFS locks only a file that is open for writing, and others lock any that can be read.
        open(OFlags::RDWR).or_else(|_| open(OFlags::RDONLY))
    }

    /// Whether the locked file is still in its place. One that was deleted excludes nobody.
    pub(crate) fn is_in_place(&self, (lock, file): &(LockName, FileLock)) -> bool {
        let (folder, name) = self.place_of(&lock.stem);
        folder.has(&name, &file.0)
    }

    /// Whether the lock cannot be had now. Makes no file.
    pub(crate) fn is_taken(&self, lock: &LockName) -> bool {
        let (folder, name) = self.place_of(&lock.stem);
        folder.path.join(name).exists() && matches!(self.try_lock(lock), Ok(None))
    }

    fn try_lock(&self, lock: &LockName) -> io::Result<Option<FileLock>> {
        match self.deleted_but_taken(lock) {
            Some(_) => Ok(None),
            None => self.try_lock_present(lock),
        }
    }

    /// Heeds no deleted file, so it also serves a holder whose own file was deleted.
    pub(crate) fn try_lock_present(&self, lock: &LockName) -> io::Result<Option<FileLock>> {
        lock.try_on(self.present_lock_file(&lock.stem)?)
    }

    /// Locks up to `wanted` slots of a key, beginning with the locks that are already `in_hand`.
    ///
    /// The holder of a slot shares the key's own lock, so that the `flock` command excludes, and is
    /// excluded by, every one of them.
    pub(crate) fn probe(
        &self,
        marker: &Marker,
        (key, slots): (&str, u32),
        wanted: usize,
        in_hand: &mut Vec<(LockName, FileLock)>,
    ) -> io::Result<Probe> {
        let mut probe = Probe::default();
        let lock = |stem: &str, shared| LockName {
            stem: stem.to_owned(),
            shared,
        };
        for number in (1..=slots).map(|number| (slots > 1).then_some(number)) {
            if probe.free.len() == wanted {
                break;
            }
            let name = number.map_or(key.to_owned(), |number| format!("{key}@{number}"));
            let own = lock(&name, false);
            if marker.is_set_by_another(key, number)? {
                in_hand.retain(|(held, _)| *held != own);
                match self.is_taken(&own) {
                    true => probe.busy.push(own),
                    false => probe.must_poll = true,
                }
                continue;
            }
            let mut take = |lock: LockName| {
                if let Some(index) = in_hand.iter().position(|(held, _)| *held == lock) {
                    return io::Result::Ok(Some(in_hand.swap_remove(index)));
                }
                let file = self.try_lock(&lock)?;
                probe.busy.extend(file.is_none().then(|| lock.clone()));
                Ok(file.map(|file| (lock, file)))
            };
            let Some(whole) = take(lock(key, number.is_some()))? else {
                break;
            };
            let mut locks = vec![whole];
            if number.is_some() {
                let Some(part) = take(own)? else { continue };
                locks.push(part);
            }
            probe.free.push(LockedSlot {
                name,
                number,
                locks,
            });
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
        let access = || {
            rustix::fs::fcntl_getfl(folder.present_lock_file("a").unwrap()).unwrap()
                & OFlags::RWMODE
        };
        assert_eq!([access(), access()], [OFlags::RDWR; 2]);
        std::fs::hard_link(dir.path().join("a.lock"), dir.path().join("other")).unwrap();
        assert_eq!(access(), OFlags::RDONLY);
    }
}
