//! What git tracks. Each folder is asked of its own repository, which may be a submodule or a clone.

use crate::git;
use crate::repositories::{Repositories, git_folder, observe};
use graph_cache::{Observation, Root};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Tracked {
    root: Root,
    pub repositories: Repositories,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By the tops of their working trees.
    indexes: FxHashMap<PathBuf, Index>,
    /// The real path of each, and the tops that may track its files.
    folders: FxHashMap<PathBuf, (PathBuf, Vec<PathBuf>)>,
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
            repositories: Repositories::new(root),
            known: Mutex::default(),
        }
    }

    /// Whether git tracks this path or a file beneath it. Adds the indexes that say so to `seen`.
    pub fn holds(&self, path: &Path, seen: &mut Vec<Observation<'static>>) -> io::Result<bool> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(false);
        };
        let Known { indexes, folders } = &mut *self.known.lock();
        let (real, tops) = folders
            .entry(folder.into())
            .or_insert_with(|| self.locate(folder));
        for top in &*tops {
            if !indexes.contains_key(top) {
                indexes.insert(top.clone(), Index::read(&self.root, top)?);
            }
            let (index, path) = (&indexes[top], real.join(name));
            if !seen.iter().any(|it| it.path == index.observation.path) {
                seen.push(index.observation.clone());
            }
            if path
                .strip_prefix(top)
                .is_ok_and(|it| index.holds(it.to_string_lossy().into()))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn locate(&self, folder: &Path) -> (PathBuf, Vec<PathBuf>) {
        let (named, root) = (self.root.join(folder), self.root.path());
        let real = named.canonicalize().unwrap_or(named);
        // A submodule leaves its `.git` behind when its files move into the repository around it.
        let tops = [&real, root].map(|it| self.repositories.top_of(it));
        let tops = tops.into_iter().flatten();
        let mut tops = Vec::from_iter(tops.filter(|it| real.starts_with(it)).map(PathBuf::from));
        tops.dedup();
        (real, tops)
    }
}

impl Index {
    fn read(root: &Root, top: &Path) -> io::Result<Self> {
        let path = git_folder(top).join("index");
        let observation = observe(root, &path);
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
