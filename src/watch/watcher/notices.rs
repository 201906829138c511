//! What each of the kernel's notices means for the next build.

use super::Watcher;
use crate::watch::footprint::Role;
use crate::watch::inotify::{ARRIVES, Notice};
use crate::watch::names::{is_editors_own, is_planned_from, is_target_file};
use graph_plan::Changes;
use graph_plan::layout::{OUT, TARGETS, beneath, on_disk, split};
use rustix::fs::inotify::ReadFlags;
use std::io;

const CONTENTS: ReadFlags = ReadFlags::MODIFY
    .union(ReadFlags::CLOSE_WRITE)
    .union(ReadFlags::ATTRIB);
const FINISHES: ReadFlags = ReadFlags::CLOSE_WRITE.union(ReadFlags::MOVED_TO);

impl Watcher {
    /// Returns whether any of them matters.
    pub(super) fn take_notices(&mut self) -> io::Result<bool> {
        let mut matters = false;
        let earlier = std::mem::take(&mut self.happened.notices);
        for notice in earlier.into_iter().chain(self.footprint.notices()?) {
            matters |= match notice {
                Notice::Path(path, what) => self.take(path, what),
                Notice::Lost => self.take_loss("more than the kernel could list".to_owned()),
            };
        }
        Ok(matters
            | self
                .outputs
                .deleted()?
                .is_some_and(|path| self.take_loss(path)))
    }

    /// More is likely to follow.
    fn take_loss(&mut self, cause: String) -> bool {
        self.unfinished.insert(cause.clone());
        self.upset(cause);
        true
    }

    fn take(&mut self, path: String, what: ReadFlags) -> bool {
        let ((folder, name), role) = (split(&path), self.footprint.role(&path));
        let is_entry = !what.intersects(CONTENTS);
        // A folder among the inputs has a mode too.
        if what == ReadFlags::ATTRIB | ReadFlags::ISDIR && role == Some(Role::Listed) {
            self.upset(path);
            return true;
        }
        if path == OUT || !is_entry && role >= Some(Role::Folder) {
            return false;
        }
        let is_listed = self.footprint.role(folder) == Some(Role::Listed);
        if is_entry && is_listed || role.is_some() {
            self.include(if is_entry { folder } else { &path });
        }
        if is_editors_own(name) {
            self.include(&path);
            return false;
        }
        // `{{git.describe}}` may follow it.
        if is_entry && is_listed && path.contains("refs/tags/") && !name.ends_with(".lock") {
            self.upset(path);
            return true;
        }
        let is_target_folder = what.contains(ReadFlags::ISDIR) && beneath(TARGETS, &path).is_some();
        let changes_plan =
            is_target_file(&path) || is_target_folder || is_listed && name == ".gitignore";
        // Git writes its index at a glance, and it only decides which ignored files count.
        let is_index = name == "index" && role == Some(Role::Consulted) && path.contains(".git/");
        if is_index || role.is_none() && !changes_plan {
            let arrives = what.intersects(ARRIVES) && (is_listed || is_index);
            self.has_arrivals |= arrives;
            if arrives {
                self.include(&path);
            }
            return arrives;
        }
        if what.intersects(FINISHES) {
            self.unfinished.remove(&path);
        } else if !what.contains(ReadFlags::ATTRIB) {
            self.unfinished.insert(path.clone());
        }
        // A file that planning reads may bring in targets whose target states nobody has watched over.
        if role == Some(Role::Source) && !changes_plan && !is_planned_from(name) {
            self.include(&path);
            self.causes.insert(path);
        } else {
            self.upset(path);
        }
        true
    }

    pub(super) fn include(&mut self, path: &str) {
        if let Changes::Only(paths) = &mut self.changes {
            paths.insert(on_disk(path).to_owned());
        }
    }

    /// Calls for a build that takes nothing on trust.
    pub(super) fn upset(&mut self, cause: String) {
        self.changes = Changes::Anything;
        if !is_editors_own(split(&cause).1) {
            self.causes.insert(on_disk(&cause).to_owned());
        }
    }
}
