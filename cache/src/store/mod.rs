//! The results of actions, shared by all checkouts.
//!
//! One sealed file holds an action's result, with its small outputs. Larger ones are blobs named
//! by their digests. Nothing is synced to disk and no reader locks: every file appears by a
//! rename, is checked when it is read, and may vanish at any moment.

mod background;
mod blob;
mod capture;
mod collect;
mod disk;
mod entry;
mod incremental;
mod log;
mod restore;
mod seal;
#[cfg(test)]
mod tests;

pub use blob::{BlobWriter, copy_file};
pub use capture::{CaptureError, Captured, OutputSearch, capture, capture_and_search};
pub use collect::{Collected, Stats, Verified};
pub use entry::{Blob, Content, Entry, Output};
pub use incremental::Incremental;
pub use log::LogWriter;
pub use restore::{RestoreError, make_folders};

use crate::Digest;
use blob::CapturedFile;
use disk::{Shelf, StoreFolder};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

/// A cache folder. Threads and processes may use one at once.
pub struct Store {
    disk: StoreFolder,
    copies: background::Copies,
    /// The blobs that this process has written, and need not check before storing them again.
    written: Mutex<FxHashSet<Digest>>,
}

impl Store {
    /// Does no I/O: the folder is made by the first write.
    pub fn open(dir: PathBuf) -> Self {
        Self {
            disk: StoreFolder::new(dir),
            copies: Default::default(),
            written: Mutex::default(),
        }
    }

    /// `$GRAPH_CACHE_DIR`, or `graph` in the user's cache folder.
    pub fn default_dir() -> PathBuf {
        let named = |name| Some(PathBuf::from(env::var_os(name).filter(|v| !v.is_empty())?));
        let dir = named("GRAPH_CACHE_DIR").unwrap_or_else(|| {
            named("XDG_CACHE_HOME")
                .filter(|dir| dir.is_absolute())
                .unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"))
                .join("graph")
        });
        std::path::absolute(&dir).unwrap_or(dir)
    }

    pub fn dir(&self) -> &Path {
        self.disk.dir()
    }

    /// Stores a result. Stores nothing if the cache is read-only, or if a large output in `folder`
    /// is no longer what was captured. The largest must stay as they are until [`Self::flush`].
    pub fn put(
        self: &Arc<Self>,
        key: &Digest,
        captured: &Captured,
        folder: &Path,
        log: &LogWriter,
        duration: Duration,
    ) -> io::Result<()> {
        self.disk.unless_read_only(|| {
            let mut entry = Entry::new(*key, captured.outputs.clone(), duration);
            entry.inline.clone_from(&captured.inline);
            for (output, &stamp) in captured.outputs.iter().zip(&captured.stamps) {
                let Content::File { digest, size, .. } = output.content else {
                    continue;
                };
                if entry.inline.contains_key(&digest) {
                    continue;
                }
                let (path, blob) = (folder.join(&output.path), Blob { digest, size });
                let file = CapturedFile { path, blob, stamp };
                if !self.copy_later(&file) && !self.put_file(&file)? {
                    return Ok(());
                }
            }
            self.attach_log(&mut entry, log)?;
            self.record(&entry)
        })
    }

    /// Makes `log` the log of `entry`, which is yet to be recorded.
    fn attach_log(&self, entry: &mut Entry, log: &LogWriter) -> io::Result<()> {
        if log.is_empty() {
            return Ok(());
        }
        entry.log = Some(match log.in_memory() {
            Some(bytes) => self.keep(entry, bytes)?,
            None => {
                let mut writer = self.blob_writer()?;
                log.write_to(&mut writer)?;
                writer.commit()?
            }
        });
        Ok(())
    }

    /// Stores an entry as it is, whether or not its contents are here.
    pub fn record(&self, entry: &Entry) -> io::Result<()> {
        self.disk
            .unless_read_only(|| self.disk.write(Shelf::Results, &entry.key, &entry.encode()))
    }

    /// The result stored under `key`, which is marked as used. A damaged one is a miss.
    pub fn get(&self, key: &Digest) -> Option<Entry> {
        let entry = self
            .disk
            .read(Shelf::Results, key, |bytes| Entry::decode(key, bytes))?;
        for blob in entry.blobs() {
            if !entry.inline.contains_key(&blob.digest) {
                self.disk.mark_used(Shelf::Blobs, &blob.digest);
            }
        }
        Some(entry)
    }

    /// Writes out what the action printed.
    pub fn log(&self, entry: &Entry, to: &mut dyn Write) -> Result<(), RestoreError> {
        let Some(log) = entry.log else { return Ok(()) };
        io::copy(&mut self.contents(entry, log)?, to)?;
        Ok(())
    }

    /// Removes a result, where that is allowed. Its blobs stay until they are collected.
    pub fn forget(&self, key: &Digest) {
        let _ = fs::remove_file(self.disk.path(Shelf::Results, key));
    }

    /// Keeps a small record under `key`, in place of any earlier one.
    pub fn put_note(&self, key: &Digest, note: &[u8]) -> io::Result<()> {
        let sealed = seal::seal(key, note.to_vec());
        self.disk
            .unless_read_only(|| self.disk.write(Shelf::Notes, key, &sealed))
    }

    /// What [`Self::put_note`] kept.
    pub fn note(&self, key: &Digest) -> Option<Vec<u8>> {
        self.disk.read(Shelf::Notes, key, |bytes| {
            seal::unseal(key, bytes).map(<[u8]>::to_vec)
        })
    }

    /// How many damaged files this process has found.
    pub fn damaged(&self) -> usize {
        self.disk.damaged()
    }

    /// Whether a write was skipped because the folder is read-only.
    pub fn read_only(&self) -> bool {
        self.disk.read_only()
    }

    /// What the user should hear at the end of a build, at most one line for each kind of trouble.
    pub fn warnings(&self) -> Vec<String> {
        let dir = self.dir().display();
        let mut warnings = Vec::new();
        match self.damaged() {
            0 => {}
            1 => warnings.push(format!("ignored a damaged file in the cache {dir}")),
            n => warnings.push(format!("ignored {n} damaged files in the cache {dir}")),
        }
        if self.read_only() {
            warnings.push(format!(
                "cannot write to the cache {dir}, so new results were not stored \
                 ($GRAPH_CACHE_DIR names another folder)"
            ));
        }
        warnings
    }
}
