//! What an executor is given, and what it gives back.

use crate::{Access, CallCache, HostTrace, Toolchain};
use graph_action::{ActionError, ActionSpec, Input};
use graph_cache::store::Entry;
use graph_process::{Cancel, Slot};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub trait Executor: Sync {
    /// Runs an action once. Its inputs are on disk, and its outputs are not.
    fn execute(&self, worker: &mut Worker, job: &Job<'_>) -> ActionResult;
}

/// What a thread keeps from one action to the next.
#[derive(Default)]
pub struct Worker {
    pub(crate) slot: Option<Slot>,
}

/// An action, with what this build adds to it.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub spec: &'a ActionSpec,
    pub toolchain: &'a Toolchain,
    /// The variables that it is given and that no key holds.
    pub secrets: &'a [(String, String)],
    /// Its files may hold a secret, so it shares no folder with an action whose files may not.
    pub is_private: bool,
    /// If not, nobody asks what it used.
    pub is_cacheable: bool,
    /// Cargo's test programs are calls, whose passes are kept.
    pub keeps_tests: bool,
    pub tracing: Tracing,
    pub calls: Option<&'a dyn CallCache>,
    pub board: Option<&'a Board>,
    pub cancel: &'a Cancel,
    pub listener: &'a dyn Listener,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tracing {
    Off,
    /// If it turns out that it cannot be traced, it starts again untraced.
    IfPossible,
    /// It must not start twice, so then it fails.
    Required,
}

/// The boards that an action holds.
#[derive(Clone, Debug, Default)]
pub struct Board {
    /// Its processes are marked with this, so that they are dead before the boards are free.
    pub trail: String,
    pub env: Vec<(String, String)>,
    /// The devices, files and folders that come with the boards.
    pub paths: Vec<PathBuf>,
}

/// Hears of an action while it runs.
pub trait Listener: Sync {
    /// Its commands begin. What was printed before a second start is void.
    fn started(&self);

    fn printed(&self, bytes: &[u8]);

    /// The variables that it is about to get.
    fn environment(&self, _variables: &[(String, String)]) {}

    /// What its console has last printed.
    fn last_line(&self, _line: &[u8]) {}

    /// How far a download has come.
    fn progressed(&self, _bytes: u64, _total: Option<u64>) {}

    fn called(&self, _call: CallReport) {}

    fn warn(&self, _text: &str) {}

    /// Runs `wait`, during which the action does no work.
    fn step_aside(&self, wait: &mut dyn FnMut()) {
        wait();
    }

    /// Whether an input is still on disk as its content says.
    fn is_unchanged(&self, input: &Input) -> bool;
}

/// What people are told of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallReport {
    /// Such as `rustc serde` or `cc src/main.c`.
    pub name: String,
    /// Why it ran. `None` if the cache answered it.
    pub reason: Option<String>,
    pub duration: Duration,
    /// It is no version probe and no configure step.
    pub counts: bool,
    pub compile: Option<Compile>,
}

/// A C compiler's command line. Its paths lead to the real sources.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Compile {
    pub folder: String,
    pub args: Vec<String>,
}

pub struct ActionResult {
    pub outcome: Result<(), ActionError>,
    /// `None` if it never started.
    pub duration: Option<Duration>,
    pub used: Used,
    /// Its outputs, if they are on a server and not on disk.
    pub remote: Option<Entry>,
}

/// What an action used, as far as that is known.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Used {
    /// Its accesses but for those of `host`. Their states follow from its inputs.
    pub own: Vec<Access>,
    pub host: Arc<HostTrace>,
    /// Its inputs may have been read unseen, so its key has to hold them all.
    pub may_have_read_any_input: bool,
    pub uncacheable: Option<Uncacheable>,
    pub denied: Vec<Denial>,
}

/// Why the result of one run does not follow from its key.
#[derive(Clone, Serialize, Deserialize)]
pub enum Uncacheable {
    Changed(String),
    ChoseVersions,
}

impl std::fmt::Display for Uncacheable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Changed(path) => write!(f, "`{path}` changed while it ran"),
            Self::ChoseVersions => f.write_str(
                "Cargo chose versions that no lock file pins: \
                 keep a `Cargo.lock` among the inputs, and give `cargo install` `--locked`",
            ),
        }
    }
}

/// Something that an action wanted and did not get.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Denial {
    /// It went to the real root for a path that `at=` fills only in the private copy.
    Placed(String),
    /// An undeclared file of the workspace, which it tried to open.
    Read(String),
    /// A file outside the workspace, the system and its tools.
    Outside {
        path: String,
        is_program: bool,
    },
    /// A name that its `PATH` lacks.
    Program(String),
    /// An undeclared file or folder of the workspace, which it asked about.
    Look(String),
    Write(String),
    Network,
}

impl From<ActionError> for ActionResult {
    fn from(error: ActionError) -> Self {
        Self {
            outcome: Err(error),
            duration: None,
            used: Used::default(),
            remote: None,
        }
    }
}
