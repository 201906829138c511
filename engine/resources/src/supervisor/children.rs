//! The processes that a supervisor starts on its boards.

use graph_process::{Sweeper, children_of};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};
use std::process::Command;

/// All of this subreaper's descendants but its helpers: the watchdog, and its links to hosts.
pub(super) struct Children {
    watchdog: Sweeper,
    helpers: Vec<Pid>,
}

impl Children {
    /// Every child that there is now is a helper.
    pub(super) fn new(watchdog: Sweeper) -> Self {
        let helpers = children_of(getpid());
        Self { watchdog, helpers }
    }

    /// Lets the watchdog find what this command starts.
    pub(super) fn cover(&self, command: &mut Command) {
        self.watchdog.cover(command);
    }

    /// Returns when none is left, but for those of another user.
    pub(super) fn kill(&self) {
        loop {
            let mut family = children_of(getpid());
            family.retain(|child| !self.helpers.contains(child));
            let (own, mut next) = (family.len(), 0);
            while let Some(&parent) = family.get(next) {
                family.extend(children_of(parent));
                next += 1;
            }
            // All at once, so that none has the time to react to another's death.
            let is_killed = |&pid: &Pid| kill_process(pid, Signal::KILL) != Err(Errno::PERM);
            let killed: Vec<bool> = family.iter().map(is_killed).collect();
            if !killed[..own].contains(&true) {
                return;
            }
            for (&child, _) in family[..own].iter().zip(killed).filter(|it| it.1) {
                let _ = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
            }
        }
    }
}
