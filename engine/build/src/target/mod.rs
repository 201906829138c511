//! A target's way through a pass: resolved, its actions looked up, and its new state saved.

mod ages;
mod hidden;
mod keys;
mod pending;
mod reasons;
mod resolve;
mod results;
mod sources;

pub(crate) use keys::Keyed;
pub(crate) use pending::Pending;
pub(crate) use resolve::{HeldInputs, ResolvedTarget, dependency};
pub(crate) use results::{PendingResults, RecordedResult};

use crate::context::Context;
use crate::dirty::{CheckedTarget, Dirtiness};
use crate::locks::Aside;
use crate::outputs::{self, FolderAccess, has_content, is_right};
use crate::schedule::{JobReport, Lane, ReadyTarget, TargetEnding};
use crate::state::Record;
use crate::{ActionName, Event, Status, Tally, Verdict};
use graph_action::ActionError;
use graph_cache::parallel;
use graph_cache::store::LogWriter;
use graph_kdl::Kind;
use graph_plan::{NodeId, Planned};
use std::sync::Arc;
use std::time::Duration;

/// How a target ends if its saved state still stands, outputs apart.
pub(crate) fn up_to_date(
    context: &Context<'_>,
    checked: &CheckedTarget<'_>,
    ready: &ReadyTarget,
) -> Option<TargetEnding> {
    let (kind, mut tally) = (
        context.plan[ready.id].kind,
        ready.made_earlier.unwrap_or_default(),
    );
    let (result, was_built) = match &checked.state {
        _ if kind == Kind::Group => (ready.deps, ready.a_dep_was_built),
        Some(state) if checked.dirtiness == Dirtiness::Clean && *state.deps == ready.deps => {
            // Resolving a target offers its results to the server.
            let uploads = context.remote.is_some_and(|it| it.writes);
            let is_reusable = state.reusable && !context.request.force.applies_to(kind) && !uploads;
            tally.passed = state.actions;
            (is_reusable || ready.made_earlier.is_some())
                .then_some((*state.result, tally.executed > 0))?
        }
        _ => return None,
    };
    Some(TargetEnding {
        status: Some(if was_built {
            Status::Built
        } else {
            Status::Cached
        }),
        tally,
        result,
        lost_input: false,
    })
}

/// The job for a target whose dependencies are done.
pub(crate) fn begin<'a>(
    context: &Context<'a>,
    step_aside: Aside<'_>,
    checked: &'a CheckedTarget<'a>,
    planned: Option<Planned>,
    ready: &ReadyTarget,
) -> Result<JobReport<Pending<'a>>, ActionError> {
    let id = ready.id;
    let skipped = JobReport::Ended(
        id,
        TargetEnding {
            status: Some(Status::Skipped),
            ..TargetEnding::default()
        },
    );
    if !ready.unknown_deps.is_empty() {
        announce_unknown(context, ready);
        return Ok(skipped);
    }
    // It is left to the next pass, which checks and plans it again.
    if (context.plan.deps(id).iter()).any(|dep| context.ran_unconfined.lock().contains(dep)) {
        return Ok(JobReport::Nothing);
    }
    let needs_outputs = context.wanted[id] && context.plan[id].kind != Kind::Group;
    if let Some(ending) = up_to_date(context, checked, ready)
        && (!needs_outputs
            || !context.request.dry_run
                && context.finished.materialize(id, false, step_aside).is_ok())
    {
        needs_outputs
            .then(|| context.finished.materialize_linked(id))
            .transpose()?;
        return Ok(JobReport::Ended(id, ending));
    }
    let target = ResolvedTarget::new(context, checked, planned, ready)?;
    let mut actions = target.actions(context)?;
    let (mut found, turn) = look_up(context, step_aside, &target, &mut actions)?;
    target.explain(context, &mut actions, &found);
    let to_run = actions
        .into_iter()
        .zip(&found)
        .filter(|(_, found)| found.is_none());
    let to_run = Vec::from_iter(to_run.map(|(action, _)| action));
    if context.request.dry_run && !to_run.is_empty() {
        for action in &to_run {
            let commands = || action.spec.lines();
            (context.sink)(&Event::WouldRun {
                action: target.name(action),
                reasons: &action.reasons,
                commands: &commands,
            });
        }
        return Ok(skipped);
    }
    if target.recipe().unconfined && !to_run.is_empty() {
        context.ran_unconfined.lock().insert(id);
    }
    let results = Arc::new(PendingResults::new(
        target,
        ready,
        turn,
        std::mem::take(&mut found),
    ));
    if to_run.is_empty() {
        return Ok(results.close(context));
    }
    let lane = if results.target.may_use_server(context) {
        Lane::Remote
    } else {
        Lane::Local
    };
    let pending = Vec::from_iter(to_run.into_iter().map(|action| Pending {
        results: results.clone(),
        action,
    }));
    if lane == Lane::Local {
        Pending::announce(context, &pending);
    }
    Ok(JobReport::Actions(
        id,
        lane,
        pending.into_iter().map(|it| (it.cost(), it)).collect(),
    ))
}

