//! What `graph` and a guardian say to each other. Both are the same program, so nothing is kept.

use crate::error::Error;
use crate::history::Verdict;
use crate::request::Notice;
use graph_kdl::resources::Resource;
use graph_process::{Access, Exit};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// One process to start on the boards.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    /// `PATH` is searched only on the terminal.
    pub program: PathBuf,
    /// The program's own name first.
    pub args: Vec<String>,
    /// The whole environment; on the terminal, what is added to the caller's.
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    pub stdin: Option<PathBuf>,
    pub stdout: Option<PathBuf>,
    /// `None` runs it unconfined.
    pub confined: Option<Confined>,
    pub timeout: Option<Duration>,
}

/// What a confined process may use. The guardian adds its boards' `paths`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confined {
    pub programs: Vec<PathBuf>,
    pub access: Access,
}

/// From `graph`. The end of the stream cancels.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Run(Box<Process>),
    Finish(Verdict),
}

/// From the guardian. The stream ends when the boards are free.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Notice(Notice),
    Granted {
        boards: Vec<Resource>,
        temp: PathBuf,
    },
    Output(Vec<u8>),
    Ended(Ending),
    Failed(Error),
}

/// [`Exit`], in a form that can be sent.
#[derive(Serialize, Deserialize)]
pub(super) enum Ending {
    Code(i32),
    Signal(i32),
    TimedOut,
    Cancelled,
    NotStarted(Option<i32>, String),
}

impl From<Exit> for Ending {
    fn from(exit: Exit) -> Self {
        match exit {
            Exit::Code(code) => Self::Code(code),
            Exit::Signal(signal) => Self::Signal(signal),
            Exit::TimedOut => Self::TimedOut,
            Exit::Cancelled => Self::Cancelled,
            Exit::NotStarted(error) => Self::NotStarted(error.raw_os_error(), error.to_string()),
        }
    }
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Code(code) => Self::Code(code),
            Ending::Signal(signal) => Self::Signal(signal),
            Ending::TimedOut => Self::TimedOut,
            Ending::Cancelled => Self::Cancelled,
            Ending::NotStarted(errno, text) => Self::NotStarted(
                errno.map_or_else(|| io::Error::other(text), io::Error::from_raw_os_error),
            ),
        }
    }
}
