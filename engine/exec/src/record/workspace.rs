//! What a process finds at a path, and the walk that gets it there.

use super::calls::{CallTool, holds_cargo_targets};
use super::{Area, Recorder, ThreadContext};
use crate::access::within;
use crate::{Access, Base, Use};
use graph_action::Input;
use graph_action::layout::{OUT, STATE, ancestors, join, split};
use graph_cache::store::Content;
use graph_cache::walk::{End, Found, PathVisitor, walk_from};
use graph_trace::{Operation, PathRequest, Tid};
use std::path::Path;

/// How the kernel marks the link to an open file that has no name left.
const DELETED: &str = " (deleted)";

struct Walker<'w, 'a> {
    recorder: &'w mut Recorder<'a>,
    context: &'w ThreadContext,
    thread: Tid,
    /// It has left the root through `..`.
    has_climbed: bool,
    /// It has followed a symlink that is an input.
    has_followed_input: bool,
}

impl Recorder<'_> {
    /// Where a path leads for a thread, and whether it climbs out of the root. Notes each symlink.
    pub(super) fn resolve(
        &mut self,
        context: &ThreadContext,
        thread: Tid,
        path: &str,
        follows: bool,
    ) -> (End, bool) {
        let known = ancestors(path).find(|it| self.real_folders.contains(*it));
        let mut walker = Walker {
            recorder: self,
            context,
            thread,
            has_climbed: false,
            has_followed_input: false,
        };
        let end = walk_from(known.map_or(0, str::len), path, follows, &mut walker);
        (end, walker.has_climbed)
    }

    /// In a private copy, `{{out}}` is a symlink. Only `readlink` is to know, or `find` would not
    /// enter it, and `rm` would take it away.
    pub(super) fn is_link_to_out(
        &mut self,
        context: &ThreadContext,
        request: &PathRequest<'_>,
        path: &str,
    ) -> bool {
        let (folders, out) = (self.areas.folders, &self.job.spec.outputs.folder);
        folders.copy.is_some()
            && !request.follows
            && request.operation != Operation::Look
            && split(path).1 == split(out).1
            && self.resolve(context, request.thread, path, false).0.path == join(&folders.work, out)
    }

    /// Whether no symlink lies on the way to a path in one of the action's own folders.
    pub(crate) fn has_real_way(&mut self, path: &str) -> bool {
        let folder = split(path).0;
        let area = self.areas.of(folder);
        if !matches!(area, Area::Writable(_)) || self.real_folders.contains(folder) {
            return true;
        } else if !self.has_real_way(folder) {
            return false;
        }
        let found = Found::on_disk(folder);
        if found == Found::Folder && !self.is_hidden(folder, area) {
            self.real_folders.insert(folder.to_owned());
        }
        !matches!(found, Found::Link(_))
    }

    pub(super) fn input_at(&self, path: &str, area: Area) -> Option<&Input> {
        let name = area.has_inputs().then(|| self.areas.name(path, area).1)?;
        self.job.spec.inputs.get(&name)
    }

    /// For a path of the [workspace](Area::Workspace).
    pub(crate) fn find_input(&self, path: &str) -> Found {
        let (location, inputs) = (&self.areas.view.host.location, &self.job.spec.inputs);
        if let Some(out) = &location.linked_out
            && within(&location.root, path) == Some(OUT)
        {
            return Found::Link(out.clone());
        }
        let name = location.inside(path).unwrap_or_default();
        // One that `at=` has placed is only in the private copy.
        let is_here = |input: &Input| input.placed_from.is_none();
        match inputs
            .get(&name)
            .filter(|it| is_here(it))
            .map(|it| &it.content)
        {
            Some(Content::File { .. }) => Found::Other,
            Some(Content::Symlink { target }) => Found::Link(target.clone()),
            Some(Content::Folder { .. }) => Found::Folder,
            None if inputs.beneath(&name).any(|it| is_here(it.1))
                || self.areas.leads_somewhere(path) =>
            {
                Found::Folder
            }
            None => Found::Absent,
        }
    }

    /// Whether the action is told that nothing is at this path, whatever is on disk.
    pub(crate) fn is_hidden(&self, path: &str, area: Area) -> bool {
        match area {
            Area::Workspace => self.find_input(path) == Found::Absent,
            Area::Writable(Base::Out) => self.is_anothers_output(path),
            _ => false,
        }
    }

    fn is_anothers_output(&self, path: &str) -> bool {
        let outputs = &self.job.spec.outputs;
        let name = within(&self.areas.folders.out, path).unwrap_or_default();
        let is_related = |own: &String| within(own, name).or(within(name, own)).is_some();
        // A folder that it has made may have had its files before it got that name.
        let is_made = |path: &str| self.written.contains(path);
        outputs.is_shared
            && !name.is_empty()
            && !outputs.declared().any(is_related)
            && !is_made(path)
            && !ancestors(path).any(|it| is_made(it) && !self.holds_declared(it))
    }

    fn holds_declared(&self, folder: &str) -> bool {
        let name = within(&self.areas.folders.out, folder).unwrap_or_default();
        name.is_empty()
            || self
                .job
                .spec
                .outputs
                .declared()
                .any(|own| within(name, own).is_some())
    }

    /// Cargo cannot load a workspace without seeing which targets each member has.
    fn looks_at_the_disk(&self, context: &ThreadContext, path: &str) -> bool {
        let is_source =
            |name: String| within(OUT, &name).is_none() && !name.split('/').any(|it| it == ".git");
        context.tool == CallTool::Cargo
            && self
                .areas
                .view
                .host
                .location
                .inside(path)
                .is_some_and(is_source)
    }

    /// What Cargo finds at a hidden path: folders, and the names of Rust files.
    fn cargo_may_see(&self, context: &ThreadContext, path: &str) -> Option<Found> {
        let found = self
            .looks_at_the_disk(context, path)
            .then(|| Found::on_disk(path));
        found.filter(|it| {
            *it != Found::Absent && (path.ends_with(".rs") || Path::new(path).is_dir())
        })
    }

    /// For a step's own Cargo the crate graph stands for this: a fact holds what Cargo might refuse,
    /// and one names each target that it would try to build from a hidden source.
    pub(super) fn note_cargos_view(&mut self, context: &ThreadContext, path: &str, how: Use) {
        if self.looks_at_the_disk(context, path) && !context.is_steps_cargo() {
            self.note_host(context.call, path, how, false);
        }
    }

    pub(crate) fn is_listed(&self, context: &ThreadContext, folder: &str, name: &str) -> bool {
        let path = join(folder, name);
        let (area, from_root) = (
            self.areas.of(&path),
            self.areas.view.host.location.inside(&path),
        );
        // Which of these there are depends on what else has been built.
        if from_root.is_some_and(|it| it == OUT || it == STATE)
            || name == OUT && self.areas.is_root_of_copy(folder)
        {
            return false;
        }
        // `cargo package` takes all that it sees, and the crate graph knows only of targets.
        let is_shown = |found| found != Found::Other || holds_cargo_targets(folder);
        !self.is_hidden(&path, area)
            || area == Area::Workspace && self.cargo_may_see(context, &path).is_some_and(is_shown)
    }
}

