//! The recorder's answers to the tracer.

use super::calls;
use super::{Area, Recorder, ThreadContext};
use crate::{Access, Base, Denial, Use};
use graph_action::layout::join;
use graph_cache::store::Content;
use graph_trace::{Address, Decision, Freedom, Observer, PathRequest, Start, Tid};
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

/// How many of its inputs an action of an `each` may read unseen.
const MOST_FILES_OF_EACH: usize = 4096;

impl Observer for Recorder<'_> {
    type Context = ThreadContext;

    fn access(&mut self, context: &mut ThreadContext, request: &PathRequest<'_>) -> Decision {
        let Some(path) = request.path.to_str() else {
            return self.judge_unnameable(context, request);
        };
        let other = if self.is_link_to_out(context, request, path) {
            self.areas.folders.out.clone()
        } else if let Some(private) = self.areas.redirected(path) {
            self.calls
                .note_other(context.call, &Access::Redirected(path.to_owned()));
            private
        } else {
            return self.judge(context, request, path);
        };
        match self.judge(context, request, &other) {
            Decision::Allow => Decision::Redirect(other.into()),
            verdict => verdict,
        }
    }

    fn preloads(&self, context: &ThreadContext) -> bool {
        self.may_preload && context.names_many_paths
    }

    fn freedoms(&self) -> Vec<(String, Freedom)> {
        self.areas.freedoms()
    }

    fn given_files(&self) -> (&str, Vec<&str>) {
        let (spec, folders) = (self.job.spec, self.areas.folders);
        // Nothing is hidden in a copy. Many small actions would each pay for the whole list.
        let most = match () {
            () if folders.copy.is_some() => 0,
            () if spec.outputs.is_shared => MOST_FILES_OF_EACH,
            () => usize::MAX,
        };
        let files = spec.inputs.iter().take(most);
        let files = files.filter(|it| matches!(it.content, Content::File { .. }));
        (&folders.work, files.map(|it| &*it.path).collect())
    }

    fn list(&mut self, context: &ThreadContext, folder: &Path) -> bool {
        let Some(folder) = folder.to_str().filter(|it| it.starts_with('/')) else {
            return false;
        };
        let area = self.areas.of(folder);
        let is_unkeyed =
            self.areas.is_shared_temp(folder) || self.calls.passes_over(context, folder);
        if !is_unkeyed && !self.is_hidden(folder, area) {
            self.note(context.call, folder, Use::List, false);
            self.note_mode(context, folder, true, false);
            self.seek(context, folder, area);
        }
        if area == Area::Workspace {
            self.note_cargos_view(context, folder, Use::List);
        }
        area == Area::Workspace
            || self.areas.is_root_of_copy(folder)
            || area == Area::Writable(Base::Out) && self.job.spec.outputs.is_shared
            || self.areas.is_shared_temp(folder)
    }

    fn shows(&self, context: &ThreadContext, folder: &Path, name: &OsStr) -> bool {
        match folder.to_str().zip(name.to_str()) {
            Some((folder, name)) if self.areas.is_shared_temp(folder) => {
                self.areas.leads_somewhere(&join(folder, name))
            }
            Some((folder, name)) => self.is_listed(context, folder, name),
            None => false,
        }
    }

    fn connect(&mut self, context: &ThreadContext, address: Address) {
        match address {
            Address::Internet if self.job.spec.policy.confined && !self.job.spec.policy.network => {
                self.wanted.insert(Denial::Network);
            }
            Address::Path(path) => {
                let is_own = path
                    .to_str()
                    .is_some_and(|it| matches!(self.areas.of(it), Area::Writable(_)));
                if calls::is_name_service(&path) || is_own && context.call.is_none() {
                    return;
                } else if let Some(path) = path.to_str().filter(|_| !path.exists()) {
                    return self.note_absent_socket(context, path);
                }
            }
            Address::Internet | Address::Other => {}
        }
        self.connected = true;
        self.calls.spoil(context.call, "it connected to a socket");
    }

    fn refused_io_uring(&mut self, context: &ThreadContext) {
        self.refused_io_uring |= !context.only_probes_io_uring;
    }

    fn started(&mut self, context: &mut ThreadContext, process: Tid) -> Start {
        let Some(program) = context.starting.take() else {
            return Start::Run;
        };
        context.is_static = self.interpreter(&program[1]).is_none();
        // The kernel may have chosen an emulator for it.
        if let Ok(running) = fs::read_link(format!("/proc/{process}/exe"))
            && let Some(running) = running
                .to_str()
                .filter(|it| *it != program[1] && Path::new(it).exists())
        {
            self.note(context.call, running, Use::Read, false);
        }
        self.start(context, process, &program)
    }

    fn is_listening(&self, context: &ThreadContext, thread: Tid, descriptor: i32) -> bool {
        self.calls.is_listening(context.call, thread, descriptor)
    }

    fn printed(
        &mut self,
        context: &ThreadContext,
        thread: Tid,
        descriptor: i32,
        bytes: Option<&[u8]>,
    ) {
        self.calls.printed(context.call, thread, descriptor, bytes);
    }

    fn exiting<'c>(
        &mut self,
        context: &ThreadContext,
        process: Tid,
        code: i32,
        others: impl Iterator<Item = &'c ThreadContext>,
    ) {
        self.finish_call(context.call, process, Some(code), others.map(|it| it.call));
    }

    fn interrupted(&mut self, context: &ThreadContext) {
        // A script takes a probe that was killed for one that failed, and goes on.
        (self.calls).spoil(
            context.call,
            "one of its processes was told to end, or could not print",
        );
    }

    fn ended(&mut self, context: &ThreadContext, process: Tid) {
        self.finish_call(context.call, process, None, std::iter::empty());
    }
}
