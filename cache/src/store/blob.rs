//! Large contents, kept as files named by their digests.

use super::disk::Shelf;
use super::{Blob, Entry, RestoreError, Store};
use crate::{Digest, hash_file};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use tempfile::NamedTempFile;

const CHUNK: usize = 128 << 10;
static ZEROS: [u8; 4096] = [0; 4096];

/// Hashes what is written to an empty file, and leaves holes for blocks of zeros.
#[derive(Default)]
struct Sparse {
    hasher: blake3::Hasher,
}

impl Sparse {
    fn append(&mut self, file: &File, bytes: &[u8]) -> io::Result<()> {
        let offset = self.hasher.count();
        let write = |from: usize, to| file.write_all_at(&bytes[from..to], offset + from as u64);
        let (mut pending, mut at) = (0, 0);
        for block in bytes.chunks(ZEROS.len()) {
            if block == ZEROS {
                write(pending, at)?;
                pending = at + block.len();
            }
            at += block.len();
        }
        write(pending, at)?;
        self.hasher.update(bytes);
        Ok(())
    }

    fn finish(&self, file: &File) -> io::Result<Blob> {
        let size = self.hasher.count();
        file.set_len(size)?;
        let digest = self.hasher.finalize().into();
        Ok(Blob { digest, size })
    }
}

/// Reflinks or copies into the empty file `to`, and returns the digest of what arrived.
pub(super) fn copy(from: &File, to: &File) -> io::Result<Digest> {
    if rustix::fs::ioctl_ficlone(to, from).is_ok() {
        return Digest::of_reader(to);
    }
    let mut sparse = Sparse::default();
    let mut from = BufReader::with_capacity(CHUNK, from);
    loop {
        let chunk = from.fill_buf()?;
        if chunk.is_empty() {
            return Ok(sparse.finish(to)?.digest);
        }
        sparse.append(to, chunk)?;
        let length = chunk.len();
        from.consume(length);
    }
}

/// A blob on its way into the store. Dropping it leaves nothing behind.
pub struct BlobWriter<'a> {
    store: &'a Store,
    file: NamedTempFile,
    sparse: Sparse,
}

impl Write for BlobWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sparse.append(self.file.as_file(), bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl BlobWriter<'_> {
    /// Stores what was written under its own digest.
    pub fn commit(self) -> io::Result<Blob> {
        let blob = self.sparse.finish(self.file.as_file())?;
        self.store.shelve(self.file, &blob.digest)?;
        Ok(blob)
    }
}

impl Store {
    pub fn blob_writer(&self) -> io::Result<BlobWriter<'_>> {
        Ok(BlobWriter {
            store: self,
            file: self.disk.begin(&self.disk.shelf(Shelf::Blobs))?,
            sparse: Sparse::default(),
        })
    }

    fn shelve(&self, file: NamedTempFile, digest: &Digest) -> io::Result<()> {
        let path = self.disk.path(Shelf::Blobs, digest);
        fs::create_dir_all(path.parent().expect("it lies on a shelf"))?;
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
        entry.inline.contains_key(&blob.digest)
            || fs::metadata(self.disk.path(Shelf::Blobs, &blob.digest))
                .is_ok_and(|file| file.len() == blob.size)
    }

    /// Returns false if the file no longer holds `blob`.
    pub(super) fn put_file(&self, path: &Path, blob: Blob) -> io::Result<bool> {
        if self
            .read_blob(&blob.digest, |stored| hash_file(stored, blob.size))
            .is_ok()
        {
            self.disk.mark_used(Shelf::Blobs, &blob.digest);
            return Ok(true);
        }
        let Ok(from) = File::open(path) else {
            return Ok(false);
        };
        let file = self.disk.begin(&self.disk.shelf(Shelf::Blobs))?;
        let unchanged = copy(&from, file.as_file())? == blob.digest;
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
        let mut file = self.read_blob(&blob.digest, |file| hash_file(file, blob.size))?;
        file.rewind()?;
        Ok(Box::new(file))
    }
}

/// Makes `to` a private, writable copy of `from`: a reflink if possible, and else a sparse copy.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<File> {
    let from = File::open(from)?;
    let mode = from.metadata()?.permissions().mode() & 0o100;
    let to = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .mode(if mode == 0 { 0o644 } else { 0o755 })
        .open(to)?;
    copy(&from, &to)?;
    Ok(to)
}
