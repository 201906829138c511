//! The end of a call: its accesses and outputs, and whether they can be kept.

use super::effects::Effects;
use super::files::UsedPath;
use super::{Call, CallId, CallTool, times};
use crate::access::{FileInfo, Relocation, UseSet, within};
use crate::record::{Area, Recorder};
use crate::{Access, Base, CallCache, Trace, Use, inputs_behind};
use graph_cache::Digest;
use graph_cache::store::Entry;
use graph_cache::walk::Found;
use graph_process::Limits;
use graph_trace::Tid;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;

/// rustc's exit code when it has crashed.
const PANIC: i32 = 101;
/// A larger file outside the workspace is taken for a program or a library.
const LARGEST_HOST_TEXT: u64 = 256 << 10;

/// A result while it is put together.
pub(super) struct Draft {
    pub entry: Entry,
    pub effects: Effects,
    pub accesses: BTreeMap<Access, Digest>,
    /// The folders whose real paths it holds.
    pub embedded_bases: BTreeSet<Base>,
    /// Those of them that no search of the action's outputs would find.
    pub hidden_bases: BTreeSet<Base>,
    /// The variables that its source reads, if it has said.
    pub variables: Option<BTreeSet<String>>,
}

impl Recorder<'_> {
    /// Ends the call if `process` leads it. `others` are the calls of all other processes.
    pub(crate) fn finish_call(
        &mut self,
        id: Option<CallId>,
        process: Tid,
        code: Option<i32>,
        mut others: impl Iterator<Item = Option<CallId>>,
    ) {
        let Some(id) = id.filter(|id| {
            self.calls
                .running
                .get(id)
                .is_some_and(|it| it.leader == process)
        }) else {
            return;
        };
        let has_company = others.any(|other| self.calls.chain(other).any(|(it, _)| it == id));
        let call = self.calls.running.remove(&id).expect("it was just found");
        let duration = call.began.elapsed();
        let is_other_output = |(path, used): (&String, &UsedPath)| {
            used.is_written
                && self.areas.of(path) != Area::Writable(Base::Cargo)
                && fs::symlink_metadata(path).is_ok()
        };
        self.calls.has_other_outputs |=
            call.invocation.tool == CallTool::BuildScript && call.files.iter().any(is_other_output);
        if has_company {
            // What is left of it can no longer be told from the rest of the action.
            self.calls.spoil(call.parent, "it left a process running");
        }
        if matches!(code, None | Some(PANIC)) {
            // The state may be what it crashed on.
            self.distrust_incremental(&call.invocation);
        }
        let mut reason = call.reason.clone();
        if let (Some(0), Some(cache)) = (code, self.job.calls) {
            // The tracer does not hear of a signal that a process takes with `sigwait`.
            let interruption = self.limits.and_then(Limits::interruption);
            let spoilt = call
                .spoilt
                .or(has_company.then_some("it left a process running"))
                .or(interruption.map(|_| "its action was stopped"));
            let kept =
                spoilt.map_or_else(|| self.keep(cache, &call), |why| Err(io::Error::other(why)));
            if kept.is_err() {
                self.note_unknown_variables(call.parent, &call.invocation);
            }
            reason = kept.map_or_else(|why| format!("it cannot be cached: {why}"), |()| reason);
        }
        self.report(call.parent, &call.invocation, Some(reason), duration);
    }

    fn keep(&mut self, cache: &dyn CallCache, call: &Call) -> io::Result<()> {
        let changed = |path: &str| io::Error::other(format!("`{path}` changed while it ran"));
        let mut draft = Draft {
            entry: Entry::new(Digest::default(), Vec::new(), call.began.elapsed()),
            effects: Effects::default(),
            accesses: BTreeMap::new(),
            embedded_bases: BTreeSet::new(),
            hidden_bases: BTreeSet::new(),
            variables: None,
        };
        let mut written = BTreeMap::new();
        for (path, touched) in &call.files {
            if touched.is_written {
                self.add_written(call, path, touched, &mut draft, &mut written)?;
            } else if !self.is_unchanged(path, touched) {
                return Err(changed(path));
            } else if !call.has_made_a_folder_of(path) {
                self.add_accesses(path, touched, &mut draft);
            }
        }
        let host = self.host_trace(&call.host).map_err(|path| changed(&path))?;
        let mut outputs = Vec::from_iter(written);
        outputs.sort_by_key(|(_, info)| {
            (info.found != Found::Folder).then_some(info.identity.modified)
        });
        let is_configure = call.invocation.tool == CallTool::Configure;
        if is_configure && call.others.contains(&Access::InputAges) {
            self.refuse_unkeyed_ages(call)?;
        }
        if !call.invocation.tool.is_compiler_or_binutil() {
            // Cargo starts from an empty folder, so nothing there is compared with an older file.
            let is_cargos = |path: &str| self.areas.of(path) == Area::Writable(Base::Cargo);
            let compared = outputs
                .iter()
                .filter(|it| is_configure || !is_cargos(&it.0));
            times::refuse_given(call, compared)?;
            super::outputs::refuse_links(&outputs)?;
            let ranks = times::ranks(&outputs);
            // Dating files takes a tick of the clock, which most build scripts can be spared.
            if is_configure || ranks.iter().any(|it| *it > 0) {
                draft.effects.ranks = ranks;
            }
        }
        for (path, info) in &outputs {
            self.add_output(cache, call, path, info, &mut draft)?;
        }
        draft.embedded_bases.extend(&draft.hidden_bases);
        self.note_hidden(call.parent, draft.hidden_bases.iter().copied().collect());
        self.add_printed(call, &mut draft);
        self.add_environment(call, &mut draft);
        let Draft {
            mut entry,
            mut effects,
            accesses,
            hidden_bases,
            ..
        } = draft;
        let hidden = call.others.iter().filter_map(|access| match access {
            Access::Location(base) => Some(*base),
            _ => None,
        });
        effects.hidden_bases = hidden.chain(hidden_bases).collect();
        effects.compiles.clone_from(&call.compiles);
        effects.removed.sort_unstable_by(|a, b| b.cmp(a));
        entry.log = Some(
            cache
                .store()
                .keep(&mut entry, &graph_cache::encode(&effects))?,
        );
        cache.put(
            &call.command,
            &Trace {
                own: accesses.into_iter().collect(),
                host,
            },
            entry,
        )
    }

    /// No key holds the ages of what the action has made before the call.
    fn refuse_unkeyed_ages(&self, call: &Call) -> io::Result<()> {
        let mut files = call
            .files
            .iter()
            .filter(|it| it.1.before.as_ref().is_some_and(FileInfo::is_file));
        match files.find(|(path, it)| !it.is_written && self.written.contains(*path)) {
            Some((path, _)) => Err(io::Error::other(format!(
                "it may ask for the age of `{path}`"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn add_accesses(&self, path: &str, touched: &UsedPath, draft: &mut Draft) {
        let (base, name) = self.areas.name(path, self.areas.of(path));
        let states = touched
            .states
            .iter()
            .filter(|(how, _)| touched.uses.iter().any(|it| it == *how));
        draft
            .accesses
            .extend(states.map(|&(how, state)| (Access::Path(base, name.clone(), how), state)));
    }

    /// A write by another process of the action has been seen already, but one from outside not.
    fn is_unchanged(&self, path: &str, touched: &UsedPath) -> bool {
        let Some(before) = &touched.before else {
            let (area, inputs) = (self.areas.of(path), &self.job.spec.inputs);
            let name = self.areas.name(path, area).1;
            let mut behind = (touched.uses.iter()).flat_map(|it| inputs_behind(inputs, &name, it));
            return behind.all(|it| self.job.listener.is_unchanged(it));
        };
        let is_reading = |it: &&(Use, Digest)| matches!(it.0, Use::Compile | Use::Read);
        let read = touched.states.iter().find(is_reading);
        read.filter(|_| before.is_file()).is_none_or(|(_, state)| {
            let now = FileInfo::of(path);
            before.stamp.holds(now.stamp)
                || before.identity == now.identity
                    && self.present_state(path, Use::Read).1 == *state
        })
    }

    fn add_printed(&self, call: &Call, draft: &mut Draft) {
        let (printed, areas) = (&call.streams.printed, &self.areas);
        draft.effects.is_relocated = printed.iter().all(|(_, bytes)| Relocation::takes(bytes));
        let mut has_moved_data = false;
        for (descriptor, bytes) in printed {
            let kept = if draft.effects.is_relocated {
                areas.relocated(bytes, &mut draft.embedded_bases)
            } else {
                draft.embedded_bases.extend(areas.embedded_in(bytes));
                bytes.clone()
            };
            // rustc always tells Cargo where its outputs are.
            let may_be_data = *descriptor == 1 || call.invocation.tool != CallTool::Rustc;
            has_moved_data |= may_be_data && kept != *bytes;
            draft.effects.printed.push((*descriptor, kept));
        }
        if has_moved_data {
            draft
                .embedded_bases
                .extend(self.bases_in_what_it_read(call));
        }
    }

    /// A path that it has copied from a file or a symlink stays the same in another checkout.
    fn bases_in_what_it_read(&self, call: &Call) -> Vec<Base> {
        let own = call.files.iter().filter(|(_, it)| !it.is_written);
        let own = own.map(|(path, it)| (path, it.uses, u64::MAX));
        let view = self.areas.view;
        let is_foreign = |path: &str| {
            view.in_downloads(path)
                .or(within(&view.toolchain.folder, path))
                .is_none()
        };
        let of_host = call.host.paths.iter().filter(|it| is_foreign(it.0));
        let of_host = of_host.map(|(path, it)| (path, it.0, LARGEST_HOST_TEXT));
        let content = |(path, uses, largest): (&String, UseSet, u64)| {
            let info = FileInfo::of(path);
            match &info.found {
                Found::Link(target) => Some(target.clone().into_bytes()),
                _ if uses.has_read() && info.is_file() && info.identity.size <= largest => {
                    fs::read(path).ok()
                }
                _ => None,
            }
        };
        let contents = own.chain(of_host).filter_map(content);
        contents
            .flat_map(|it| self.areas.embedded_in(&it))
            .collect()
    }

    /// The variables and the folders' paths that the result rests on.
    fn add_environment(&mut self, call: &Call, draft: &mut Draft) {
        let (invocation, named) = (&call.invocation, draft.variables.take());
        for name in named.iter().flatten() {
            let bases = self.bases_in_variable(invocation, name);
            draft.embedded_bases.extend(&bases);
            self.note_hidden(call.parent, bases);
        }
        draft.embedded_bases.extend(self.hidden_bases(invocation));
        let is_unknown =
            invocation.tool == CallTool::Rustc && named.is_none() && !invocation.is_probe();
        let all = (call.ran_own_code || is_unknown) && invocation.tool.is_compiler_or_binutil();
        let variables = named
            .into_iter()
            .flatten()
            .map(Access::Variable)
            .chain(all.then_some(Access::Environment));
        let embedded_bases = draft.embedded_bases.iter().copied().map(Access::Location);
        for access in variables
            .chain(embedded_bases)
            .chain(call.others.iter().cloned())
        {
            draft
                .accesses
                .insert(access.clone(), self.call_state(invocation, &access));
        }
    }
}
