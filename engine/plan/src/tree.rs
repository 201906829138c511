//! The files that a plan is made from: the working tree, or a commit.

use graph_cache::{FileKind, Observation, Root};
use std::io;

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TreeEntry {
    pub name: String,
    pub kind: EntryKind,
}

/// Without following a symlink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryKind {
    File,
    Folder,
    Symlink,
    /// Its real name is not UTF-8.
    Unnameable,
}

/// Paths are relative to the root, which is the empty path, or absolute.
pub trait Tree: Send + Sync {
    /// `None` if there is no such file. Follows symlinks.
    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>>;

    /// Sorted by name, and empty if there is no such folder.
    fn entries(&self, folder: &str) -> io::Result<Vec<TreeEntry>>;

    /// Follows symlinks.
    fn kind(&self, path: &str) -> FileKind;

    /// Where these files are, if they are on disk, so that their stamps speak for them.
    fn root(&self) -> Option<&Root> {
        None
    }

    /// The commit that these files are of, unless they are the working tree.
    fn commit(&self) -> Option<&str> {
        None
    }

    /// Drops the entries that git ignores, and returns the files that decided it.
    fn drop_ignored(
        &self,
        _folder: &str,
        _entries: &mut Vec<TreeEntry>,
    ) -> io::Result<Vec<Observation<'static>>> {
        Ok(Vec::new())
    }

    /// Forgets whatever it has read.
    fn forget(&self) {}
}
