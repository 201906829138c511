//! Large contents, kept as files named by their digests.

use super::disk::Shelf;
use super::{Blob, Entry, RestoreError, Store};
use crate::hashing::{LARGEST_READ, Search, read_file, search_part};
use crate::{Digest, Stamp, hash_file};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

static ZEROS: [u8; 4096] = [0; 4096];

/// Writes into a part of `file` that is still empty, and leaves holes for blocks of zeros.
fn write_sparsely(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let write = |from: usize, to| file.write_all_at(&bytes[from..to], offset + from as u64);
    let (mut pending, mut at) = (0, 0);
    for block in bytes.chunks(ZEROS.len()) {
        if block == ZEROS {
            write(pending, at)?;
            pending = at + block.len();
        }
        at += block.len();
    }
    write(pending, at)
}

/// Reflinks or copies into the empty file `to`, and returns the digest of what arrived.
pub(super) fn copy(from: &File, to: &File, search: Option<Search<'_>>) -> io::Result<Digest> {
    let size = from.metadata()?.len();
    let is_cloned = rustix::fs::ioctl_ficlone(to, from).is_ok();
    let read = if is_cloned {
        to
    } else {
        to.set_len(size).map(|()| from)?
    };
    read_file(read, size, |offset, bytes| {
        search
            .map(|search| search_part(read, offset, bytes, search))
            .transpose()?;
        if is_cloned {
            Ok(())
        } else {
            write_sparsely(to, offset, bytes)
        }
    })
}

/// As [`copy`], for a file whose digest is known.
fn copy_unhashed(from: &File, to: &File, size: u64) -> io::Result<()> {
    if rustix::fs::ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    to.set_len(size)?;
    let (mut buffer, mut offset) = (vec![0; size.min(LARGEST_READ) as usize], 0);
    while let count @ 1.. = from.read_at(&mut buffer, offset)? {
        write_sparsely(to, offset, &buffer[..count])?;
        offset += count as u64;
    }
    Ok(())
}

/// An output as it was captured.
#[derive(Clone)]
pub(super) struct CapturedFile {
    pub path: PathBuf,
    pub blob: Blob,
    pub stamp: Stamp,
}

/// A blob on its way into the store. Dropping it leaves nothing behind.
pub struct BlobWriter<'a> {
    store: &'a Store,
    file: NamedTempFile,
    hasher: blake3::Hasher,
}

impl Write for BlobWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_sparsely(self.file.as_file(), self.hasher.count(), bytes)?;
        self.hasher.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl BlobWriter<'_> {
    /// Stores what was written under its own digest.
    pub fn commit(self) -> io::Result<Blob> {
        let (digest, size) = (self.hasher.finalize().into(), self.hasher.count());
        self.file.as_file().set_len(size)?;
        self.store.shelve(self.file, &digest)?;
        Ok(Blob { digest, size })
    }
}

