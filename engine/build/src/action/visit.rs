//! Hands one action's place to a person, with its inputs and its boards held.

use super::ActionRunner;
use super::run::Run;
use crate::context::Context;
use crate::schedule::ReadyTarget;
use crate::target::{Pending, PendingResults, ResolvedTarget};
use crate::{Event, Verdict};
use graph_action::{ActionError, ActionSpec};
use graph_exec::{Machine, Visit, Visitor, Worker};
use std::sync::Arc;

/// Takes the target's first action that has failed, or else its first. Returns the exit code.
pub(crate) fn visit<'a>(
    context: &Context<'a>,
    machine: &Machine<'_>,
    visit: &Visit,
    target: ResolvedTarget<'a>,
    ready: &ReadyTarget,
) -> Result<u8, ActionError> {
    let mut actions = target.actions(context)?;
    let has_failed = |it| (target.earlier(it)).is_some_and(|it| it.verdict == Verdict::Failed);
    let failed = actions.iter().position(|it| has_failed(it));
    if actions.is_empty() {
        return Err(ActionError::Failed("its `each` matches no file".to_owned()));
    }
    let action = actions.swap_remove(failed.unwrap_or(0));
    let turn = (context.finished).take_turn(target.id, &|wait| wait(), || false)?;
    let results = Arc::new(PendingResults::new(target, ready, turn, Vec::new()));
    let pending = Pending { results, action };
    let arrives = |spec: &ActionSpec| {
        (context.sink)(&Event::Visited {
            action: pending.results.target.name(&pending.action),
            commands: &|| spec.lines(),
        });
    };
    let visitor = Visitor {
        machine,
        visit,
        has_failed: failed.is_some(),
        arrives: &arrives,
        is_taken: false.into(),
        code: Default::default(),
    };
    let runner = ActionRunner {
        context,
        executor: &visitor,
        step_aside: &|wait| wait(),
        is_unsettled: &|_| false,
    };
    let ended = Run::new(&runner, &pending).here(&mut Worker::default());
    let code = visitor.code.get().copied();
    code.ok_or_else(|| ended.outcome.err().unwrap_or(ActionError::Cancelled))
}
