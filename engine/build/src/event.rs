//! What a build says while it runs. Renderers only read this.

use crate::{CallReport, Status, Verdict};
use graph_cache::store::LogWriter;
use graph_kdl::Kind;
use graph_plan::{Head, NodeId, Plan};
use graph_process::masked;
use std::fmt;
use std::thread::ThreadId;
use std::time::Duration;

/// Called on the thread where the event happened.
pub type Sink<'a> = &'a (dyn Fn(&Event<'_>) + Sync);

/// Tells one action of a build from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ActionName<'a> {
    pub label: &'a str,
    pub kind: Kind,
    /// Its file, in a target with `each`.
    pub file: Option<&'a str>,
}

impl<'a> ActionName<'a> {
    /// For what concerns a target as a whole.
    pub(crate) fn of_target(head: &Head<'a>) -> Self {
        Self {
            label: head.label,
            kind: head.kind,
            file: None,
        }
    }
}

impl fmt::Display for ActionName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label)?;
        self.file
            .map_or(Ok(()), |file| write!(f, " {}", masked(file).escape_debug()))
    }
}

/// It borrows from the build, so a renderer copies what it keeps.
#[derive(Debug)]
pub enum Event<'a> {
    /// These targets are to be looked at, and each took that long in all when it last ran.
    /// A build with nothing to do has no such event. One with tasks may have several.
    Planned {
        plan: &'a Plan<'a>,
        pending: &'a [(NodeId, Duration)],
    },
    /// This many of a target's actions have to run, and they took that long in all last time.
    Queued {
        node: NodeId,
        label: &'a str,
        actions: usize,
        past: Duration,
    },
    /// The action holds no job slot, and waits for this.
    Waiting {
        action: ActionName<'a>,
        reason: &'a str,
    },
    /// Retries start an action again. A task has the terminal from now until it has finished.
    Started {
        action: ActionName<'a>,
        reasons: &'a [String],
        commands: &'a dyn Commands,
    },
    /// A person takes its place, and has the terminal from now on.
    Visited {
        action: ActionName<'a>,
        commands: &'a dyn Commands,
    },
    /// The variables that it gets, secrets too. A task has the caller's as well.
    Environment {
        action: ActionName<'a>,
        variables: &'a [(String, String)],
    },
    /// What its console has last printed, with secrets masked.
    LastLine {
        action: ActionName<'a>,
        line: &'a [u8],
    },
    /// What it printed, with secrets masked.
    Output {
        action: ActionName<'a>,
        /// The thread that runs it, since an action may run on several boards at once.
        run: ThreadId,
        bytes: &'a [u8],
    },
    /// A call in it has ended, or the cache has answered one.
    Called {
        action: ActionName<'a>,
        call: &'a CallReport,
    },
    /// How far a download has come.
    Progress {
        action: ActionName<'a>,
        bytes: u64,
        total: Option<u64>,
    },
    /// May come without a start.
    Finished {
        action: ActionName<'a>,
        verdict: Verdict,
        duration: Duration,
        log: &'a LogWriter,
        /// Why it failed.
        message: Option<&'a str>,
        /// What might mend it.
        hints: &'a [String],
    },
    /// In a dry run.
    WouldRun {
        action: ActionName<'a>,
        reasons: &'a [String],
        commands: &'a dyn Commands,
    },
    /// One of the pending targets is done with.
    Settled {
        node: NodeId,
        label: &'a str,
        status: Status,
    },
    /// The build as a whole waits for this.
    Blocked(&'a str),
    Warning(&'a str),
}

/// Command lines for people, made only when they are asked for.
pub trait Commands {
    fn lines(&self) -> Vec<String>;
}

impl<F: Fn() -> Vec<String>> Commands for F {
    fn lines(&self) -> Vec<String> {
        self()
    }
}

impl fmt::Debug for dyn Commands + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().fmt(f)
    }
}
