//! The digests that an action need not compute again.

use crate::access::{FileInfo, Identity};
use graph_cache::Digest;
use rustc_hash::FxHashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The digests of files that calls have made. Those are too young for their stamps to vouch for
/// them, but the tracer sees every write.
#[derive(Default)]
pub(crate) struct KnownFiles {
    by_inode: FxHashMap<(u64, u64), (Identity, Digest)>,
    /// What the last action left in Cargo's target folder, by its paths in there.
    previous: FxHashMap<String, (Identity, Digest)>,
    previous_folder: PathBuf,
    /// The same, for the next action.
    made: Vec<(String, (Identity, Digest))>,
}

impl KnownFiles {
    /// `index` is what [`Self::index`] gave for the files that are now in `folder`.
    pub(crate) fn take_over(&mut self, folder: PathBuf, index: &[u8]) {
        let files: Vec<_> = postcard::from_bytes(index).unwrap_or_default();
        (self.previous, self.previous_folder) = (files.into_iter().collect(), folder);
    }

    pub(crate) fn index(&self) -> Vec<u8> {
        let is_current = |(_, file): &&(String, (Identity, Digest))| {
            self.by_inode.get(&file.0.inode) == Some(file)
        };
        graph_cache::encode(&Vec::from_iter(self.made.iter().filter(is_current)))
    }

    /// `in_cargo` is its path in Cargo's target folder, if it lies there.
    pub(crate) fn add(&mut self, identity: Identity, digest: Digest, in_cargo: Option<&str>) {
        self.by_inode.insert(identity.inode, (identity, digest));
        self.made
            .extend(in_cargo.map(|path| (path.to_owned(), (identity, digest))));
    }

    /// The file is about to be written.
    pub(crate) fn forget(&mut self, path: &str) {
        if !self.by_inode.is_empty() {
            self.by_inode.remove(&FileInfo::of(path).identity.inode);
        }
    }

    pub(crate) fn get(&self, identity: Identity) -> Option<Digest> {
        self.by_inode
            .get(&identity.inode)
            .filter(|it| it.0 == identity)
            .map(|it| it.1)
    }

    /// The last action's file for this path, if it still has this content, and no other name
    /// that may be an output's.
    pub(crate) fn left_over(&self, path: &str, digest: &Digest) -> Option<PathBuf> {
        let (identity, _) = self.previous.get(path).filter(|it| it.1 == *digest)?;
        let old = self.previous_folder.join(path);
        let is_same = FileInfo::of(old.to_str()?).identity == *identity;
        (is_same && old.symlink_metadata().ok()?.nlink() == 1).then_some(old)
    }
}
