//! Where things lie in the cache folder, and how one file is written or read.

use crate::Digest;
use crate::hashing::open_to_read;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use tempfile::NamedTempFile;

/// Everything lies beneath this folder, whose name is the version of every format in it.
const LAYOUT: &str = "store-v2";
/// Its keys did not hold what actions really used, so none of its results is served. It has the
/// same folders and checksums, and so is still measured, verified and collected.
const EARLIER_LAYOUT: &str = "store-v1";
pub(super) const PARTIAL: &str = ".graph-partial-";
const BLOCK: u64 = 4096;
/// The most that a killed build can write without adding it to the recorded size.
const UNACCOUNTED: u64 = 64 << 20;
const NOW: Timestamps = {
    let now = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    Timestamps {
        last_access: now,
        last_modification: now,
    }
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shelf {
    Results,
    Notes,
    Blobs,
}

impl Shelf {
    pub(super) const ALL: [Self; 3] = [Self::Results, Self::Notes, Self::Blobs];

    fn name(self) -> &'static str {
        match self {
            Self::Results => "results",
            Self::Notes => "notes",
            Self::Blobs => "blobs",
        }
    }
}

pub(super) struct StoreFolder {
    root: PathBuf,
    unaccounted: AtomicU64,
    wrote: AtomicBool,
    read_only: AtomicBool,
    damaged: AtomicUsize,
}

/// A new file in `folder` that is removed unless it is given its real name.
pub(super) fn partial_file(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(PARTIAL)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)
}

impl StoreFolder {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self {
            root: dir.join(LAYOUT),
            unaccounted: AtomicU64::new(0),
            wrote: AtomicBool::new(false),
            read_only: AtomicBool::new(false),
            damaged: AtomicUsize::new(0),
        }
    }

    pub(super) fn dir(&self) -> &Path {
        self.root.parent().expect("the layout's name was joined on")
    }

    /// The earlier version's part of the same cache.
    pub(super) fn earlier(&self) -> Self {
        Self {
            root: self.dir().join(EARLIER_LAYOUT),
            ..Self::new(PathBuf::new())
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.root.exists()
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn shelf(&self, shelf: Shelf) -> PathBuf {
        self.root.join(shelf.name())
    }

    /// Sixteen folders a shelf let threads write side by side, and cost a small build little.
    pub(super) fn path(&self, shelf: Shelf, name: &Digest) -> PathBuf {
        let hex = blake3::Hash::from(name.0).to_hex();
        let mut path = self.shelf(shelf);
        path.extend([&hex[..1], &hex]);
        path
    }

    pub(super) fn begin(&self, folder: &Path) -> io::Result<NamedTempFile> {
        match partial_file(folder, 0o666) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(self.dir())?;
                if fs::create_dir(&self.root).is_ok() && !self.earlier().exists() {
                    self.update_size(|size| Ok(size.or(Some(0))))?;
                }
                fs::create_dir_all(folder)?;
                partial_file(folder, 0o666)
            }
            other => other,
        }
    }

    pub(super) fn commit(&self, file: NamedTempFile, path: &Path, size: u64) -> io::Result<()> {
        match file.persist(path) {
            // A collection may take a file before its rename as well as after it.
            Err(failed) if failed.error.kind() == ErrorKind::NotFound => return Ok(()),
            other => other?,
        };
        self.wrote.store(true, Relaxed);
        let size = size.next_multiple_of(BLOCK);
        if self.unaccounted.fetch_add(size, Relaxed) + size > UNACCOUNTED {
            self.account()?;
        }
        Ok(())
    }

    pub(super) fn write(&self, shelf: Shelf, name: &Digest, bytes: &[u8]) -> io::Result<()> {
        let path = self.path(shelf, name);
        let mut file = self.begin(path.parent().expect("it lies on a shelf"))?;
        file.as_file_mut().write_all(bytes)?;
        self.commit(file, &path, bytes.len() as u64)
    }

    /// Reads a record and marks it as used. One that `decode` refuses is discarded.
    pub(super) fn read<T>(
        &self,
        shelf: Shelf,
        name: &Digest,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let path = self.path(shelf, name);
        let file = open_to_read(&path).ok()?;
        let mut bytes = Vec::with_capacity(BLOCK as usize);
        // Through `take`, `read_to_end` spares the two calls that ask for the size.
        let read = (&file).take(u64::MAX).read_to_end(&mut bytes);
        let record = read.ok().and_then(|_| decode(&bytes));
        match record {
            Some(_) => drop(rustix::fs::futimens(&file, &NOW)),
            None => self.discard(&path),
        }
        record
    }

    pub(super) fn mark_used(&self, shelf: Shelf, name: &Digest) {
        let _ = rustix::fs::utimensat(CWD, self.path(shelf, name), &NOW, AtFlags::empty());
    }

    /// Removes a damaged file, where that is allowed.
    pub(super) fn discard(&self, path: &Path) {
        self.damaged.fetch_add(1, Relaxed);
        let _ = fs::remove_file(path);
    }

    /// Runs `write`, unless this or an earlier one finds that the folder may not be written.
    pub(super) fn unless_read_only(
        &self,
        write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        if self.read_only() {
            return Ok(());
        }
        write().or_else(|error| match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                self.read_only.store(true, Relaxed);
                Ok(())
            }
            _ => Err(error),
        })
    }

    /// Updates the store's recorded size, under a lock. `None` is a size that nobody knows.
    pub(super) fn update_size(
        &self,
        update: impl FnOnce(Option<u64>) -> io::Result<Option<u64>>,
    ) -> io::Result<Option<u64>> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.root.join("size"))?;
        file.lock()?;
        let text = io::read_to_string(&file).unwrap_or_default();
        let size = update(text.trim().parse().ok())?;
        if let Some(size) = size {
            let line = format!("{size:20}\n");
            file.rewind()?;
            file.write_all(line.as_bytes())?;
            file.set_len(line.len() as u64)?;
        }
        // Closing would not do: a child that has yet to `exec` shares the lock.
        file.unlock()?;
        Ok(size)
    }

    /// Adds what this process wrote to the recorded size, and returns the total.
    pub(super) fn account(&self) -> io::Result<Option<u64>> {
        let added = self.unaccounted.swap(0, Relaxed);
        self.update_size(|size| Ok(size.map(|size| size.saturating_add(added))))
    }

    pub(super) fn take_wrote(&self) -> bool {
        self.wrote.swap(false, Relaxed)
    }

    pub(super) fn read_only(&self) -> bool {
        self.read_only.load(Relaxed)
    }

    pub(super) fn damaged(&self) -> usize {
        self.damaged.load(Relaxed)
    }
}
