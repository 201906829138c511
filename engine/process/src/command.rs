//! What to run, within which limits, and how it ended.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Instant;

use crate::{Cancel, JobSlots};

/// One process to start.
#[derive(Debug, Default)]
pub struct Command {
    /// The file to execute. `PATH` is not searched, and a relative path starts at `cwd`.
    pub program: PathBuf,
    /// The arguments, the program's own name first.
    pub args: Vec<String>,
    /// The whole environment.
    pub env: Vec<(String, String)>,
    /// The current folder, if not the caller's.
    pub cwd: Option<PathBuf>,
    /// Standard input, if not `/dev/null`.
    pub stdin: Option<File>,
    /// Standard output, if not the log.
    pub stdout: Option<File>,
}

/// What bounds a run.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub deadline: Option<Instant>,
    pub cancel: &'a Cancel,
    /// Lets the process inherit the jobserver's descriptors. The caller puts [`JobSlots::env`]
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
}
