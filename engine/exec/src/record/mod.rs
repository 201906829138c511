//! Turns what the tracer tells into accesses, and shows an action only its inputs.

mod areas;
mod calls;
mod host;
mod judge;
mod observer;
mod report;
mod versions;
mod workspace;

pub(crate) use areas::{Area, Areas, Folders};
pub(crate) use calls::Calls;
pub(crate) use host::HostAccesses;

use crate::access::{HostFiles, UseSet, within};
use crate::cargo::TargetFolderLease;
use crate::outputs::has_odd_mode;
use crate::{Access, Base, Denial, Job, Uncacheable, Use};
use calls::{CallId, CallTool, FileNames, StepPart};
use graph_action::layout::OUT;
use graph_cache::Digest;
use graph_cache::clock;
use graph_process::{JobSlots, Limits};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::rc::Rc;
use versions::Resolution;

/// Loading the library costs a program about as much as ten stops.
const INPUTS_FOR_A_PRELOAD: usize = 100;

/// The record of one run of an action.
pub(crate) struct Recorder<'a> {
    pub job: &'a Job<'a>,
    pub areas: Areas<'a>,
    pub slots: &'a JobSlots,
    pub calls: Calls,
    pub cargo: Option<&'a TargetFolderLease<'a>>,
    pub may_preload: bool,
    /// The present command is a `cargo` step, for whose reading the crate graph stands.
    pub is_cargo_step: bool,
    /// Those of its commands, once they have started.
    pub limits: Option<Limits<'a>>,
    /// How many more programs get the preloaded library in case they read the many inputs.
    spare_preloads: usize,
    /// A process has read something of the host's without waiting to be recorded.
    has_late_reads: bool,
    /// What it used of its inputs, by their paths.
    inputs: FxHashMap<String, UseSet>,
    pub host: HostAccesses,
    /// The host's files as they were when it first used them.
    pub host_files: HostFiles,
    /// The paths that it has made, changed or removed.
    written: FxHashSet<String>,
    /// For each content, the first input with it that a C compiler has read in a private copy.
    headers: FxHashMap<Digest, String>,
    /// It may not be there anyway, which is found out at the end.
    wanted: BTreeSet<Denial>,
    /// What it tried to open in its private copy, and did not find.
    missed: FxHashSet<String>,
    /// Its accesses that are no paths, and that its calls share with it.
    others: BTreeSet<Access>,
    uncacheable: Option<Uncacheable>,
    /// By the clock that dates files.
    began: (i64, i64),
    /// Folders that have been reached through no symlink, and not removed since.
    real_folders: FxHashSet<String>,
    /// Those that a call may have hidden in its output.
    hidden_bases: BTreeSet<Base>,
    connected: bool,
    pub refused_io_uring: bool,
}

/// What is kept for each thread.
#[derive(Clone, Default)]
pub(crate) struct ThreadContext {
    /// The innermost call that it is a part of.
    pub call: Option<CallId>,
    pub tool: CallTool,
    pub part: StepPart,
    /// It is a make or a ninja, or was started by one.
    pub is_under_make: bool,
    /// Its program may name many paths.
    pub names_many_paths: bool,
    /// Its program does as well without the io_uring that it asks for.
    pub only_probes_io_uring: bool,
    /// For a part of a C compiler.
    pub file_names: Option<FileNames>,
    /// It is a Cargo whose every `stat` and manifest counts in full.
    pub goes_by_contents: bool,
    /// For a Cargo.
    pub resolution: Resolution,
    /// Its program has no dynamic loader.
    pub is_static: bool,
    /// It is a program that Cargo has built to run, or was started by one.
    pub is_in_test: bool,
    /// The program that it last asked to run: as it was named, and its real path.
    pub starting: Option<Rc<[String; 2]>>,
}

