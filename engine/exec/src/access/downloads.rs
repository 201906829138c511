//! The sources that Cargo has unpacked in its home.
//!
//! `Cargo.lock` pins them, and a result is found before they are downloaded. So a file that is as
//! Cargo left it has the same state as one that is not there yet. Only an edited one is read.

use super::{FileInfo, HostView, within};
use graph_action::layout::{join, split};
use graph_cache::walk::Found;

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
        let done = self.file(&join(&path[..path.len() - inner], DONE));
        match info.found {
            _ if done.info.found == Found::Absent => true,
            // Removing a file changes its folder's time.
            Found::Absent => self.is_as_downloaded(split(path).0, &self.file(split(path).0).info),
            // In a home that was copied or restored, times say nothing of edits.
            _ if done.info.changed != done.info.identity.modified => false,
            _ => info.changed <= done.info.changed,
        }
    }
}
