//! rustc's incremental state, which is in no key and so must not change a result.
//!
//! rustc knows what its sources and macros read. It does not know what the assembler reads for
//! `.incbin` or `.include`, and would use the old object without opening those files again. Nor does
//! it notice an edit to a target that it found through `RUST_TARGET_PATH`.

use super::tools::Invocation;
use super::{Call, CallId, CallTool, line_breaks};
use crate::record::{Area, Recorder, ThreadContext};
use graph_action::layout::{join, split};
use std::fs;
use std::path::Path;

/// A file that says that the state beside it is not to be used again.
const DISTRUSTED: &str = "distrusted";

impl Recorder<'_> {
    /// Before a call runs.
    pub(super) fn check_incremental(&mut self, invocation: &Invocation) {
        let Some(folder) = invocation.incremental_folder(self.areas.folders) else {
            return;
        };
        let is_safe = *self.calls.is_state_safe.get_or_insert_with(|| {
            let view = self.areas.view;
            let sources = view
                .spec
                .inputs
                .iter()
                .filter(|it| it.path.ends_with(".rs"));
            let sources = sources.map(|it| (it, view.host.location.absolute(it.real_path())));
            line_breaks::check(split(&folder).0.as_ref(), &Vec::from_iter(sources)).is_ok()
        });
        let starts_anew = self.job.calls.is_some_and(|it| !it.looks_up());
        if !is_safe || starts_anew || Path::new(&folder).join(DISTRUSTED).exists() {
            _ = graph_process::remove_tree(folder.as_ref());
        }
        // The record does not have these sources.
        if !is_safe {
            self.distrust_incremental(invocation);
        }
    }

    pub(super) fn distrust_incremental(&self, invocation: &Invocation) {
        if let Some(folder) = invocation.incremental_folder(self.areas.folders) {
            _ = fs::create_dir_all(&folder);
            _ = fs::write(join(&folder, DISTRUSTED), "");
        }
    }

    pub(crate) fn note_dep_info(&mut self, call: Option<CallId>, written: &str) {
        if let Some(call) = call.and_then(|id| self.calls.running.get_mut(&id)) {
            call.is_generating_code |= call.invocation.lists_dependencies(written);
        }
    }

    /// A process is about to read a regular file.
    pub(crate) fn note_reading_by_rustc(&self, context: &ThreadContext, path: &str, area: Area) {
        // Lints and messages quote the sources of other crates.
        let is_published = || {
            area == Area::Host
                && (path.contains("/lib/rustlib/") || self.areas.view.in_downloads(path).is_some())
        };
        let is_rusts = || {
            path.ends_with(".rlib")
                || path.ends_with(".rmeta")
                || path.ends_with(".rs") && is_published()
        };
        let is_late = |call: &Call| {
            call.is_generating_code
                && !is_rusts()
                && !call.files.get(path).is_some_and(|it| it.is_written_late)
        };
        if let Some((_, call)) = self.calls.chain(context.call).next()
            && context.tool == CallTool::Rustc
            && !matches!(area, Area::Kernel | Area::Unkeyed)
            && (is_late(call) || call.invocation.has_named_target_in(path))
        {
            self.distrust_incremental(&call.invocation);
        }
    }
}
