//! All that this crate asks of a file system.

use crate::{NamedPath, scan};
use std::path::PathBuf;
use std::sync::Arc;

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathKind {
    File,
    Folder,
    /// Only in a listing.
    Symlink,
}

/// One name in a folder.
#[derive(Clone, Debug)]
pub struct DirEntry {
    pub name: String,
    pub kind: PathKind,
}

/// A tree of files. Paths are relative to its root, which is the empty string, unless absolute.
pub trait FileTree {
    /// `None` if there is no such file.
    fn read(&self, path: &str) -> Option<Arc<[u8]>>;

    /// What `path` is, behind any symbolic links.
    fn kind(&self, path: &str) -> Option<PathKind>;

    /// Less what git ignores, and empty if there is no such folder.
    fn list(&self, folder: &str) -> Vec<DirEntry>;

    /// As [`Self::list`], with what git ignores.
    fn list_all(&self, folder: &str) -> Vec<DirEntry> {
        self.list(folder)
    }

    /// [`scan`] of a Rust source. Override it to remember the answer.
    fn named_by(&self, path: &str) -> Arc<[NamedPath]> {
        self.read(path)
            .map_or_else(Arc::default, |source| scan(&source).into())
    }
}

/// A folder on disk, with nothing ignored.
pub struct DiskTree(pub PathBuf);

impl FileTree for DiskTree {
    fn read(&self, path: &str) -> Option<Arc<[u8]>> {
        std::fs::read(self.0.join(path)).ok().map(Arc::from)
    }

    fn kind(&self, path: &str) -> Option<PathKind> {
        Some(kind_of(self.0.join(path).metadata().ok()?.file_type()))
    }

    fn list(&self, folder: &str) -> Vec<DirEntry> {
        let entries = self.0.join(folder).read_dir().into_iter().flatten();
        entries
            .filter_map(|entry| {
                let entry = entry.ok()?;
                Some(DirEntry {
                    name: entry.file_name().into_string().ok()?,
                    kind: kind_of(entry.file_type().ok()?),
                })
            })
            .collect()
    }
}

fn kind_of(file_type: std::fs::FileType) -> PathKind {
    if file_type.is_dir() {
        PathKind::Folder
    } else if file_type.is_symlink() {
        PathKind::Symlink
    } else {
        PathKind::File
    }
}
