//! Calls: the compilers, linkers, archivers, build scripts and configure steps inside an action.
//!
//! A call is a small action. Its command line gives the known lists of accesses, and their states
//! give its key. Its outputs are the files that it wrote, and what it printed. On a hit those are
//! put back, and the program exits before any of its code has run.

mod effects;
mod files;
mod finish;
mod hidden_paths;
mod incremental;
mod keys;
mod line_breaks;
mod openings;
mod outputs;
mod replay;
mod reports;
mod start;
mod streams;
mod times;
mod tools;

pub(crate) use tools::{
    CallTool, FileNames, PAST_SYSTEM_PROGRAMS, StepPart, holds_cargo_targets, is_name_service,
};

use crate::Access;
use crate::known_files::KnownFiles;
use crate::record::{HostAccesses, ThreadContext};
use files::UsedPath;
use graph_cache::Digest;
use graph_trace::Tid;
use rustc_hash::FxHashMap;
use rustix::fs::Timespec;
use std::collections::BTreeSet;
use std::time::Instant;
use streams::Streams;
use tools::Invocation;

pub(crate) type CallId = u32;

/// A call that is running.
pub(crate) struct Call {
    parent: Option<CallId>,
    leader: Tid,
    invocation: Invocation,
    command: Digest,
    began: Instant,
    /// Why the cache did not answer it.
    reason: String,
    /// What it used of the workspace and of the action's folders, by the real paths.
    files: FxHashMap<String, UsedPath>,
    /// What other processes have written in the folders that it made.
    written_by_others: BTreeSet<String>,
    pub host: HostAccesses,
    /// Its accesses that are no paths.
    others: BTreeSet<Access>,
    /// It has read a script that asks for files' sizes.
    asks_for_sizes: bool,
    /// rustc has written its dep-info, so it is done with the sources.
    is_generating_code: bool,
    streams: Streams,
    /// It ran a script, or a program or library of the workspace's, which may read any variable.
    ran_own_code: bool,
    has_moved_a_folder: bool,
    /// The C compiles among the calls inside it.
    compiles: Vec<reports::KeptCompile>,
    /// Why its result cannot be kept.
    spoilt: Option<&'static str>,
}

/// The calls of one action.
#[derive(Default)]
pub(crate) struct Calls {
    running: FxHashMap<CallId, Call>,
    started: CallId,
    pub known: KnownFiles,
    /// A build script has left a file outside Cargo's folder.
    pub has_other_outputs: bool,
    /// Whether rustc's incremental state is safe for the sources, once a call has asked.
    is_state_safe: Option<bool>,
    /// When the last replay ended.
    replayed: Option<Timespec>,
}

impl Calls {
    pub(crate) fn new(known: KnownFiles) -> Self {
        Self {
            known,
            ..Self::default()
        }
    }

    /// A call that is still running, and those around it, innermost first.
    fn chain(&self, call: Option<CallId>) -> impl Iterator<Item = (CallId, &Call)> {
        let find = |id: Option<CallId>| Some((id?, self.running.get(&id?)?));
        std::iter::successors(find(call), move |(_, call)| find(call.parent))
    }

    /// The tool of a call that is still running.
    fn tool_of(&self, call: Option<CallId>) -> Option<CallTool> {
        self.chain(call).next().map(|(_, it)| it.invocation.tool)
    }

    pub(crate) fn for_each_around(
        &mut self,
        mut call: Option<CallId>,
        mut visit: impl FnMut(&mut Call),
    ) {
        while let Some(found) = call.and_then(|id| self.running.get_mut(&id)) {
            visit(found);
            call = found.parent;
        }
    }

    pub(crate) fn spoil(&mut self, call: Option<CallId>, why: &'static str) {
        self.for_each_around(call, |call| _ = call.spoilt.get_or_insert(why));
    }

    pub(crate) fn note_other(&mut self, call: Option<CallId>, access: &Access) {
        self.for_each_around(call, |call| _ = call.others.insert(access.clone()));
    }

    pub(crate) fn note_own_code(&mut self, call: Option<CallId>) {
        self.for_each_around(call, |call| call.ran_own_code = true);
    }

    /// A descriptor that is opened again by its number may be one that came from outside the call.
    pub(crate) fn note_kernel_file(&mut self, call: Option<CallId>, path: &str) {
        let number = path
            .strip_prefix("/proc/")
            .and_then(|it| it.split_once("/fd/"));
        if number.is_some_and(|(_, number)| matches!(number, "0" | "1" | "2")) {
            self.spoil(call, "it opened one of its own streams");
        }
    }

    /// Whether the tool that calls `stat` on this file wants only to know that it is there.
    pub(crate) fn stats_only_to_look(&self, context: &ThreadContext, path: &str) -> bool {
        // Only a call keeps track of whether its scripts ask.
        context.tool.stats_only_to_look(path)
            && !context.goes_by_contents
            && (context.call.is_some() || context.tool == CallTool::Cargo)
            && !self.chain(context.call).any(|(_, it)| it.asks_for_sizes)
    }

    /// Whether the thread's tool passes on nothing of a source's mode.
    pub(crate) fn ignores_modes(&self, context: &ThreadContext) -> bool {
        context.tool.ignores_modes()
            || self
                .tool_of(context.call)
                .is_some_and(CallTool::ignores_modes)
    }

    /// Whether the thread may act on a file's time. A configure step's scripts tell if it does.
    pub(crate) fn may_compare_ages(&self, context: &ThreadContext) -> bool {
        let around = self.chain(context.call).next();
        matches!(context.tool, CallTool::Make | CallTool::Ninja)
            || around.is_none_or(|(_, call)| match call.invocation.tool {
                CallTool::Configure => call.invocation.is_foreign_script(),
                tool => !tool.is_compiler_or_binutil(),
            })
    }

    fn is_configure(&self, call: Option<CallId>) -> bool {
        self.tool_of(call) == Some(CallTool::Configure)
    }

    pub(crate) fn is_compiler(&self, call: Option<CallId>) -> bool {
        matches!(self.tool_of(call), Some(CallTool::Cc | CallTool::Rustc))
    }

    /// Whether the names in a folder make no difference to the tool that is looking at them.
    pub(crate) fn passes_over(&self, context: &ThreadContext, folder: &str) -> bool {
        let mut calls = self
            .chain(context.call)
            .take(usize::from(context.tool == CallTool::Rustc));
        calls.any(|(_, call)| call.invocation.searches_by_hash(folder))
    }
}
