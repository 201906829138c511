//! The paths that a compiler may put into its output in a form that no search finds.
//!
//! An optimiser splits a string among instructions, and some sections are compressed. So a path
//! that goes into a compiler counts as being in all that its action makes.

use super::tools::{self, FileNames, Invocation};
use super::{CallId, CallTool};
use crate::access::within;
use crate::record::{Area, Recorder, ThreadContext};
use crate::{Access, Base};
use graph_trace::{CommandLine, PathRequest, Tid};
use memchr::memmem;
use std::fs;
use std::path::Path;

impl Recorder<'_> {
    /// Reads the command line of a tool that has just started, and notes the paths that it is given.
    pub(super) fn note_invocation(
        &mut self,
        context: &mut ThreadContext,
        tool: CallTool,
        process: Tid,
        program: &str,
    ) -> Option<(Invocation, CommandLine)> {
        let read = || {
            let line = CommandLine::of(process).ok()?;
            let cwd = fs::read_link(format!("/proc/{process}/cwd")).ok()?;
            Some((
                Invocation::new(tool, program, &line, cwd.to_str()?.to_owned())?,
                line,
            ))
        };
        let read = read();
        let mut bases = Vec::from_iter(read.iter().flat_map(|it| self.hidden_bases(&it.0)));
        let is_unknown = match &read {
            Some((invocation, _)) => invocation.compiles_its_input(),
            None => matches!(tool, CallTool::Cc | CallTool::Rustc),
        };
        bases.extend(is_unknown.then_some(Base::Work));
        self.note_hidden(context.call, bases);
        let compiler = read.as_ref().filter(|_| tool == CallTool::Cc);
        context.file_names = compiler.map(|it| FileNames::of(&it.0));
        read
    }

    /// rustc is about to load a procedural macro, which does not say what variables it reads.
    pub(super) fn note_macro(&mut self, call: Option<CallId>, path: &str) {
        const FOLDER: &str = "CARGO_MANIFEST_DIR";
        if memmem::find(&fs::read(path).unwrap_or_default(), FOLDER.as_bytes()).is_some() {
            let compile = self.calls.chain(call).next();
            let bases = compile.map(|(_, it)| self.bases_in_variable(&it.invocation, FOLDER));
            self.note_hidden(call, bases.unwrap_or(vec![Base::Work]));
        }
    }

    /// A thread is about to read a file, which is a source if the thread is a compiler's.
    pub(super) fn note_source(
        &mut self,
        context: &mut ThreadContext,
        request: &PathRequest<'_>,
        path: &str,
        area: Area,
    ) {
        let is_compiler = context.file_names.is_some()
            || context.tool == CallTool::Rustc
            || self.calls.is_compiler(context.call);
        // A source that comes through a pipe cannot be searched.
        if context.file_names.is_some() && area == Area::Kernel && path.contains("/fd/") {
            self.note_hidden(context.call, vec![Base::Work]);
        }
        if !is_compiler || request.by_loader || area == Area::Kernel || tools::is_compiled(path) {
            return;
        }
        if area == Area::Writable(Base::Out) {
            self.calls.note_other(context.call, &Access::OutFolder);
        }
        let mut bases = self.bases_in_generated(context.call, path, area);
        if let Some(names) = &mut context.file_names {
            if let Some(name) = request.path.to_str().filter(|_| !request.was_relative) {
                names.add_name(name, self.areas.embedded_in(name.as_bytes()));
            }
            let is_toolchains = area == Area::Host && !self.areas.holds_an_input(path);
            bases.extend(names.add_source(path, is_toolchains));
        }
        self.note_hidden(context.call, bases);
    }

    /// Those whose paths are in a file that the action has written, as in a `config.h`.
    fn bases_in_generated(&self, call: Option<CallId>, path: &str, area: Area) -> Vec<Base> {
        let is_generated = matches!(area, Area::Writable(_))
            && (self.written.contains(path) || self.input_at(path, area).is_none());
        let mut readers = self
            .calls
            .chain(call)
            .take(self.calls.is_compiler(call).into());
        let is_own = readers.any(|(_, it)| it.files.get(path).is_some_and(|it| it.is_written));
        if is_generated && !is_own && Path::new(path).is_file() {
            let source = fs::read(path).unwrap_or_default();
            return self.areas.embedded_in(&without_included_paths(source));
        }
        Vec::new()
    }

    /// Those that its command line gives it.
    pub(super) fn hidden_bases(&self, invocation: &Invocation) -> impl Iterator<Item = Base> {
        let paths = &self.areas.paths;
        // A map of any other folder may take the start of the checkout's path, here or elsewhere.
        let tools = &self.areas.view.toolchain.readable;
        let is_foreign = |folder: &str| {
            folder.starts_with('/')
                && (paths.found_in(folder.as_bytes()).iter()).all(|it| *it == Base::Home)
                && !tools.iter().any(|it| within(it, folder).is_some())
        };
        let maps_foreign = invocation.own_maps().any(is_foreign);
        let is_hidden = move |base: &Base| {
            let is_checkout = matches!(base, Base::Work | Base::Root);
            paths.spellings(*base).iter().any(|it| {
                let is_above = |folder: &str| folder.len() < it.len() && it.starts_with(folder);
                invocation.may_encode(it)
                    || is_checkout && (maps_foreign || invocation.own_maps().any(is_above))
            })
        };
        let defined = invocation
            .definitions()
            .flat_map(|it| self.areas.embedded_in(it.as_bytes()));
        paths.bases().filter(is_hidden).chain(defined)
    }

    /// Those that a crate gets from `env!`. An optimiser may split a short one among instructions.
    pub(super) fn bases_in_variable(&self, invocation: &Invocation, name: &str) -> Vec<Base> {
        // This one is nearly always a way to a file, and a search finds it where it is not.
        let value = invocation.env.get(name).filter(|_| name != "OUT_DIR");
        value.map_or(Vec::new(), |it| self.areas.paths.found_in(it.as_bytes()))
    }

    /// A call has ended, or is left to itself, without telling which variables its crate reads.
    pub(super) fn note_unknown_variables(
        &mut self,
        around: Option<CallId>,
        invocation: &Invocation,
    ) {
        if invocation.tool == CallTool::Rustc && !invocation.is_probe() {
            self.note_hidden(around, vec![Base::Work]);
        }
    }

    /// Ties the action, and the calls `around` another, to the paths that this one may have hidden.
    pub(super) fn note_hidden(&mut self, around: Option<CallId>, bases: Vec<Base>) {
        for base in bases {
            self.calls.note_other(around, &Access::Location(base));
            // An action's outputs outlive its temporary folder, so they cannot count on its path.
            self.hidden_bases
                .extend((base != Base::Temp).then_some(base));
        }
    }
}

/// rustc takes the content of a file that a source includes, and not its path.
fn without_included_paths(mut source: Vec<u8>) -> Vec<u8> {
    for call in ["include!(", "include_bytes!(", "include_str!("] {
        for start in Vec::from_iter(memmem::find_iter(&source, call)) {
            let length = memchr::memchr2(b')', b'\n', &source[start..]).unwrap_or(0);
            source[start..start + length].fill(b' ');
        }
    }
    source
}
