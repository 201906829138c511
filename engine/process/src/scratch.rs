//! Temporary folders: one for the build, and one in it for each slot.

use crate::remove_tree;
use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Seek};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::RawDir;

pub(crate) const PREFIX: &str = "graph-";
const PRIVATE: u32 = 0o700;

/// The build's own folder in the system's temporary folder. Removed when dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    slots: AtomicUsize,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(PRIVATE));
        let path = builder.tempdir()?.keep().canonicalize()?;
        crate::remove_default_acl(&path);
        Ok(Self {
            path,
            slots: AtomicUsize::new(0),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path);
    }
}

/// A slot's folder. Making one for each action would cost more than all the rest of a start.
pub(crate) struct SlotFolder {
    pub(crate) path: PathBuf,
    handle: File,
}

impl SlotFolder {
    pub(crate) fn new(scratch: &Scratch) -> io::Result<Self> {
        let number = scratch.slots.fetch_add(1, Ordering::Relaxed);
        Self::create(scratch.path.join(number.to_string()))
    }

    fn create(path: PathBuf) -> io::Result<Self> {
        DirBuilder::new().mode(PRIVATE).create(&path)?;
        Ok(Self {
            handle: File::open(&path)?,
            path,
        })
    }

    pub(crate) fn reset(&mut self) -> io::Result<()> {
        if !self.is_as_new()? {
            remove_tree(&self.path)?;
            *self = Self::create(self.path.clone())?;
        }
        Ok(())
    }

    fn is_as_new(&mut self) -> io::Result<bool> {
        let metadata = self.handle.metadata()?;
        if metadata.nlink() == 0 || metadata.mode() & 0o777 != PRIVATE {
            return Ok(false);
        }
        self.handle.rewind()?;
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut entries = RawDir::new(&self.handle, &mut buffer);
        while let Some(entry) = entries.next() {
            if ![c".", c".."].contains(&entry?.file_name()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl AsFd for SlotFolder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}
