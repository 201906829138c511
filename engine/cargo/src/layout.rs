//! What lies where in a lasting folder.

use graph_process::remove_tree;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Tells a step where the folder is. Without it, as in a task, a step is plain Cargo.
pub(crate) const FOLDER_VARIABLE: &str = "GRAPH_CARGO_FOLDER";

/// A lasting folder's absolute path.
#[derive(Clone, Debug)]
pub(crate) struct Layout(pub(crate) PathBuf);

impl Layout {
    pub(crate) fn target(&self) -> PathBuf {
        self.0.join("target")
    }

    /// The traces that the record does not hold yet.
    pub(crate) fn traces(&self) -> PathBuf {
        self.0.join("traces")
    }

    pub(crate) fn record(&self) -> PathBuf {
        self.0.join("record")
    }

    pub(crate) fn wrapper(&self) -> PathBuf {
        self.0.join("rustc-wrapper")
    }

    /// A link to `graph`, so that the wrappers outlast a move of it.
    pub(crate) fn graph(&self) -> PathBuf {
        self.0.join("graph")
    }

    pub(crate) fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// The record goes first, so that it never vouches for what is left.
    pub(crate) fn clear(&self) -> io::Result<()> {
        let parts = [self.record(), self.traces(), self.target()];
        parts.iter().try_for_each(|part| remove_tree(part))
    }

    /// An empty file for each action that has used the folder.
    pub(crate) fn users(&self) -> PathBuf {
        self.0.join("users")
    }
}

/// The names in a folder. Nothing if it cannot be listed.
pub(crate) fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// The same, as paths.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

pub(crate) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
