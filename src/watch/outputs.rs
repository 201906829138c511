//! Noticing that an output was deleted. These folders have a queue of their own, which is emptied
//! after each build, so that a build's own writes can neither wake the next nor crowd out a save.

use super::inotify::{Inotify, Notice};
use graph_build::Outcome;
use graph_plan::layout::{OUT, join, out_folder};
use rustix::fs::inotify::WatchFlags;
use std::collections::VecDeque;
use std::{fs, io};

/// The kernel's watches are shared with the user's editor.
const MOST_FOLDERS: usize = 2000;

pub(super) struct WatchedOutputs(pub Inotify);

impl WatchedOutputs {
    pub(super) fn new() -> io::Result<Self> {
        Inotify::new(WatchFlags::DELETE | WatchFlags::MOVED_FROM).map(Self)
    }

    /// Watches the outputs that were asked for, from now on.
    pub(super) fn follow(&mut self, outcome: Option<&Outcome>) -> io::Result<()> {
        self.0.notices()?;
        let targets = outcome.into_iter().flat_map(|it| it.targets.iter().rev());
        let wanted = targets.filter(|it| it.wanted && it.has_outputs && it.status.is_ok());
        let mut folders: VecDeque<String> = wanted
            .take(MOST_FOLDERS)
            .map(|it| out_folder(&it.label))
            .collect();
        self.0.watch(OUT)?;
        for _ in 0..MOST_FOLDERS {
            let Some(folder) = folders.pop_front() else {
                break;
            };
            self.0.watch(&folder)?;
            if folders.len() < MOST_FOLDERS {
                let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
                let inner = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
                folders.extend(inner.map(|it| join(&folder, &it.file_name().to_string_lossy())));
            }
        }
        Ok(())
    }

    pub(super) fn deleted(&mut self) -> io::Result<Option<String>> {
        Ok(self
            .0
            .notices()?
            .into_iter()
            .next()
            .map(|notice| match notice {
                Notice::Path(path, _) => path,
                Notice::Lost => OUT.to_owned(),
            }))
    }
}
