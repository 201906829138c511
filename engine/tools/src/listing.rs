//! Digests of folders that are too large to put in a key file by file.

use crate::finder::file_name;
use graph_cache::{Digest, Hasher};
use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A larger file is known by its size and modification time.
const MOST_HASHED_BYTES: u64 = 32 << 20;

/// What a folder holds, sorted. Nothing if it cannot be listed.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listing.map(|entry| entry.path()).collect();
    // Python adds these as it runs.
    paths.retain(|path| file_name(path) != "__pycache__");
    paths.sort();
    paths
}

pub(crate) fn digest_of_names(folder: &Path) -> Digest {
    let mut hasher = Hasher::default();
    for path in entries(folder) {
        hasher.field(file_name(&path));
    }
    hasher.finish()
}

/// Everything under some folders, shallowest first.
pub(crate) struct Tree {
    /// The folders that were listed, present or absent.
    folders: Vec<PathBuf>,
    /// Files, symlinks and the folders that lie too deep to be listed.
    leaves: Vec<PathBuf>,
}

impl Tree {
    /// Lists each folder to the depth given with it.
    pub(crate) fn of(roots: impl IntoIterator<Item = (PathBuf, usize)>) -> Self {
        let mut queue: VecDeque<_> = roots.into_iter().collect();
        let (mut folders, mut leaves) = (Vec::new(), Vec::new());
        while let Some((folder, depth)) = queue.pop_front() {
            for path in entries(&folder) {
                if depth > 1 && !path.is_symlink() && path.is_dir() {
                    queue.push_back((path, depth - 1));
                } else {
                    leaves.push(path);
                }
            }
            folders.push(folder);
        }
        Self { folders, leaves }
    }

    pub(crate) fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for path in &self.leaves {
            hasher.field(file_name(path));
            match fs::metadata(path) {
                Ok(file) if file.is_file() && file.len() > MOST_HASHED_BYTES => {
                    hasher.digest(&Digest::of_value(&(file.len(), file.mtime())));
                }
                Ok(file) if file.is_file() => {
                    let content = File::open(path).and_then(Digest::of_reader);
                    hasher.digest(&content.unwrap_or_default());
                }
                _ => {}
            }
        }
        hasher.finish()
    }

    /// Every path whose change may alter the digest.
    pub(crate) fn watched(self) -> impl Iterator<Item = PathBuf> {
        self.folders.into_iter().chain(self.leaves)
    }
}
