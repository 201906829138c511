//! Where git's repositories are.

use graph_cache::{FileKind, Observation, Root};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Repositories {
    root: Root,
    /// The answers of [`Self::absent_in`].
    folders: Mutex<FxHashMap<PathBuf, Option<Observation<'static>>>>,
}

impl Repositories {
    pub(crate) fn new(root: &Root) -> Self {
        Self {
            root: root.clone(),
            folders: Mutex::default(),
        }
    }

    /// A real folder's `.git`, if it has none.
    pub(crate) fn absent_in(&self, folder: &Path) -> Option<Observation<'static>> {
        let look = || {
            let git = observe(&self.root, &folder.join(".git"));
            (git.stamp.kind() == FileKind::Absent).then_some(git)
        };
        let mut folders = self.folders.lock();
        folders.entry(folder.into()).or_insert_with(look).clone()
    }

    /// Each `.git` that was looked for in vain.
    pub fn absent(&self) -> Vec<Observation<'static>> {
        self.folders.lock().values().flatten().cloned().collect()
    }

    /// The top of the working tree that a real folder lies in.
    pub(crate) fn top_of<'p>(&self, folder: &'p Path) -> Option<&'p Path> {
        folder.ancestors().find(|it| self.absent_in(it).is_none())
    }
}

/// What lies beneath the root is named from there, so that a moved checkout looks at its own.
pub(crate) fn observe(root: &Root, path: &Path) -> Observation<'static> {
    let name = path.strip_prefix(root.path()).unwrap_or(path);
    Observation::of(root, name.to_string_lossy())
}

pub(crate) fn git_folder(top: &Path) -> PathBuf {
    follow(top, ".git", "gitdir:").unwrap_or_else(|| top.join(".git"))
}

/// The folder that one of git's pointer files names.
pub(crate) fn follow(folder: &Path, file: &str, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(folder.join(file)).ok()?;
    Some(folder.join(text.strip_prefix(prefix)?.trim()))
}
