//! Digests of folders that are too large to put in a key file by file.

use crate::finder::file_name;
use graph_cache::{Digest, Hasher};
use std::collections::{HashSet, VecDeque};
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

/// A folder's files as `ls -l` shows them. A package manager gives a file the package's own time,
/// so this is the same wherever the same packages are installed.
pub(crate) fn digest_of_listing(folder: &Path) -> Digest {
    let mut hasher = Hasher::default();
    for path in entries(folder) {
        let file = fs::symlink_metadata(&path).ok();
        let size_and_time = file
            .as_ref()
            .filter(|it| it.is_file())
            .map(|it| (it.len(), it.mtime()));
        let link = file
            .filter(|it| it.is_symlink())
            .and_then(|_| fs::read_link(&path).ok());
        hasher.field(file_name(&path));
        hasher.field(link.unwrap_or_default().as_os_str().as_encoded_bytes());
        hasher.digest(&Digest::of_value(&size_and_time));
    }
    hasher.finish()
}

/// Everything under some folders, shallowest first.
pub(crate) struct FolderTree {
    /// The names in the digest start here.
    base: PathBuf,
    /// The folders that were listed, present or absent.
    folders: Vec<PathBuf>,
    /// Files, and the folders that lie too deep to be listed.
    leaves: Vec<PathBuf>,
}

impl FolderTree {
    /// Lists each folder to the depth given with it, through symlinks. Depth 0 is for a file.
    pub(crate) fn of(base: &Path, roots: impl IntoIterator<Item = (PathBuf, usize)>) -> Self {
        let mut queue: VecDeque<_> = roots.into_iter().collect();
        let (mut folders, mut leaves, mut listed) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some((path, depth)) = queue.pop_front() {
            match fs::metadata(&path) {
                Err(_) if depth > 0 && !path.is_symlink() => folders.push(path),
                Ok(it) if depth > 0 && it.is_dir() && listed.insert((it.dev(), it.ino())) => {
                    queue.extend(entries(&path).into_iter().map(|it| (it, depth - 1)));
                    folders.push(path);
                }
                _ => leaves.push(path),
            }
        }
        let base = base.to_owned();
        Self {
            base,
            folders,
            leaves,
        }
    }

    pub(crate) fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for path in &self.leaves {
            let name = path.strip_prefix(&self.base).unwrap_or(path);
            hasher.field(name.as_os_str().as_encoded_bytes());
            match fs::metadata(path) {
                Ok(file) if file.is_file() && file.len() > MOST_HASHED_BYTES => {
                    hasher.digest(&Digest::of_value(&(file.len(), file.mtime())));
                }
                Ok(file) if file.is_file() => {
                    let content = File::open(path).and_then(|file| graph_cache::hash_file(&file));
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
