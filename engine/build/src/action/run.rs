//! One action's attempts.

use super::ActionRunner;
use super::listener::{AttemptListener, Heard};
use super::on_worker::Sender;
use crate::cache::ActionCalls;
use crate::context::Context;
use crate::target::{HeldInputs, Keyed, Pending, ResolvedTarget};
use crate::tools::values_of;
use crate::tracing::can_trace;
use crate::{Cancel, Force, IN_TASK};
use graph_action::{ActionError, ActionSpec};
use graph_exec::{Access, ActionResult, Board, Job, Tracing, Worker, outputs};
use parking_lot::Mutex;

/// One action while it runs.
pub(super) struct Run<'r, 'a> {
    pub runner: &'r ActionRunner<'r, 'a>,
    pub pending: &'r Pending<'a>,
    pub context: &'r Context<'a>,
    pub target: &'r ResolvedTarget<'a>,
    pub action: &'r Keyed,
    pub held: HeldInputs<'a>,
    pub heard: Heard,
    /// How many attempts have failed.
    pub retries: u32,
}

impl<'r, 'a> Run<'r, 'a> {
    pub(super) fn new(runner: &'r ActionRunner<'r, 'a>, pending: &'r Pending<'a>) -> Self {
        let (context, target, action) = (runner.context, &pending.results.target, &pending.action);
        Self {
            runner,
            pending,
            context,
            target,
            action,
            held: HeldInputs::default(),
            heard: Heard::default(),
            retries: 0,
        }
    }

    /// Runs it on this machine.
    pub(super) fn here(&mut self, worker: &mut Worker) -> ActionResult {
        match self.target.hold_inputs(
            self.context,
            &self.action.spec.inputs.own,
            self.runner.step_aside,
        ) {
            Ok(held) => self.held = held,
            Err(error) => return error.into(),
        }
        let attempt = |run: &Self| match run.target.recipe().needs.is_empty() {
            true => Some(run.execute(worker, &run.action.spec, None, run.context.cancel)),
            false => Some(run.on_boards()),
        };
        self.attempts(attempt)
            .expect("this machine declines nothing")
    }

    /// Runs it on a server's worker. Whatever goes wrong on the way, that gives `None`.
    pub(super) fn on_worker(&mut self) -> Option<ActionResult> {
        let (context, target) = (self.context, self.target);
        let (client, workers) = context
            .remote
            .filter(|it| it.is_up())
            .zip(target.tools.workers)?;
        let result = self.attempts(|run| {
            let listener = run.listener(&run.action.spec, false);
            let is_first = run.retries == 0;
            let may = [
                is_first && target.is_cacheable(),
                is_first
                    && target.may_be_cached(context)
                    && !target.has_failed(context, run.action),
            ];
            let result = Sender { client, context }.execute(
                target,
                workers,
                &run.action.spec,
                may,
                &listener,
            )?;
            Some((result, listener.finish()))
        });
        result.or_else(|| {
            context
                .cancel
                .is_cancelled()
                .then(|| ActionError::Cancelled.into())
        })
    }

    fn attempts(
        &mut self,
        mut attempt: impl FnMut(&Self) -> Option<(ActionResult, Heard)>,
    ) -> Option<ActionResult> {
        loop {
            let (result, heard) = attempt(self)?;
            self.heard.append(heard);
            let may_retry =
                self.retries < self.target.recipe().retries && !self.context.is_stopped();
            let (Err(ActionError::Failed(message)), true) = (&result.outcome, may_retry) else {
                return Some(result);
            };
            self.retries += 1;
            self.heard
                .log
                .push(format!("graph: {message}; trying again\n").as_bytes());
            if let Err(error) = outputs::clear(&self.context.host.root, &self.action.spec.outputs) {
                return Some(error.into());
            }
        }
    }

    fn listener<'l>(&'l self, spec: &'l ActionSpec, has_a_place: bool) -> AttemptListener<'l, 'a> {
        let Self {
            runner,
            target,
            action,
            held,
            ..
        } = self;
        AttemptListener {
            runner,
            target,
            action,
            spec,
            held,
            has_a_place,
            thread: std::thread::current().id(),
            heard: Mutex::default(),
        }
    }

    /// How it is traced, and what its key has to say if it is not.
    fn tracing(&self) -> Result<(Tracing, Option<Access>), ActionError> {
        let (policy, has_needs) = (
            &self.action.spec.policy,
            !self.target.recipe().needs.is_empty(),
        );
        // Only tracing caches what Cargo compiles, and what it has compiled outlasts a second start.
        let has_cargo = policy.cargo.is_some();
        let is_worth_it =
            has_cargo || policy.confined && (!has_needs || self.target.is_cacheable());
        Ok(match () {
            () if !is_worth_it => (Tracing::Off, None),
            () if !can_trace()? => {
                static WARNED: std::sync::Once = std::sync::Once::new();
                WARNED.call_once(|| self.context.warn("this machine refuses ptrace, so keys hold every input and no call is cached"));
                (Tracing::Off, Some(Access::TracingRefused))
            }
            // Any other action is tried again, since the cause may be gone.
            () if self.action.is_untraceable && has_needs => {
                (Tracing::Off, Some(Access::Untraceable))
            }
            () if has_needs => (Tracing::Required, None),
            () => (Tracing::IfPossible, None),
        })
    }

    /// One run of the executor.
    pub(super) fn execute(
        &self,
        worker: &mut Worker,
        spec: &ActionSpec,
        board: Option<&Board>,
        cancel: &Cancel,
    ) -> (ActionResult, Heard) {
        let (context, target, listener) = (
            self.context,
            self.target,
            self.listener(spec, board.is_none()),
        );
        // Cargo by itself would not compile again either.
        let may_reuse = target.recipe().cache != Some(false) || spec.policy.cargo.is_some();
        let looks_up = may_reuse && context.request.force != Force::Everything;
        let mut calls = ActionCalls::new(
            context.caches,
            target.handles_secrets,
            looks_up,
            &(target.head.label, &self.action.file),
        );
        calls.reruns_tests = !target.may_be_cached(context);
        calls.has_failed = target.has_failed(context, self.action);
        let mut secrets = values_of(&target.recipe().secret_env);
        secrets.extend(
            spec.policy
                .on_terminal
                .then(|| (IN_TASK.to_owned(), context.host.location.root.clone())),
        );
        let mut execute = || {
            let (tracing, untraced) = self.tracing()?;
            if tracing != Tracing::Off && self.action.file.is_none() {
                calls.fetch_ahead();
            }
            let job = Job {
                spec,
                toolchain: target.toolchain(context)?,
                secrets: &secrets,
                is_private: target.handles_secrets,
                is_cacheable: target.is_cacheable(),
                keeps_tests: self.retries == 0 && target.is_cacheable() && board.is_none(),
                tracing,
                calls: Some(&calls),
                board,
                cancel,
                listener: &listener,
            };
            let mut result = self.runner.executor.execute(worker, &job);
            result.used.own.extend(untraced);
            Ok::<_, ActionError>(result)
        };
        let result = execute().unwrap_or_else(ActionResult::from);
        calls.finish();
        (result, listener.finish())
    }
}
