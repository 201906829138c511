//! The sources that Cargo has unpacked in its home.
//!
//! `Cargo.lock` pins them, and a result is found before they are downloaded. So a file that is as
//! Cargo left it has the same state as one that is not there yet. Only an edited one is read.

use super::{FileInfo, HostView, within};
use graph_action::layout::{join, split};
use graph_cache::walk::Found;
use std::ffi::CStr;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// Cargo writes it last.
const DONE: &str = ".cargo-ok";

impl HostView<'_> {
    pub(crate) fn in_downloads<'p>(&self, path: &'p str) -> Option<&'p str> {
        (self.toolchain.downloads.iter()).find_map(|folder| within(folder, path))
    }

    pub(crate) fn is_as_downloaded(&self, path: &str, info: &FileInfo) -> bool {
        let Some(rest) = self.in_downloads(path) else {
            return false;
        };
        let inner = match rest.splitn(3, '/').enumerate().last() {
            Some((2, inner)) => inner.len() + 1,
            Some((1, _)) => 0,
            _ => return true,
        };
        let package = &path[..path.len() - inner];
        let done = self.file(&join(package, DONE));
        match info.found {
            _ if done.info.found == Found::Absent => true,
            // Removing a file changes its folder's time.
            Found::Absent => self.is_as_downloaded(split(path).0, &self.file(split(path).0).info),
            // In a home that was copied or restored, times say nothing of edits.
            _ if done.info.changed != done.info.identity.modified => false,
            _ if *done.is_in_a_copy.get_or_init(|| is_a_copy(package)) => false,
            _ => info.changed <= done.info.changed,
        }
    }
}

/// Whether a package's files have been made again since Cargo unpacked it, as by `cp -r`.
fn is_a_copy(package: &str) -> bool {
    match fs::read(join(package, ".git/index")) {
        Ok(index) => !holds_first_inode(package, &index).unwrap_or(false),
        // Cargo gives it the time that it has in its archive.
        Err(_) => {
            let manifest = FileInfo::of(&join(package, "Cargo.toml"));
            manifest.changed == manifest.identity.modified
        }
    }
}

/// Whether the first file in git's index still has the inode that the index gives.
fn holds_first_inode(checkout: &str, index: &[u8]) -> Option<bool> {
    const INODE: usize = 32;
    const NAME: usize = 74;
    let inode = u32::from_be_bytes(*index.get(INODE..)?.first_chunk()?);
    let name = CStr::from_bytes_until_nul(index.get(NAME..)?).ok()?;
    let file = fs::symlink_metadata(join(checkout, name.to_str().ok()?)).ok()?;
    Some(file.ino() as u32 == inode)
}
