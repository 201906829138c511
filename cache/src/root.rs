//! The folder that a workspace's paths start from.

use crate::Stamp;
use rustix::fs::{Mode, OFlags};
use rustix::path::Arg;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A workspace's root. It is held open, which spares each `stat` the way down to it.
#[derive(Clone, Debug)]
pub struct Root(Arc<(PathBuf, OwnedFd)>);

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(&path, flags, Mode::empty())?;
        Ok(Self(Arc::new((path, folder))))
    }

    /// Absolute, and through no symlink.
    pub fn path(&self) -> &Path {
        &self.0.0
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().join(path)
    }

    /// The stamp of a path that starts here, or is absolute.
    pub fn stamp(&self, path: impl Arg) -> Stamp {
        Stamp::at(self.as_fd(), path)
    }
}

impl AsFd for Root {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.1.as_fd()
    }
}
