//! Finds the changes that inotify does not tell of, by looking at the files now and then.
//!
//! The kernel tells only the folder through which a file was written. So it is silent about a write
//! through a hard link elsewhere, through a memory map, or by another machine.

use graph_cache::clock;
use graph_plan::layout::on_disk;
use rustc_hash::FxHashMap;
use rustix::time::Timespec;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Looking takes at most one part in this many of the time.
const PAUSE_PER_LOOK: u32 = 100;

/// A file's mtime and size. Its ctime also changes when an action only makes a link to it.
type Written = Option<(Timespec, u64)>;

pub(super) struct Unheard {
    /// When it is time for the next look.
    pub due: Instant,
    /// The build finds by itself what was written before this.
    pub build_began: Timespec,
    /// Each path as it was last seen or heard of since then.
    known: FxHashMap<String, Written>,
}

impl Unheard {
    pub(super) fn new() -> Self {
        Self {
            due: Instant::now(),
            build_began: clock::now(),
            known: FxHashMap::default(),
        }
    }

    /// Waits until the writes that the build will find can be told from later ones by their times.
    pub(super) fn begin_build(&mut self) {
        let (now, times) = (
            clock::now(),
            self.known.drain().filter_map(|it| Some(it.1?.0)),
        );
        clock::wait_past(
            times
                .filter(|it| *it <= now)
                .fold(self.build_began, Ord::max),
        );
        self.build_began = clock::last_tick();
        self.due = Instant::now() + SHORTEST_PAUSE;
    }

    /// The kernel has told of this path, so no look must tell of the same change again.
    pub(super) fn heard(&mut self, path: &str) {
        self.known.insert(path.to_owned(), written(path));
    }

    /// Those of the paths that have changed. None has, until a look is due.
    pub(super) fn among<'a>(&mut self, paths: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let began = Instant::now();
        if began < self.due {
            return Vec::new();
        }
        let changed = paths.filter(|path| self.has_changed(path)).collect();
        self.due = Instant::now() + SHORTEST_PAUSE.max(PAUSE_PER_LOOK * began.elapsed());
        changed
    }

    fn has_changed(&mut self, path: &str) -> bool {
        let now = written(path);
        if let Some(before) = self.known.get_mut(path) {
            return std::mem::replace(before, now) != now;
        }
        self.known.insert(path.to_owned(), now);
        // A file that is dated in the future must not call for a build after every build.
        now.is_some_and(|(time, _)| (self.build_began..=clock::now()).contains(&time))
    }
}

fn written(path: &str) -> Written {
    let file = fs::symlink_metadata(on_disk(path)).ok()?;
    let (tv_sec, tv_nsec) = (file.mtime(), file.mtime_nsec());
    Some((Timespec { tv_sec, tv_nsec }, file.len()))
}
