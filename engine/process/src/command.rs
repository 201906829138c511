//! What to run, within which limits, and how it ended.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use crate::{Cancel, JobSlots, pause};

/// One process to start.
#[derive(Debug, Default)]
pub struct ProcessSpec {
    /// The file to execute. `PATH` is not searched, and a relative path starts at `cwd`.
    pub program: PathBuf,
    /// The arguments, the program's own name first.
    pub args: Vec<String>,
    /// The whole environment.
    pub env: Vec<(String, String)>,
    /// The current folder, if not the caller's.
    pub cwd: Option<PathBuf>,
    /// The file for standard input, from `cwd`, if not `/dev/null`.
    pub stdin: Option<PathBuf>,
    /// The file for standard output, if not the log.
    pub stdout: Option<PathBuf>,
}

/// What bounds a run.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    /// By the clock of [`pause::now`].
    pub deadline: Option<Instant>,
    pub cancel: &'a Cancel,
    /// Lets the process inherit the jobserver's descriptors. The caller puts [`JobSlots::variable`]
    /// in its environment.
    pub jobs: Option<&'a JobSlots>,
}

/// Every way that a process can end.
#[derive(Debug)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    Cancelled,
    /// The program is missing or may not be executed, or its arguments cannot be passed.
    NotStarted(io::Error),
    /// The file for one of its streams cannot be opened.
    NotRedirected(Stream, io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Input,
    Output,
}

impl Exit {
    pub(crate) fn of_status(status: i32) -> Self {
        match libc::WIFEXITED(status) {
            true => Self::Code(libc::WEXITSTATUS(status)),
            false => Self::Signal(libc::WTERMSIG(status)),
        }
    }
}

impl Limits<'_> {
    /// Why a command has to be stopped, if it has.
    pub fn interruption(self) -> Option<Exit> {
        if self.cancel.is_cancelled() {
            return Some(Exit::Cancelled);
        }
        let is_late = self.deadline.is_some_and(|it| pause::now() >= it);
        is_late.then_some(Exit::TimedOut)
    }
}