impl Store {
    pub fn blob_writer(&self) -> io::Result<BlobWriter<'_>> {
        Ok(BlobWriter {
            store: self,
            file: self.disk.begin(&self.disk.shelf(Shelf::Blobs))?,
            hasher: blake3::Hasher::new(),
        })
    }

    fn shelve(&self, file: NamedTempFile, digest: &Digest) -> io::Result<()> {
        let path = self.disk.path(Shelf::Blobs, digest);
        fs::create_dir_all(path.parent().expect("it lies on a shelf"))?;
        self.written.lock().insert(*digest);
        let used = file.as_file().metadata()?.blocks() * 512;
        self.disk.commit(file, &path, used)
    }

    /// Keeps `bytes` for `entry`: inside it if they are few, or else as a blob.
    pub fn keep(&self, entry: &mut Entry, bytes: &[u8]) -> io::Result<Blob> {
        if entry.inline.has_room(bytes.len() as u64) {
            return Ok(entry.inline.add(bytes.to_vec()));
        }
        let mut writer = self.blob_writer()?;
        writer.write_all(bytes)?;
        writer.commit()
    }

    /// Whether one of `entry`'s contents is on this machine. It may yet prove damaged.
    pub fn holds(&self, entry: &Entry, blob: Blob) -> bool {
        self.wait_for_copy(blob);
        entry.inline.contains_key(&blob.digest) || self.has_blob(blob)
    }

    fn has_blob(&self, blob: Blob) -> bool {
        fs::metadata(self.disk.path(Shelf::Blobs, &blob.digest))
            .is_ok_and(|it| it.len() == blob.size)
    }

    /// Keeps a file's content for `entry`, hashing and copying it in one reading.
    pub fn keep_file(
        &self,
        entry: &mut Entry,
        mut file: &File,
        search: Search<'_>,
    ) -> io::Result<Blob> {
        let size = file.metadata()?.len();
        if entry.inline.has_room(size) {
            let mut bytes = Vec::with_capacity(size as usize);
            file.read_to_end(&mut bytes)?;
            search(&bytes);
            return self.keep(entry, &bytes);
        }
        let stored = self.disk.begin(&self.disk.shelf(Shelf::Blobs))?;
        let digest = copy(file, stored.as_file(), Some(search))?;
        // Renaming over a file makes ext4 write the new one out at once.
        _ = fs::remove_file(self.disk.path(Shelf::Blobs, &digest));
        self.shelve(stored, &digest)?;
        Ok(Blob { digest, size })
    }

    /// Returns false if the file no longer holds its blob.
    pub(super) fn put_file(&self, captured: &CapturedFile) -> io::Result<bool> {
        let CapturedFile {
            ref path,
            blob,
            stamp,
        } = *captured;
        let is_fresh = self.written.lock().contains(&blob.digest) && self.has_blob(blob);
        if is_fresh || self.read_blob(&blob.digest, hash_file).is_ok() {
            self.disk.mark_used(Shelf::Blobs, &blob.digest);
            return Ok(true);
        }
        let Ok(from) = File::open(path) else {
            return Ok(false);
        };
        let file = self.disk.begin(&self.disk.shelf(Shelf::Blobs))?;
        let holds = || rustix::fs::fstat(&from).is_ok_and(|it| stamp.holds(Stamp::from_stat(&it)));
        let unchanged = if holds() {
            copy_unhashed(&from, file.as_file(), blob.size)?;
            holds()
        } else {
            copy(&from, file.as_file(), None)? == blob.digest
        };
        if unchanged {
            self.shelve(file, &blob.digest)?;
        }
        Ok(unchanged)
    }

    /// Opens a blob and hands it to `read`, which returns the digest of what it found there.
    pub(super) fn read_blob(
        &self,
        digest: &Digest,
        read: impl FnOnce(&File) -> io::Result<Digest>,
    ) -> Result<File, RestoreError> {
        let path = self.disk.path(Shelf::Blobs, digest);
        let file = File::open(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::PermissionDenied => RestoreError::Lost,
            _ => error.into(),
        })?;
        if read(&file)? != *digest {
            self.disk.discard(&path);
            return Err(RestoreError::Lost);
        }
        Ok(file)
    }

    /// One of `entry`'s contents, checked against its digest.
    pub fn contents(
        &self,
        entry: &Entry,
        blob: Blob,
    ) -> Result<Box<dyn Read + Send>, RestoreError> {
        if let Some(bytes) = entry.inline.get(&blob.digest) {
            return Ok(Box::new(io::Cursor::new(bytes.to_vec())));
        }
        self.wait_for_copy(blob);
        Ok(Box::new(self.read_blob(&blob.digest, hash_file)?))
    }
}

/// Makes `to` a private, writable copy of `from`: a reflink if possible, and else a sparse copy.
pub fn copy_file(from: &Path, to: &Path, mode: u32) -> io::Result<(File, Digest)> {
    let from = File::open(from)?;

    let to = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .open(to)?;
    let digest = copy(&from, &to, None)?;
    to.set_permissions(fs::Permissions::from_mode(mode))?;
    Ok((to, digest))
}
