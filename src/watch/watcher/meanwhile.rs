//! Watches while a build runs, and cuts it short when an edit outdates a running action.

use super::delays::{AFTER_TURMOIL, LONGEST_DELAY};
use crate::watch::footprint::{Additions, Footprint, Role};
use crate::watch::inotify::{ARRIVES, Notice};
use crate::watch::names::{is_editors_own, is_planned_from};
use crate::watch::running::Running;
use graph_build::Cancel;
use graph_cache::Digest;
use graph_plan::layout::split;
use graph_plan::{Changes, Planner, Selection};
use graph_process::readable;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::inotify::ReadFlags;
use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::time::Instant;
use std::{fs, io, mem};

/// As many as the kernel's own queue holds by default.
const MOST_NOTICES: usize = 16 << 10;

pub(in crate::watch) type NewPlanner<'a> = &'a (dyn Fn() -> Option<Planner> + Sync);

/// What happened during a build, for the next to take up.
#[derive(Default)]
pub(super) struct Happened {
    pub notices: Vec<Notice>,
    pub found: Vec<Additions>,
    /// The edits for which the build was cut short.
    pub causes: BTreeSet<String>,
}

pub(super) struct Meanwhile<'a> {
    pub footprint: &'a mut Footprint,
    pub selection: &'a Selection,
    pub left_by_task: &'a FxHashMap<String, Option<Digest>>,
    pub running: &'a Running,
    /// The build has the usual one, and only a planner knows whether a new file is a source.
    pub new_planner: NewPlanner<'a>,
}

/// The edits of one build.
#[derive(Default)]
struct Edits {
    /// Those that have not been looked at.
    fresh: FxHashSet<String>,
    has_arrivals: bool,
    causes: BTreeSet<String>,
    outdated: FxHashSet<String>,
    changes_plan: bool,
}

impl Meanwhile<'_> {
    /// Returns when the build has `ended`, or after it has been told to.
    pub(super) fn watch(mut self, ended: &Cancel, build: &Cancel) -> io::Result<Happened> {
        let (mut happened, mut edits, mut first_edit) =
            (Happened::default(), Edits::default(), None);
        loop {
            let is_waiting = first_edit.is_some() || edits.has_arrivals || !edits.causes.is_empty();
            let until = is_waiting.then(|| Instant::now() + AFTER_TURMOIL);
            let until = until.or(Some(self.footprint.unheard.due));
            if readable([ended.as_fd(), self.footprint.inotify.as_fd()], until)?[0] {
                return Ok(happened);
            }
            let notices = self.footprint.notices()?;
            let is_stirred = notices
                .iter()
                .filter(|it| self.note(it, &mut edits))
                .count()
                > 0;
            happened.notices.extend(notices);
            // A task may run for days, and write to its log all the while.
            happened.notices.dedup();
            if happened.notices.len() > MOST_NOTICES {
                happened.notices = vec![Notice::Lost];
            }
            if is_stirred && first_edit.get_or_insert_with(Instant::now).elapsed() < LONGEST_DELAY {
                continue;
            }
            first_edit = None;
            self.examine(&mut edits, &mut happened)?;
            if (self.running).any(|label| edits.changes_plan || edits.outdated.contains(label)) {
                build.cancel();
                happened.causes = edits.causes;
                return Ok(happened);
            }
        }
    }

    /// Returns whether it may matter.
    fn note(&self, notice: &Notice, edits: &mut Edits) -> bool {
        let Notice::Path(path, what) = notice else {
            return false;
        };
        let ((folder, name), role) = (split(path), self.footprint.role(path));
        if is_editors_own(name) || *what == ReadFlags::ATTRIB || path.contains(".git/") {
            false
        } else if role == Some(Role::Source) || role.is_some() && is_planned_from(name) {
            edits.fresh.insert(path.clone());
            true
        } else {
            let arrives =
                what.intersects(ARRIVES) && self.footprint.role(folder) == Some(Role::Listed);
            edits.has_arrivals |= arrives;
            arrives
        }
    }

    fn examine(&mut self, edits: &mut Edits, happened: &mut Happened) -> io::Result<()> {
        // An action that writes the same again must not cut itself short for ever.
        let is_as_left = |path: &String| {
            (self.left_by_task.get(path))
                .is_some_and(|left| *left == fs::read(path).ok().map(Digest::of))
        };
        let edited = Vec::from_iter(edits.fresh.drain().filter(|path| !is_as_left(path)));
        edits.changes_plan |= edited
            .iter()
            .any(|it| self.footprint.role(it) != Some(Role::Source));
        self.outdate(&edited, edits);
        if mem::take(&mut edits.has_arrivals)
            && let Some(mut planner) = (self.new_planner)()
        {
            let found = (self.footprint).learn(&mut planner, self.selection, &Changes::Anything)?;
            self.outdate(&found.sources, edits);
            // A file may have arrived in a new folder before its watch began.
            edits.has_arrivals = !found.folders.is_empty();
            happened.found.push(found);
        }
        Ok(())
    }

    fn outdate(&self, paths: &[String], edits: &mut Edits) {
        if !paths.is_empty() {
            let sources = Vec::from_iter(paths.iter().map(String::as_str));
            edits.outdated.extend(self.footprint.users.of(&sources));
            edits.causes.extend(paths.iter().cloned());
        }
    }
}
