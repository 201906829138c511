//! What it means that a process names a path: the access to note, and whether it may go on.

use super::calls::{CallTool, PAST_SYSTEM_PROGRAMS};
use super::{Area, Recorder, ThreadContext};
use crate::access::{FileInfo, LIBRARY_CACHE, interpreter_of};
use crate::{Access, Base, Denial, Use};
use graph_action::Origin;
use graph_action::layout::split;
use graph_cache::walk::{End, Found};
use graph_process::masked;
use graph_trace::{Decision, Operation, PathRequest, Tid, Untraceable};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The kernel's own limit on a chain of interpreters, and the loader at its end.
const MOST_INTERPRETERS: usize = 6;

impl Recorder<'_> {
    pub(super) fn judge(
        &mut self,
        context: &mut ThreadContext,
        request: &PathRequest<'_>,
        path: &str,
    ) -> Decision {
        let operation = request.operation;
        let (end, climbed) = self.resolve(context, request.thread, path, request.follows);
        let area = self.areas.of(&end.path);
        if request.is_late && self.may_have_changed(request, &end, area) {
            self.note_change(context.call, &end.path, area);
        }
        if area == Area::Kernel && operation != Operation::Look && operation != Operation::Stat {
            self.calls.note_kernel_file(context.call, &end.path);
        }
        if self.areas.holds_unkeyed_data(&end.path, area) {
            (self.calls).spoil(context.call, "it used a board's files or shared memory");
        }
        if area == Area::Kernel && self.shows_a_secret(request.thread, &end.path) {
            return Decision::Fail(libc::EACCES);
        }
        if request.by_loader && !context.is_static && area == Area::Host && path.contains(".so") {
            if path == LIBRARY_CACHE {
                return Decision::Allow;
            }
            self.note_library(context.call, split(path).1);
        }
        let is_hidden = self.is_hidden(
            &end.path[..end.reached],
            self.areas.of(&end.path[..end.reached]),
        );
        if is_hidden
            && end.found != Found::Absent
            && matches!(operation, Operation::Look | Operation::Stat)
        {
            return Decision::Allow;
        }
        let how = match operation {
            Operation::Stat if self.calls.stats_only_to_look(context, &end.path) => Use::Size,
            Operation::Read if self.is_keyed_by_meaning(context, &end.path, area) => Use::Size,
            Operation::Move if end.found == Found::Folder => Use::Tree,
            Operation::Remove | Operation::Replace if end.found == Found::Folder => Use::List,
            Operation::Stat | Operation::Read
                if area == Area::Workspace && self.calls.ignores_modes(context) =>
            {
                Use::Compile
            }
            Operation::Stat
            | Operation::Read
            | Operation::Run
            | Operation::Change
            | Operation::Move => Use::Read,
            Operation::Look
            | Operation::MakeUnnamed
            | Operation::Make
            | Operation::Replace
            | Operation::Remove => Use::Look,
        };
        let is_probe = matches!(operation, Operation::Look | Operation::Stat);
        let (folder, name) = split(&end.path);
        let may_be_a_crate = is_probe && name.starts_with("lib") && !name.ends_with(".rs");
        if !(may_be_a_crate && self.calls.passes_over(context, folder)) {
            self.note(context.call, &end.path, how, climbed);
        }
        // Every shell asks about its folder, and the root's mode differs by how it was made.
        if how == Use::Read && end.path != self.areas.folders.work {
            self.note_mode(context, &end.path, end.found == Found::Folder, climbed);
        }
        self.note_implied(context, operation, path, &end, area);
        if context.tool == CallTool::Cargo && !is_hidden {
            self.note_resolving(context, operation, &end.path, area);
        }
        let is_missed = operation == Operation::Read
            && end.found == Found::Absent
            && context.tool != CallTool::Cargo;
        if is_missed && area == Area::Writable(Base::Work) {
            self.missed.insert(self.areas.name(&end.path, area).1);
        }
        let writes = match operation {
            Operation::MakeUnnamed => false,
            Operation::Make => end.found == Found::Absent,
            Operation::Remove | Operation::Move => end.found != Found::Absent,
            _ => operation.writes(),
        };
        if end.found == Found::Absent && !writes {
            self.seek(context, &end.path, area);
        }
        let has_folder = end.reached == end.path.len();
        if writes && has_folder {
            self.note_write(context.call, &end.path);
        }
        if matches!(operation, Operation::Read | Operation::Run) && end.found == Found::Other {
            self.note_opening(context, request, &end.path, area);
            if area == Area::Host {
                self.note_refusal(context, operation, &end.path);
            }
        }
        if operation == Operation::Run && end.found == Found::Other {
            if self.needs_privileges(&end.path) {
                return Decision::GiveUp(Untraceable::NeedsPrivileges);
            }
            context.starting = Some([path.to_owned(), end.path.clone()].into());
            self.note_interpreters(context, request.thread, &end.path);
        }
        match area {
            // Landlock lets a file's mode and times be changed.
            Area::Workspace | Area::Host
                if writes && end.found != Found::Absent && self.job.spec.policy.confined =>
            {
                Decision::Fail(libc::EACCES)
            }
            _ if !is_hidden => Decision::Allow,
            // It would keep what another action has written there.
            Area::Writable(_)
                if operation == Operation::Change && Path::new(&end.path).is_file() =>
            {
                Decision::Fail(libc::EACCES)
            }
            Area::Writable(_) if writes && has_folder => Decision::Allow,
            _ if writes && has_folder => Decision::Fail(libc::EACCES),
            _ => self.withhold(context, &end, area, is_probe),
        }
    }

    /// Anyone may read a command line, and so copy another action's secret into a shared result.
    fn shows_a_secret(&self, thread: Tid, path: &str) -> bool {
        let holds_one = |line: String| masked(&line) != line;
        !self.job.is_private
            && path.ends_with("/cmdline")
            && !path.starts_with(&format!("/proc/{thread}/"))
            && fs::read(path).is_ok_and(|it| holds_one(String::from_utf8_lossy(&it).into()))
    }

    /// A test has listed this folder, or has not found this path.
    pub(super) fn seek(&mut self, context: &ThreadContext, path: &str, area: Area) {
        if context.is_in_test && context.tool != CallTool::Cargo && area.has_inputs() {
            self.note_other(context.call, Access::Sought(self.areas.name(path, area).1));
        }
    }

    /// Whether a path may no longer be as a process found it, which did not wait to be recorded.
    fn may_have_changed(&mut self, request: &PathRequest<'_>, end: &End, area: Area) -> bool {
        if request.found_nothing {
            return end.found != Found::Absent;
        } else if area != Area::Host || self.areas.view.in_downloads(&end.path).is_some() {
            // A write by the action waits for the log, and inputs are checked at the end.
            return false;
        }
        self.has_late_reads = true;
        let last_there = match end.found {
            Found::Absent => split(&end.path[..end.reached]).0,
            _ => &end.path,
        };
        self.host_file(last_there).info.changed >= self.began
    }

    /// Whether the crate graph stands for this reading, which it does only for the step's own Cargo.
    fn is_keyed_by_meaning(&self, context: &ThreadContext, path: &str, area: Area) -> bool {
        context.is_steps_cargo()
            && !context.goes_by_contents
            && (self.input_at(path, area)).is_some_and(|it| it.origin == Origin::Manifest)
    }

    /// Notes what an operation tells beside the state of its path.
    fn note_implied(
        &mut self,
        context: &ThreadContext,
        operation: Operation,
        named: &str,
        end: &End,
        area: Area,
    ) {
        if operation.writes() && end.found == Found::Absent {
            self.note(context.call, split(&end.path).0, Use::Look, false);
        } else if matches!(operation, Operation::Stat | Operation::Read)
            && self.areas.folders.copy.is_some()
            && self.calls.may_compare_ages(context)
            && (!self.others.contains(&Access::InputAges) || context.call.is_some())
            && matches!(area, Area::Writable(_))
        {
            self.note_other(context.call, Access::InputAges);
        }
        if let Some(name) = named.strip_prefix(PAST_SYSTEM_PROGRAMS) {
            (self.calls).note_other(context.call, &Access::Program(name.to_owned()));
        }
    }

    fn withhold(
        &mut self,
        context: &ThreadContext,
        end: &End,
        area: Area,
        is_probe: bool,
    ) -> Decision {
        // Cargo tries many files that it can do without.
        if area == Area::Workspace && context.tool != CallTool::Cargo {
            let name = self.areas.name(&end.path, area).1;
            let is_placed = self.job.spec.inputs.get(&name).is_some();
            self.wanted.insert(if is_placed {
                Denial::Placed(name)
            } else if is_probe {
                Denial::Look(name)
            } else {
                Denial::Read(name)
            });
        }
        Decision::Fail(libc::ENOENT)
    }

    fn note_refusal(&mut self, context: &ThreadContext, operation: Operation, path: &str) {
        if !self.areas.view.may_read(path) && context.tool != CallTool::Cargo {
            self.wanted.insert(Denial::Outside {
                path: path.to_owned(),
                is_program: operation == Operation::Run,
            });
        }
    }

    /// The sandbox neither hides nor redirects a socket, so only the disk says whether it is there.
    pub(super) fn note_absent_socket(&mut self, context: &ThreadContext, path: &str) {
        let (end, climbed) = self.resolve(context, 0, path, true);
        match self.areas.of(&end.path) {
            Area::Workspace => self.note_host(context.call, &end.path, Use::Look, climbed),
            _ => self.note(context.call, &end.path, Use::Look, climbed),
        }
    }

    fn needs_privileges(&self, program: &str) -> bool {
        !self.job.spec.policy.confined
            && !rustix::process::geteuid().is_root()
            && FileInfo::of(program).mode & (libc::S_ISUID | libc::S_ISGID) != 0
    }

    pub(super) fn interpreter(&mut self, program: &str) -> Option<String> {
        match self.areas.of(program) {
            Area::Host => self.host_file(program).interpreter(program),
            _ => interpreter_of(program),
        }
    }

    /// The kernel opens these unseen.
    pub(crate) fn note_interpreters(
        &mut self,
        context: &ThreadContext,
        thread: Tid,
        program: &str,
    ) {
        let mut program = program.to_owned();
        for depth in 0..MOST_INTERPRETERS {
            let Some(mut interpreter) = self.interpreter(&program) else {
                return;
            };
            if depth > 0 {
                self.calls.note_own_code(context.call);
            }
            if !interpreter.starts_with('/') {
                interpreter = format!("/proc/self/cwd/{interpreter}");
            }
            let (end, climbed) = self.resolve(context, thread, &interpreter, true);
            self.note(context.call, &end.path, Use::Read, climbed);
            if self.areas.of(&end.path) == Area::Host
                && !self.areas.view.may_read(&end.path)
                && end.found == Found::Other
            {
                self.wanted.insert(Denial::Outside {
                    path: interpreter,
                    is_program: true,
                });
            }
            program = end.path;
        }
    }

    /// No input has such a name, so it can only be one that the action makes itself.
    pub(super) fn judge_unnameable(
        &mut self,
        context: &ThreadContext,
        request: &PathRequest<'_>,
    ) -> Decision {
        let bytes = request.path.as_os_str().as_bytes();
        let text = bytes.utf8_chunks().next().map_or("", |it| it.valid());
        let (end, _) = self.resolve(context, request.thread, split(text).0, true);
        match self.areas.of(&end.path) {
            Area::Workspace => Decision::Fail(libc::ENOENT),
            Area::Writable(_) if !bytes[text.len()..].windows(3).any(|it| it == b"/..") => {
                self.calls
                    .spoil(context.call, "it used a name that is not UTF-8");
                Decision::Allow
            }
            _ => Decision::GiveUp(Untraceable::HidesPaths),
        }
    }
}
