//! What `graph` and a guardian say to each other. Both are the same program, so nothing is kept.

use crate::{Asker, Error, Holder, User, Verdict};
use graph_kdl::resources::{Lab, Need};
use graph_process::{Access, Exit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

/// The boards that one run needs, all at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub lock_folder: PathBuf,
    /// Where `reset` and `release` run.
    pub root: PathBuf,
    pub lab: Lab,
    pub asker: Asker,
    pub user: User,
    pub needs: Vec<Need>,
    /// For each need, the boards that suit it.
    pub boards: Vec<Vec<String>>,
    /// Boards to try last, because a run that is about to ask can use no other.
    pub spare: Vec<String>,
    /// What runs shares the caller's terminal, and is not confined.
    pub on_terminal: bool,
    /// For a repair: takes a board that is out of use too, and runs no `reset`.
    pub as_is: bool,
}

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

/// News for the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// Sent when the wait begins, and again when the holders change.
    Waiting(Wait),
    Warning(String),
}

/// Why a request has to wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// The resources and pools that it asked for.
    pub names: Vec<String>,
    pub holders: Vec<Holder>,
    /// How many that want the same boards came earlier.
    pub ahead: usize,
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
    Granted { boards: Vec<String>, temp: PathBuf },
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

pub(super) fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    stream.write_all(&[&(body.len() as u64).to_le_bytes(), &body[..]].concat())
}

/// `None` once the other side has gone.
pub(super) fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> Option<T> {
    let (mut length, mut body) = ([0; 8], Vec::new());
    stream.read_exact(&mut length).ok()?;
    let mut limited = stream.take(u64::from_le_bytes(length));
    limited.read_to_end(&mut body).ok()?;
    postcard::from_bytes(&body).ok()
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

/// Such as `arm: a is held by //:flash (ci, pid 7) for 2m 5s, 1 ahead in the queue`.
impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let holders = self.holders.iter();
        let holders = holders.map(|holder| format!("{} is {holder}", holder.resource));
        let ahead = (self.ahead > 0).then(|| format!("{} ahead in the queue", self.ahead));
        let facts: Vec<_> = holders.chain(ahead).collect();
        let colon = if facts.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.names.join(" and "), facts.join(", "))
    }
}
