//! A second lock for each hold, which deleting files cannot undo.
//!
//! A `flock` on a deleted file excludes nobody. So a holder also locks a range of bytes of the
//! lock folder itself, and of its parent in case the folder goes too. A folder takes only read
//! locks, which do not conflict. So a taker first sets its own and then looks for another's: two
//! that race may both give way, but never both go on.

use super::folder::LockFolder;
use nix::fcntl::{FcntlArg, fcntl};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use xxhash_rust::xxh3::xxh3_64;

/// A key has this many bytes, and a slot of a counted resource has one of them.
const KEY_BYTES: i64 = 1024;

/// The lock folder and its parent, opened anew. It holds the ranges that are set through it.
pub(crate) struct Marker {
    /// Each with the lock folder's path from there.
    folders: Vec<(File, String)>,
}

impl Marker {
    pub(crate) fn open(folder: &LockFolder) -> io::Result<Self> {
        let own = folder.shared.open_dir(".")?;
        // systemd-tmpfiles passes over a folder that has a `flock`.
        let _ = own.try_lock_shared();
        let path = fs::canonicalize(&folder.shared.path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A user may have the right to pass through the parent, and not to open it.
        let parent = folder.shared.open_dir("..").ok();
        let parent = parent.map(|parent| (parent, name.into_owned()));
        let folders = [(own, ".".to_owned())].into_iter().chain(parent).collect();
        Ok(Self { folders })
    }

    /// Whether another marker has this slot of the key. Without a slot, any part of the key counts.
    pub(crate) fn is_set_by_another(&self, key: &str, slot: Option<u32>) -> io::Result<bool> {
        for (folder, path) in &self.folders {
            let mut lock = range(libc::F_WRLCK, path, key, slot);
            fcntl(folder, FcntlArg::F_OFD_GETLK(&mut lock))?;
            if i32::from(lock.l_type) != libc::F_UNLCK {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sets the range, and says whether no other marker has it.
    pub(crate) fn set(&self, key: &str, slot: Option<u32>) -> io::Result<bool> {
        for (folder, path) in &self.folders {
            let lock = range(libc::F_RDLCK, path, key, slot);
            fcntl(folder, FcntlArg::F_OFD_SETLK(&lock))?;
        }
        Ok(!self.is_set_by_another(key, slot)?)
    }

    pub(crate) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.folders.iter().map(|(folder, _)| folder.as_fd())
    }
}

/// Unlocks explicitly, since a child that has yet to execute shares the descriptors.
impl Drop for Marker {
    fn drop(&mut self) {
        for (folder, _) in &self.folders {
            let _ = fcntl(folder, FcntlArg::F_OFD_SETLK(&flock(libc::F_UNLCK, 0, 0)));
        }
    }
}

/// Every version of `graph` on a host must find the same range.
fn range(kind: i32, path: &str, key: &str, slot: Option<u32>) -> libc::flock {
    let start = (xxh3_64(format!("{path}/{key}").as_bytes()) >> 12) as i64 * KEY_BYTES;
    match slot {
        Some(slot) => flock(kind, start + i64::from(slot) % KEY_BYTES, 1),
        None => flock(kind, start, KEY_BYTES),
    }
}

fn flock(kind: i32, start: i64, length: i64) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: start,
        l_len: length,
        l_pid: 0,
    }
}
