//! When it is time for a build, and what that build has to look at.

mod delays;
mod meanwhile;
mod notices;

use super::footprint::{Additions, Footprint, Role};
use super::outputs::WatchedOutputs;
use super::running::Running;
use delays::{AFTER_A_SAVE, AFTER_TURMOIL, LONGEST_DELAY};
use graph_build::{Cancel, Outcome};
use graph_cache::Digest;
use graph_plan::layout::{on_disk, split};
use graph_plan::{Changes, Planner, Selection};
use meanwhile::{Happened, Meanwhile, NewPlanner};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{fs, io, mem, panic, thread};

const MOST_IN_A_SAVE: usize = 4;

pub(super) struct Watcher {
    planner: Planner,
    selection: Selection,
    footprint: Footprint,
    outputs: WatchedOutputs,
    /// All since the last build that got to its end, for only that left every target state current.
    changes: Changes,
    /// What calls for a build.
    causes: BTreeSet<String>,
    /// Files that are being written, or that are gone and may be about to return.
    unfinished: FxHashSet<String>,
    /// New entries, which call for a build if a wildcard takes them.
    has_arrivals: bool,
    /// The files that changed while a task ran, as it left them.
    left_by_task: FxHashMap<String, Option<Digest>>,
    happened: Happened,
}

impl Watcher {
    pub(super) fn new(planner: Planner, selection: Selection) -> io::Result<Self> {
        let mut watcher = Self {
            planner,
            selection,
            footprint: Footprint::new()?,
            outputs: WatchedOutputs::new()?,
            changes: Changes::Anything,
            causes: BTreeSet::new(),
            unfinished: FxHashSet::default(),
            has_arrivals: false,
            left_by_task: FxHashMap::default(),
            happened: Happened::default(),
        };
        watcher.learn()?;
        Ok(watcher)
    }

    pub(super) fn sources(&self) -> usize {
        let files = self.footprint.files();
        files.filter(|&(_, role)| role == Role::Source).count()
    }

    /// Also returns whether an edit has cut the build short.
    pub(super) fn build<T>(
        &mut self,
        running: &Running,
        new_planner: NewPlanner<'_>,
        build: impl FnOnce(&mut Planner, &Changes, &Cancel) -> T,
    ) -> io::Result<(T, bool)> {
        self.footprint.unheard.begin_build();
        running.clear();
        let meanwhile = Meanwhile {
            footprint: &mut self.footprint,
            selection: &self.selection,
            left_by_task: &self.left_by_task,
            running,
            new_planner,
        };
        let (ended, cancel) = (Cancel::new(), Cancel::new());
        let (built, happened) = thread::scope(|scope| {
            let watch = || meanwhile.watch(&ended, &cancel);
            let watching = thread::Builder::new().spawn_scoped(scope, watch)?;
            let build = || build(&mut self.planner, &self.changes, &cancel);
            let built = panic::catch_unwind(panic::AssertUnwindSafe(build));
            ended.cancel();
            let both = built.and_then(|built| Ok((built, watching.join()?)));
            io::Result::Ok(both.unwrap_or_else(|it| panic::resume_unwind(it)))
        })?;
        self.happened = happened?;
        Ok((built, !self.happened.causes.is_empty()))
    }

    /// Watches what the build has read and made.
    pub(super) fn settle(
        &mut self,
        outcome: Option<&Outcome>,
        is_complete: bool,
    ) -> io::Result<()> {
        self.outputs.follow(outcome)?;
        if matches!(self.changes, Changes::Anything) {
            self.footprint.forget();
        }
        let unwatched = self.learn()?.folders;
        if is_complete {
            self.changes = Changes::Only(FxHashSet::default());
        }
        for found in mem::take(&mut self.happened.found) {
            self.take_up(found);
        }
        if unwatched.is_empty() {
            return Ok(());
        }
        let began = self.footprint.unheard.build_began;
        let has_changed = |path: &str| {
            let file = fs::symlink_metadata(on_disk(path));
            file.map(|file| (file.ctime(), file.ctime_nsec()) >= (began.tv_sec, began.tv_nsec))
        };
        let missed = self.footprint.files().filter(|&(path, role)| {
            let is_gone = |_| role == Role::Source && has_changed(split(path).0).unwrap_or(false);
            unwatched.contains(split(path).0) && has_changed(path).unwrap_or_else(is_gone)
        });
        let missed: Vec<String> = missed.map(|(path, _)| path.to_owned()).collect();
        missed.into_iter().for_each(|path| self.upset(path));
        self.look_again_in(unwatched);
        Ok(())
    }

