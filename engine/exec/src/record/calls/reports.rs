//! Tells the build of each call that has ended.

use super::{CallId, CallTool, Invocation};
use crate::record::Recorder;
use crate::{CallReport, Compile};
use std::time::Duration;

/// A [`Compile`]'s folder and then its arguments, with this action's folders taken out.
pub(super) type KeptCompile = Vec<Vec<u8>>;

impl Recorder<'_> {
    pub(super) fn report(
        &mut self,
        around: Option<CallId>,
        invocation: &Invocation,
        reason: Option<String>,
        duration: Duration,
    ) {
        let root = &self.areas.view.host.location.root;
        let work = &self.areas.folders.work;
        if !invocation.is_probe() {
            let report = CallReport {
                name: invocation.name(work),
                reason,
                duration,
                counts: invocation.tool != CallTool::Configure,
                compile: invocation.compile(work, root),
            };
            self.tell(around, report);
        }
    }

    /// Those that a replayed build script had started belong in the compilation database too.
    pub(super) fn report_inner(&mut self, around: Option<CallId>, kept: &KeptCompile) {
        let restore = |word: &Vec<u8>| String::from_utf8(self.areas.paths.restore(word)?).ok();
        let words: Option<Vec<String>> = kept.iter().map(restore).collect();
        if let Some([folder, args @ ..]) = words.as_deref() {
            let report = CallReport {
                name: args.first().cloned().unwrap_or_default(),
                reason: None,
                duration: Duration::ZERO,
                counts: false,
                compile: Some(Compile {
                    folder: folder.clone(),
                    args: args.to_vec(),
                }),
            };
            self.tell(around, report);
        }
    }

    fn tell(&mut self, around: Option<CallId>, report: CallReport) {
        if let Some(Compile { folder, args }) = &report.compile {
            let words = [folder].into_iter().chain(args);
            let kept = words.map(|it| self.areas.paths.normalize(it.as_bytes()).into_owned());
            (self.calls).for_each_around(around, |call| call.compiles.push(kept.clone().collect()));
        }
        self.job.listener.called(report);
    }
}
