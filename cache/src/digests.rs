//! The digests of files on disk, each read at most once in a build.

use crate::hashing::{open_to_read, read_file};
use crate::store::Store;
use crate::{Digest, Stamp, decode, encode};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

/// Hashing a smaller file is as quick as reading a note about it.
const WORTH_A_NOTE: u64 = 128 << 10;

/// A regular file, as it was when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hashed {
    pub digest: Digest,
    pub size: u64,
    pub mode: u32,
}

#[derive(Default)]
pub struct Digests {
    /// A stamp holds the inode, so it names a file.
    known: RwLock<FxHashMap<Stamp, Hashed>>,
    /// Where the digests of large tools are kept for later builds, and whether to add to them.
    notes: Option<(Arc<Store>, bool)>,
}

impl Digests {
    pub fn new(store: Arc<Store>, writes_notes: bool) -> Self {
        Self {
            known: RwLock::default(),
            notes: Some((store, writes_notes)),
        }
    }

    /// Of the file that was just stamped `stamp`.
    pub fn of(&self, path: &Path, stamp: Stamp) -> io::Result<Hashed> {
        self.once(stamp, || Hashed::read(path))
    }

    /// As [`Self::of`], for a file that other checkouts use too, such as a compiler.
    pub fn of_shared(&self, path: &Path, stamp: Stamp) -> io::Result<Hashed> {
        self.once(stamp, || {
            let is_large = || path.metadata().is_ok_and(|it| it.len() >= WORTH_A_NOTE);
            let notes = self.notes.as_ref();
            let Some((store, writes)) = notes.filter(|_| !stamp.is_young() && is_large()) else {
                return Hashed::read(path);
            };
            let name = Digest::of_value(&("file 1", path.as_os_str().as_bytes(), stamp));
            if let Some(note) = store.note(&name) {
                return Ok(decode(&note));
            }
            let hashed = Hashed::read(path)?;
            if *writes && stamp.holds(Stamp::of(path)) {
                _ = store.put_note(&name, &encode(&hashed));
            }
            Ok(hashed)
        })
    }

    /// Saves reading a file whose digest is known by other means.
    pub fn add(&self, stamp: Stamp, hashed: Hashed) {
        if !stamp.is_young() {
            self.known.write().insert(stamp, hashed);
        }
    }

    fn once(&self, stamp: Stamp, read: impl FnOnce() -> io::Result<Hashed>) -> io::Result<Hashed> {
        let known = self.known.read().get(&stamp).copied();
        known.map_or_else(|| read().inspect(|&hashed| self.add(stamp, hashed)), Ok)
    }
}

impl Hashed {
    pub fn read(path: &Path) -> io::Result<Self> {
        let file = open_to_read(path)?;
        let metadata = file.metadata()?;
        Ok(Self {
            digest: read_file(&file, metadata.len(), |_, _| Ok(()))?,
            size: metadata.len(),
            mode: metadata.mode(),
        })
    }
}
