//! Ends a foreground command: one signal for each of its processes, time to clean up, and a kill.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Stdio};
use std::time::{Duration, Instant};
use std::{fs, mem, thread};

use rustix::process::{Pid, Signal, WaitOptions, getpgrp, kill_process, waitpid};

use crate::family::{ProcessStat, family_of};
use crate::mark::Mark;
use crate::spawn::Child;
use crate::sweeper::kill_all_of;
use crate::{interrupt, readable};

pub(crate) const TICK: Duration = Duration::from_millis(25);
/// Signals this close together are one: `timeout` signals both its child and its group.
const SAME_SIGNAL: Duration = Duration::from_millis(100);
/// When the user is told what the wait is for.
const NOTICE: Duration = Duration::from_secs(1);

/// Tells when this process has had another signal.
pub(crate) struct Signals {
    heard: usize,
    last: Option<Instant>,
}

impl Signals {
    pub(crate) fn new() -> Self {
        Self {
            heard: interrupt::heard(),
            last: None,
        }
    }

    pub(crate) fn is_new(&mut self) -> bool {
        let has_come = mem::replace(&mut self.heard, interrupt::heard()) != self.heard;
        let is_new = has_come && self.last.is_none_or(|it| it.elapsed() > SAME_SIGNAL);
        self.last = is_new.then(Instant::now).or(self.last);
        is_new
    }
}

/// An idle process in this one's group. Nothing else tells whether a signal went to the whole
/// group, and so has reached the command already.
pub(crate) struct Witness(Option<process::Child>);

impl Witness {
    pub(crate) fn start() -> Self {
        let mut idle = process::Command::new("/bin/cat");
        idle.env_clear().stdin(Stdio::piped());
        Self(
            idle.stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok(),
        )
    }

    pub(crate) fn has_had(mut self, signal: Signal) -> bool {
        thread::sleep(SAME_SIGNAL / 2);
        // The wait closes its input, but a signal that is pending ends it first.
        let status = self.0.take().and_then(|mut it| it.wait().ok());
        status.is_some_and(|it| it.signal() == Some(signal.as_raw()))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(idle) = &mut self.0 {
            _ = idle.kill().and_then(|()| idle.wait());
        }
    }
}

pub(crate) struct Shutdown<'a> {
    pub child: &'a Child,
    pub mark: Mark,
}

impl Shutdown<'_> {
    /// The processes that a terminal would signal, and the first one wherever it has gone.
    fn members(&self) -> Vec<Pid> {
        let is_member = |it: &ProcessStat| it.group == Some(getpgrp()) || it.pid == self.child.pid;
        let family = family_of(&[self.mark]).into_iter();
        (family
            .filter(|it| !it.is_zombie && is_member(it))
            .map(|it| it.pid))
        .collect()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        (self.members().into_iter()).for_each(|pid| _ = kill_process(pid, signal));
    }

    /// Waits for all members, since a shell often ends before its command has cleaned up.
    pub(crate) fn finish(
        &self,
        had_sigint: bool,
        grace: Option<Duration>,
        signals: &mut Signals,
    ) -> io::Result<()> {
        let (began, mut has_told, mut has_ended) = (Instant::now(), grace.is_some(), false);
        while !signals.is_new() && grace.is_none_or(|it| began.elapsed() < it) {
            if has_ended {
                thread::sleep(TICK);
            } else if readable([self.child.exited.as_fd()], Some(Instant::now() + TICK))?[0] {
                has_ended = true;
                // A shell's background jobs never hear of Ctrl-C.
                let deaf = self
                    .members()
                    .into_iter()
                    .filter(|&it| had_sigint && ignores_sigint(it));
                deaf.for_each(|pid| _ = kill_process(pid, Signal::TERM));
            }
            if has_ended && self.members().is_empty() {
                break;
            } else if began.elapsed() > NOTICE && !mem::replace(&mut has_told, true) {
                let notice = b"waiting for the command to clean up; another signal kills it\n";
                _ = io::stderr().write_all(notice);
            }
        }
        self.kill();
        Ok(())
    }

    pub(crate) fn kill(&self) {
        self.child.signal(Signal::KILL);
        let family = HashSet::<Pid>::from_iter(family_of(&[self.mark]).iter().map(|it| it.pid));
        kill_all_of(self.mark.owner());
        // They have become this process's children, and it may live on.
        family
            .into_iter()
            .for_each(|pid| _ = waitpid(Some(pid), WaitOptions::NOHANG));
    }
}

fn ignores_sigint(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|set| u64::from_str_radix(set.trim(), 16).ok());
    ignored.is_some_and(|set| set & 1 << (libc::SIGINT - 1) != 0)
}
