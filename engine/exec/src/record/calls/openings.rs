//! What it means that a particular tool opens a particular file.

use super::CallTool;
use super::tools::Questions;
use crate::record::{Area, Recorder, ThreadContext};
use crate::{Access, Base, Uncacheable};
use graph_action::layout::split;
use graph_trace::{Operation, PathRequest};

impl Recorder<'_> {
    /// A file that is there is about to be read or started. `path` is real.
    pub(crate) fn note_opening(
        &mut self,
        context: &mut ThreadContext,
        request: &PathRequest<'_>,
        path: &str,
        area: Area,
    ) {
        if context.tool == CallTool::Cargo {
            self.fetch_for(path, area);
        }
        // One that Cargo has only just made is no input yet.
        if area == Area::Unkeyed && split(path).1 == "Cargo.lock" && !context.is_steps_cargo() {
            (self.calls).spoil(context.call, "it read a lock file that is new");
            self.uncacheable = Some(Uncacheable::Changed(path.to_owned()));
        }
        if request.operation == Operation::Read {
            self.note_reading(context, path, area);
            self.note_source(context, request, path, area);
            context.goes_by_contents |= context
                .tool
                .goes_by_contents_after(path, area == Area::Host);
        }
        if request.by_loader && context.tool == CallTool::Rustc && area != Area::Host {
            self.note_macro(context.call, path);
        }
        let is_code = request.by_loader || request.operation == Operation::Run;
        let is_own_code = is_code && (area != Area::Host || self.areas.holds_an_input(path));
        if is_own_code || context.tool.may_read_variables_for(path) {
            self.calls.note_own_code(context.call);
        }
    }

    /// For `#pragma once`, gcc takes two files for one if they have the same content and time.
    fn is_copy_of_a_header(&mut self, path: &str, area: Area) -> bool {
        let input = self
            .input_at(path, area)
            .filter(|_| self.areas.folders.copy.is_some());
        input
            .and_then(|it| it.content.file_digest())
            .is_some_and(|content| {
                self.headers
                    .entry(content)
                    .or_insert_with(|| path.to_owned())
                    != path
            })
    }

    /// Cargo is offline, so what a file will have it ask for is downloaded now.
    fn fetch_for(&mut self, path: &str, area: Area) {
        let has_fetched = self.cargo.is_some_and(|cargo| match area {
            Area::Host => cargo.fetch_for(self.job, path),
            Area::Workspace | Area::Writable(Base::Work) => {
                cargo.fetch_for(self.job, &self.areas.name(path, area).1)
            }
            _ => false,
        });
        if has_fetched {
            let view = self.areas.view;
            view.host.forget();
            (self.host_files).retain(|it, _| view.in_downloads(it).is_none());
        }
    }

    fn note_reading(&mut self, context: &ThreadContext, path: &str, area: Area) {
        // A helper's script may ask too.
        let is_helper = context.tool == CallTool::Other && self.calls.is_configure(context.call);
        if context.tool == CallTool::Configure && area != Area::Kernel
            || is_helper && area.has_inputs()
        {
            let is_systems = self.areas.view.host.system.contains(path.as_ref());
            let asks = Questions::in_file(path, is_systems);
            (self.calls).for_each_around(context.call, |call| call.asks_for_sizes |= asks.size);
            if asks.age && self.areas.folders.copy.is_some() {
                self.note_other(context.call, Access::InputAges);
            }
        }
        if context.file_names.is_some() && self.is_copy_of_a_header(path, area) {
            self.note_other(context.call, Access::InputAges);
        }
        self.note_reading_by_rustc(context, path, area);
    }
}
