//! What git tracks. Each folder is asked of its own repository, which may be a submodule or a clone.

use crate::git;
use crate::layout::{join, split};
use graph_cache::{Observation, Root};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fs, io};

pub struct Tracked {
    root: Root,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By the tops of their working trees.
    indexes: FxHashMap<PathBuf, Arc<Index>>,
    /// Each with its path from the top.
    folders: FxHashMap<String, (Arc<Index>, String)>,
}

struct Index {
    observation: Observation<'static>,
    /// Sorted.
    files: Vec<String>,
}

impl Tracked {
    pub fn new(root: &Root) -> Self {
        Self {
            root: root.clone(),
            known: Mutex::default(),
        }
    }

    /// Whether git tracks this path or a file beneath it. Adds the index that says so to `seen`.
    pub fn holds(&self, path: &str, seen: &mut Vec<Observation<'static>>) -> io::Result<bool> {
        let (folder, name) = split(path);
        let Known { indexes, folders } = &mut *self.known.lock();
        if !folders.contains_key(folder) {
            let named = self.root.join(folder);
            let real = named.canonicalize().unwrap_or(named);
            let top = top_of(&real).unwrap_or(self.root.path());
            if !indexes.contains_key(top) {
                indexes.insert(top.into(), Index::read(&self.root, top)?.into());
            }
            let from_top = real.strip_prefix(top).unwrap_or(&real).to_string_lossy();
            folders.insert(folder.into(), (indexes[top].clone(), from_top.into()));
        }
        let (index, from_top) = &folders[folder];
        if !seen.iter().any(|it| it.path == index.observation.path) {
            seen.push(index.observation.clone());
        }
        Ok(index.holds(join(from_top, name)))
    }
}

impl Index {
    fn read(root: &Root, top: &Path) -> io::Result<Self> {
        let path = git_folder(top).join("index");
        let name = path.strip_prefix(root.path()).unwrap_or(&path);
        let observation = Observation::of(root, name.to_string_lossy());
        let files = match path.exists() {
            true => list(top).map_err(|why| {
                io::Error::other(format!("git does not say which files it tracks: {why}"))
            })?,
            false => Vec::new(),
        };
        Ok(Self { observation, files })
    }

    fn holds(&self, path: String) -> bool {
        let is_file = self.files.binary_search(&path).is_ok();
        let folder = path + "/";
        let next = self.files.partition_point(|it| *it < folder);
        is_file || (self.files.get(next)).is_some_and(|it| it.starts_with(&folder))
    }
}

fn list(top: &Path) -> Result<Vec<String>, String> {
    let mut git = Command::new("git");
    git.args(["ls-files", "-z"]).current_dir(top);
    for name in git::LOCATIONS {
        git.env_remove(name);
    }
    let listed = git::run(&mut git)?;
    let mut files = Vec::from_iter(listed.split_terminator('\0').map(str::to_owned));
    files.sort_unstable();
    Ok(files)
}

/// The top of the working tree that a real folder lies in.
pub(crate) fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| it.join(".git").exists())
}

pub(crate) fn git_folder(top: &Path) -> PathBuf {
    follow(top, ".git", "gitdir:").unwrap_or_else(|| top.join(".git"))
}

/// The folder that one of git's pointer files names.
pub(crate) fn follow(folder: &Path, file: &str, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(folder.join(file)).ok()?;
    Some(folder.join(text.strip_prefix(prefix)?.trim()))
}