impl ThreadContext {
    /// It is the Cargo of a `cargo` step, and not one that a command or the project's code started.
    fn is_steps_cargo(&self) -> bool {
        self.part == StepPart::Cargo && self.call.is_none()
    }
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(
        job: &'a Job<'a>,
        areas: Areas<'a>,
        slots: &'a JobSlots,
        calls: Calls,
        cargo: Option<&'a TargetFolderLease<'a>>,
    ) -> Self {
        let now = clock::last_tick();
        Self {
            began: (now.tv_sec, now.tv_nsec),
            job,
            areas,
            slots,
            calls,
            cargo,
            may_preload: false,
            is_cargo_step: false,
            limits: None,
            spare_preloads: match job.spec.outputs.is_shared {
                true => 0,
                false => job.spec.inputs.shared.len() / INPUTS_FOR_A_PRELOAD,
            },
            has_late_reads: false,
            inputs: FxHashMap::default(),
            host: HostAccesses::default(),
            host_files: HostFiles::default(),
            written: FxHashSet::default(),
            headers: FxHashMap::default(),
            wanted: BTreeSet::new(),
            missed: FxHashSet::default(),
            others: BTreeSet::new(),
            uncacheable: None,
            real_folders: FxHashSet::default(),
            hidden_bases: BTreeSet::new(),
            connected: false,
            refused_io_uring: false,
        }
    }

    /// Adds an access to the action, and to `call` and those around it. `path` is real.
    pub(crate) fn note(&mut self, call: Option<CallId>, path: &str, how: Use, by_climbing: bool) {
        match self.areas.of(path) {
            Area::Kernel | Area::Unkeyed => {}
            Area::Host => self.note_host(call, path, how, by_climbing),
            area @ (Area::Workspace | Area::Writable(_)) => {
                if area.has_inputs() && how != Use::Write {
                    self.inputs
                        .entry(self.areas.name(path, area).1)
                        .or_default()
                        .add(how);
                }
                self.note_for_calls(call, path, how);
            }
        }
    }

    /// A process may learn a mode that the state of its other use of the path leaves out.
    fn note_mode(
        &mut self,
        context: &ThreadContext,
        path: &str,
        is_folder: bool,
        by_climbing: bool,
    ) {
        if self.calls.ignores_modes(context) {
            return;
        }
        match self.areas.of(path) {
            Area::Host if self.areas.holds_an_input(path) => {
                self.note_host(context.call, path, Use::Mode, by_climbing)
            }
            _ if !is_folder => {}
            // The folders of sources are no inputs, and have whatever mode they have on disk.
            area @ Area::Workspace if within(OUT, &self.areas.name(path, area).1).is_none() => {
                self.note_host(context.call, path, Use::Mode, false)
            }
            // A lookup takes one that only leads to outputs to have the usual mode.
            area @ Area::Workspace if self.input_at(path, area).is_none() && has_odd_mode(path) => {
                self.note_host(context.call, path, Use::Mode, false)
            }
            Area::Host if self.areas.view.may_read(path) && !self.areas.leads_somewhere(path) => {
                self.note_host(context.call, path, Use::Mode, by_climbing)
            }
            Area::Writable(_) => self.note_for_calls(context.call, path, Use::Mode),
            _ => {}
        }
    }

    /// As [`Self::note`], for an access that is no path.
    pub(crate) fn note_other(&mut self, call: Option<CallId>, access: Access) {
        self.calls.note_other(call, &access);
        self.others.insert(access);
    }

    /// A path may have changed between its use and its recording.
    fn note_change(&mut self, call: Option<CallId>, path: &str, area: Area) {
        if !matches!(area, Area::Kernel | Area::Unkeyed) {
            self.calls.spoil(call, "a file changed just as it was used");
        }
        if matches!(area, Area::Host | Area::Workspace) {
            self.uncacheable = Some(Uncacheable::Changed(path.to_owned()));
        }
    }

    /// The path is about to be changed, made or removed.
    pub(crate) fn note_write(&mut self, call: Option<CallId>, path: &str) {
        if self.real_folders.contains(path) {
            self.real_folders.retain(|it| within(path, it).is_none());
        }
        match self.areas.of(path) {
            Area::Kernel | Area::Unkeyed => {}
            Area::Writable(_) => {
                self.written.insert(path.to_owned());
                self.note_write_for_calls(call, path);
                self.note_dep_info(call, path);
            }
            Area::Host if !self.job.spec.policy.confined => {
                self.calls.spoil(call, "it wrote outside the workspace");
                self.areas.view.host.forget();
                self.host_files.clear();
            }
            area => {
                self.note(call, path, Use::Write, false);
                if area == Area::Workspace
                    && self.find_input(path) != graph_cache::walk::Found::Folder
                {
                    self.wanted
                        .insert(Denial::Write(self.areas.name(path, area).1));
                }
            }
        }
    }
}
