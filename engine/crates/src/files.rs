//! All that this crate asks of a file system.

use crate::{Named, scan};
use std::path::PathBuf;
use std::sync::Arc;

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// Only in a listing.
    Symlink,
}

/// One name in a folder.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
}

/// A tree of files. Paths are relative to its root, which is the empty string, unless absolute.
pub trait Files {
    /// `None` if there is no such file.
    fn read(&self, path: &str) -> Option<Arc<[u8]>>;

    /// What `path` is, behind any symbolic links.
    fn kind(&self, path: &str) -> Option<Kind>;

    /// Less what git ignores, and empty if there is no such folder.
    fn list(&self, folder: &str) -> Vec<Entry>;

    /// [`scan`] of a Rust source. Override it to remember the answer.
    fn named_by(&self, path: &str) -> Arc<[Named]> {
        self.read(path)
            .map_or_else(Arc::default, |source| scan(&source).into())
    }
}

/// A folder on disk, with nothing ignored.
pub struct Disk(pub PathBuf);

impl Files for Disk {
    fn read(&self, path: &str) -> Option<Arc<[u8]>> {
        std::fs::read(self.0.join(path)).ok().map(Arc::from)
    }

    fn kind(&self, path: &str) -> Option<Kind> {
        Some(kind_of(self.0.join(path).metadata().ok()?.file_type()))
    }

    fn list(&self, folder: &str) -> Vec<Entry> {
        let entries = self.0.join(folder).read_dir().into_iter().flatten();
        entries
            .filter_map(|entry| {
                let entry = entry.ok()?;
                Some(Entry {
                    name: entry.file_name().into_string().ok()?,
                    kind: kind_of(entry.file_type().ok()?),
                })
            })
            .collect()
    }
}

fn kind_of(file_type: std::fs::FileType) -> Kind {
    if file_type.is_dir() {
        Kind::Folder
    } else if file_type.is_symlink() {
        Kind::Symlink
    } else {
        Kind::File
    }
}