    /// Returns when it is time for a build, with the paths that call for it.
    pub(super) fn wait(&mut self, task_has_run: bool) -> io::Result<Vec<String>> {
        if task_has_run {
            // All that it wrote must be known before the comparison below.
            self.footprint.unheard.due = Instant::now();
        }
        self.take_notices()?;
        // A task that writes the same again, as a formatter does, must not start itself for ever.
        let before = mem::take(&mut self.left_by_task);
        if task_has_run {
            self.causes.retain(|path| {
                let content = fs::read(path).ok().map(Digest::of);
                self.left_by_task.insert(path.clone(), content);
                before.get(path) != Some(&content)
            });
        }
        self.causes.append(&mut self.happened.causes);
        loop {
            if self.causes.is_empty() && !self.has_arrivals {
                self.left_by_task.clear();
                self.unfinished.clear();
                let due = self.footprint.unheard.due;
                self.is_stirred_within(due.saturating_duration_since(Instant::now()))?;
                self.take_notices()?;
                continue;
            }
            self.let_it_finish()?;
            if mem::take(&mut self.has_arrivals) && self.causes.is_empty() {
                self.examine_arrivals()?;
            }
            if !self.causes.is_empty() {
                self.unfinished.clear();
                return Ok(mem::take(&mut self.causes).into_iter().collect());
            }
        }
    }

    fn let_it_finish(&mut self) -> io::Result<()> {
        let (first, mut last) = (Instant::now(), Instant::now());
        while first.elapsed() < LONGEST_DELAY {
            let is_a_save = self.unfinished.is_empty() && self.causes.len() <= MOST_IN_A_SAVE;
            let quiet = if is_a_save {
                AFTER_A_SAVE
            } else {
                AFTER_TURMOIL
            };
            let Some(left) = quiet.checked_sub(last.elapsed()) else {
                break;
            };
            if self.is_stirred_within(left)? && self.take_notices()? {
                last = Instant::now();
            }
        }
        Ok(())
    }

    /// Only the planner knows whether a new file is a source, or of no concern.
    fn examine_arrivals(&mut self) -> io::Result<()> {
        self.learn().map(|found| self.take_up(found))
    }

    fn take_up(&mut self, found: Additions) {
        found.sources.into_iter().for_each(|path| self.upset(path));
        if found.mistake {
            self.upset(".".to_owned());
        }
        self.look_again_in(found.folders);
    }

    /// Something may have arrived in these between their listing and their watch.
    fn look_again_in(&mut self, folders: FxHashSet<String>) {
        for folder in folders {
            self.has_arrivals |= self.footprint.role(&folder) == Some(Role::Listed);
            self.include(&folder);
        }
    }

    fn learn(&mut self) -> io::Result<Additions> {
        self.footprint
            .learn(&mut self.planner, &self.selection, &self.changes)
    }

    fn is_stirred_within(&self, time: Duration) -> io::Result<bool> {
        let queues = [&self.footprint.inotify, &self.outputs.0];
        let mut queues = queues.map(|queue| PollFd::new(queue, PollFlags::IN));
        let time = Timespec::try_from(time).ok();
        Ok(rustix::io::retry_on_intr(|| poll(&mut queues, time.as_ref()))? > 0)
    }
}