impl PathVisitor for Walker<'_, '_> {
    fn find(&mut self, path: &str) -> Found {
        let (area, recorder) = (self.recorder.areas.of(path), &mut *self.recorder);
        // In a copy of the checkout, the same way leads to this one.
        if (self.has_climbed || self.has_followed_input)
            && path == recorder.areas.view.host.location.root
        {
            recorder.note_other(self.context.call, Access::RootName);
        }
        let found = match area {
            Area::Host => recorder.host_file(path).info.found.clone(),
            Area::Workspace => match recorder.find_input(path) {
                Found::Absent => {
                    recorder.note_cargos_view(self.context, path, Use::Look);
                    return (recorder.cargo_may_see(self.context, path)).unwrap_or(Found::Absent);
                }
                // A private copy has the file in the place of such a link.
                Found::Other if recorder.areas.folders.copy.is_some() => {
                    recorder.note_host(self.context.call, path, Use::Look, false);
                    Found::Other
                }
                found => found,
            },
            Area::Kernel => match path {
                "/proc" | "/dev" | "/sys" => Found::Folder,
                "/proc/self" | "/proc/thread-self" => Found::Link(self.thread.to_string()),
                // Nothing in it leads out.
                _ if path.starts_with("/sys/") => Found::Other,
                _ => match Found::on_disk(path) {
                    Found::Link(target)
                        if target.ends_with(DELETED) || split(&target).1.contains(":[") =>
                    {
                        Found::Other
                    }
                    found => found,
                },
            },
            area if recorder.is_hidden(path, area) => Found::Absent,
            Area::Writable(_) | Area::Unkeyed => Found::on_disk(path),
        };
        if found == Found::Folder && area != Area::Kernel {
            recorder.real_folders.insert(path.to_owned());
        }
        found
    }

    fn follow(&mut self, link: &str) {
        let area = self.recorder.areas.of(link);
        self.has_followed_input |= self.recorder.input_at(link, area).is_some();
        // A compiler names a source by the link.
        if within(&self.recorder.areas.folders.out, link).is_some() {
            (self.recorder.calls).note_other(self.context.call, &Access::OutFolder);
        }
        (self.recorder.calls).note_kernel_file(self.context.call, link);
        self.recorder
            .note(self.context.call, link, Use::Look, self.has_climbed);
    }

    fn leave(&mut self, folder: &str) {
        if !folder.is_empty() {
            self.recorder
                .note(self.context.call, folder, Use::Look, self.has_climbed);
        }
        if folder == self.recorder.areas.folders.out {
            (self.recorder.calls).note_other(self.context.call, &Access::OutFolder);
        }
        self.has_climbed |= folder == self.recorder.areas.view.host.location.root;
    }
}
