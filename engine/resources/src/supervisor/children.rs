//! The processes that a supervisor starts on its boards.

use graph_process::{Sweeper, processes};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};
use std::fs;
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

/// Reading the whole process table would make each hand-over slower as the queue grows.
pub(super) fn children_of(parent: Pid) -> Vec<Pid> {
    // A kernel without `CONFIG_PROC_CHILDREN` has no such lists.
    if !fs::exists("/proc/thread-self/children").unwrap_or(false) {
        let all = processes().into_iter();
        return (all.filter(|it| it.parent == Some(parent)).map(|it| it.pid)).collect();
    }
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter();
    let lists = (threads.flatten().flatten())
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let lists: String = lists.collect();
    let pids = lists.split_whitespace().filter_map(|pid| pid.parse().ok());
    pids.filter_map(Pid::from_raw).collect()
}
