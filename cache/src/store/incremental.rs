//! Compilers' incremental state, which only saves them time.
//!
//! It lies in the cache, where a fresh checkout at the same path finds it without a copy.

use super::Store;
use super::collect::unless_gone;
use crate::Digest;
use graph_process::remove_tree;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// It may take one part in this many of the cache's limit.
const SHARE: u64 = 4;
/// In each folder: its size when it was last measured. Its time says when that was used.
const SIZE: &str = "size";

/// A folder of incremental state, which is not collected while this lives.
pub struct Incremental {
    pub folder: PathBuf,
    _lock: File,
}

impl Store {
    /// `None` if the cache cannot be written.
    pub fn incremental(&self, name: &Digest) -> Option<Incremental> {
        let folder = self.incremental_top().join(&name.to_string()[..16]);
        drop(self.disk.begin(&folder).ok()?);
        let lock = File::open(&folder).ok()?;
        lock.lock_shared().ok()?;
        // What follows makes it wrong.
        _ = fs::remove_file(folder.join(SIZE));
        let folder = folder.canonicalize().ok()?;
        Some(Incremental {
            folder,
            _lock: lock,
        })
    }

    fn incremental_top(&self) -> PathBuf {
        self.disk.root().join("incremental")
    }

    /// Removes the least recently used folders beyond their share of `limit`, and returns the
    /// size of the rest.
    pub(super) fn trim_incremental(&self, limit: u64) -> io::Result<u64> {
        let mut folders = Vec::new();
        let listed = unless_gone(fs::read_dir(self.incremental_top()))?;
        for entry in listed.into_iter().flatten() {
            let folder = entry?.path();
            let measured = unless_gone(measure(&folder))?;
            folders.extend(measured.map(|(used, size)| (used, size, folder)));
        }
        folders.sort_unstable();
        let mut total: u64 = folders.iter().map(|(_, size, _)| size).sum();
        for (_, size, folder) in folders {
            if total > limit / SHARE
                && let Ok(lock) = File::open(&folder)
                && lock.try_lock().is_ok()
            {
                remove_tree(&folder)?;
                total -= size;
            }
        }
        Ok(total.min(limit))
    }
}

/// When a folder was last used, and its size.
fn measure(folder: &Path) -> io::Result<(SystemTime, u64)> {
    let note = folder.join(SIZE);
    if let Some(size) = fs::read_to_string(&note)
        .ok()
        .and_then(|it| it.parse().ok())
    {
        return Ok((note.metadata()?.modified()?, size));
    }
    let (mut size, mut open) = (0, vec![folder.to_owned()]);
    while let Some(inner) = open.pop() {
        for entry in fs::read_dir(inner).into_iter().flatten().flatten() {
            let Ok(file) = entry.metadata() else { continue };
            size += file.blocks() * 512
                / if file.is_dir() {
                    1
                } else {
                    file.nlink().max(1)
                };
            open.extend(file.is_dir().then(|| entry.path()));
        }
    }
    _ = fs::write(note, size.to_string());
    Ok((SystemTime::now(), size))
}
