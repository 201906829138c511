//! Passes on what an action says while it runs, and keeps it.

use super::ActionRunner;
use crate::target::{HeldInputs, Keyed, ResolvedTarget};
use crate::{CallReport, Event};
use graph_action::{ActionSpec, Input};
use graph_cache::store::LogWriter;
use graph_plan::layout::STATE;
use graph_process::{Secrets, masked};
use parking_lot::Mutex;
use std::thread::ThreadId;

/// For one attempt.
pub(super) struct AttemptListener<'l, 'a> {
    pub runner: &'l ActionRunner<'l, 'a>,
    pub target: &'l ResolvedTarget<'a>,
    pub action: &'l Keyed,
    pub spec: &'l ActionSpec,
    pub held: &'l HeldInputs<'a>,
    /// It runs on one of the pool's local workers.
    pub has_a_place: bool,
    pub thread: ThreadId,
    pub heard: Mutex<Heard>,
}

#[derive(Default)]
pub(super) struct Heard {
    pub log: LogWriter,
    pub calls: Vec<CallReport>,
    secrets: Secrets,
}

impl Heard {
    pub(super) fn append(&mut self, later: Self) {
        match self.log.is_empty() {
            true => self.log = later.log,
            false => _ = later.log.write_to(&mut self.log),
        }
        self.calls.extend(later.calls);
    }
}

impl AttemptListener<'_, '_> {
    fn print(&self, bytes: &[u8], is_last: bool) {
        let heard = &mut *self.heard.lock();
        let bytes = heard.secrets.mask(bytes, is_last);
        if !bytes.is_empty() {
            heard.log.push(&bytes);
            (self.runner.context.sink)(&Event::Output {
                action: self.target.name(self.action),
                run: self.thread,
                bytes: &bytes,
            });
        }
    }

    pub(super) fn finish(self) -> Heard {
        // This lets out what might have been the start of a secret.
        self.print(&[], true);
        self.heard.into_inner()
    }
}

impl graph_exec::Listener for AttemptListener<'_, '_> {
    fn started(&self) {
        let (context, mut heard) = (self.runner.context, self.heard.lock());
        (heard.log, heard.secrets) = (
            LogWriter::new(context.host.root.join(STATE)),
            Secrets::remembered(),
        );
        let (action, reasons) = (self.target.name(self.action), &self.action.reasons);
        (context.sink)(&Event::Started {
            action,
            reasons,
            commands: &|| self.spec.lines(),
        });
    }

    fn printed(&self, bytes: &[u8]) {
        self.print(bytes, false);
    }

    fn environment(&self, variables: &[(String, String)]) {
        let action = self.target.name(self.action);
        (self.runner.context.sink)(&Event::Environment { action, variables });
    }

    fn last_line(&self, line: &[u8]) {
        // The line may end within a secret.
        let line = &Secrets::remembered().mask(line, false);
        let action = self.target.name(self.action);
        (self.runner.context.sink)(&Event::LastLine { action, line });
    }

    fn progressed(&self, bytes: u64, total: Option<u64>) {
        (self.runner.context.sink)(&Event::Progress {
            action: self.target.name(self.action),
            bytes,
            total,
        });
    }

    fn called(&self, mut call: CallReport) {
        let compile = call.compile.iter_mut();
        let words = compile.flat_map(|it| it.args.iter_mut().chain([&mut it.folder]));
        for text in words.chain(&mut call.reason).chain([&mut call.name]) {
            *text = masked(text).into_owned();
        }
        (self.runner.context.sink)(&Event::Called {
            action: self.target.name(self.action),
            call: &call,
        });
        self.heard.lock().calls.push(call);
    }

    fn warn(&self, text: &str) {
        self.runner.context.warn(text);
    }

    fn step_aside(&self, wait: &mut dyn FnMut()) {
        if self.has_a_place {
            (self.runner.step_aside)(wait)
        } else {
            wait()
        }
    }

    fn is_unchanged(&self, input: &Input) -> bool {
        self.target
            .is_unchanged(self.runner.context.host, self.held, input)
    }
}