/// Finds the results that there are, and leaves nothing else in the target's folder.
fn look_up<'a>(
    context: &Context<'a>,
    step_aside: Aside<'_>,
    target: &ResolvedTarget<'a>,
    actions: &mut [Keyed],
) -> Result<(Vec<Option<RecordedResult>>, FolderAccess<'a>), ActionError> {
    let folder = &target.resolver.folder;
    let (root, wanted) = (&context.host.root, context.wanted[target.id]);
    let find = || parallel::map(actions, 256, |action| target.look_up(context, action));
    let mut left_by_another = Vec::new();
    let turn = context.finished.take_turn(target.id, step_aside, || {
        left_by_another = find();
        let mut records = left_by_another
            .iter_mut()
            .map(|it| Some(&mut it.as_mut().ok()?.record));
        let records: Option<Vec<&mut Record>> = records.by_ref().collect();
        records.is_some_and(|it| is_right(root, folder, it.into_iter()))
    })?;
    let found = if matches!(turn, FolderAccess::Shared) {
        left_by_another
    } else {
        find()
    };
    let (mut records, mut traces) = (Vec::new(), Vec::new());
    for (found, action) in found.into_iter().zip(actions) {
        action.is_untraceable = found.as_ref().is_err_and(|miss| miss.is_untraceable);
        let (record, trace) = found.ok().map(|it| (it.record, it.host)).unzip();
        records.push(record);
        traces.push(trace.flatten());
    }
    let cache = context.caches.of(target.is_private);
    if context.request.dry_run {
        let is_there = |it: &crate::state::OutputFile| {
            it.stamp.holds(root.stamp(&*it.output.path)) || has_content(root, &it.output)
        };
        for record in records.iter_mut().filter(|_| wanted) {
            record.take_if(|record| {
                !record.outputs.iter().all(is_there) && cache.store.get(&record.key).is_none()
            });
        }
    } else if target.head.has_outputs && matches!(turn, FolderAccess::Exclusive(_)) {
        outputs::prepare(context.host, cache, folder, wanted, &mut records)?;
    }
    let found = records.into_iter().zip(traces).map(|(record, host)| {
        Some(RecordedResult {
            record: record?,
            host,
        })
    });
    Ok((found.collect(), turn))
}

/// The target failed outside any action.
pub(crate) fn abandon<A>(context: &Context<'_>, id: NodeId, error: &ActionError) -> JobReport<A> {
    let (head, mut tally) = (&context.plan[id], Tally::default());
    let status = match error {
        ActionError::LostInput => None,
        ActionError::Cancelled => Some(Status::Cancelled),
        ActionError::Failed(message) | ActionError::Infrastructure(message) => {
            (context.sink)(&Event::Finished {
                action: ActionName::of_target(head),
                verdict: Verdict::Failed,
                duration: Duration::ZERO,
                log: &LogWriter::default(),
                message: Some(message),
                hints: &[],
            });
            tally.fail(error);
            context.note_failure(head.kind);
            Some(Status::Failed)
        }
    };
    JobReport::Ended(
        id,
        TargetEnding {
            status,
            tally,
            lost_input: status.is_none(),
            ..TargetEnding::default()
        },
    )
}

/// In a dry run, nobody knows what a dependency would make.
fn announce_unknown(context: &Context<'_>, ready: &ReadyTarget) {
    let head = &context.plan[ready.id];
    let reasons = Vec::from_iter(
        ready
            .unknown_deps
            .iter()
            .map(|&dep| format!("{} would run first", context.plan[dep].label)),
    );
    if head.kind != Kind::Group {
        (context.sink)(&Event::WouldRun {
            action: ActionName::of_target(head),
            reasons: &reasons,
            commands: &Vec::new,
        });
    }
}
