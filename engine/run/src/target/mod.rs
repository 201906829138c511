//! A target's way through a round: opened, its actions looked up or run, and closed.

mod close;
mod inputs;
mod opened;
mod outputs;
mod past;
mod reasons;
mod restore;
mod task;
mod task_on_boards;
mod tidy;

pub(crate) use close::Tracker;
pub(crate) use inputs::{Input, Origin};
pub(crate) use opened::Opened;
pub(crate) use outputs::{made_by, materialize};
pub(crate) use restore::restore_record;
pub(crate) use task::run_task;

use crate::action::{Action, Pending};
use crate::error::Halt;
use crate::receipt::Record;
use crate::round::{Round, Shift};
use crate::{ActionName, Event, Status, Verdict};
use graph_cache::parallel;
use graph_cache::store::Log;
use graph_kdl::Kind;
use graph_plan::NodeId;
use std::sync::Arc;
use std::time::Duration;

/// The job for a target whose dependencies are done.
pub(crate) fn open(shift: &Shift<'_, '_>, node: NodeId) {
    let round = shift.round;
    let opening = match round.plan[node].kind {
        _ if round.request.dry_run && follows_a_dry_run(round, node) => Ok(Some(Status::Skipped)),
        // It runs after the round, which has put all that it depends on in place.
        Kind::Task if !round.request.dry_run => Ok(None),
        _ => reuse(round, node).map_or_else(|| start(shift, node), |status| Ok(Some(status))),
    };
    match opening {
        Ok(Some(status)) => conclude(shift, node, status),
        Ok(None) => {}
        Err(halt) => abandon(round, node, &halt),
    }
}

pub(crate) fn conclude(shift: &Shift<'_, '_>, node: NodeId, status: Status) {
    let round = shift.round;
    if status.is_ok()
        && round.wanted[node]
        && !round.request.dry_run
        && let Err(halt) = outputs::materialize_linked(round, node)
    {
        return abandon(round, node, &halt);
    }
    round.settle(node, status);
    if status.is_ok() || round.request.dry_run {
        shift.workers.update(|schedule| schedule.finish(node));
    }
}

/// The target halted outside any action.
fn abandon(round: &Round<'_>, node: NodeId, halt: &Halt) {
    let head = &round.plan[node];
    match halt {
        Halt::Postponed => round.note_lost_outputs(),
        Halt::Cancelled => round.settle(node, Status::Cancelled),
        Halt::Failed(message) | Halt::Surroundings(message) => {
            let action = ActionName::of_target(head);
            let (verdict, duration, log) = (Verdict::Failed, Duration::ZERO, &Log::default());
            (round.sink)(&Event::Finished {
                action,
                verdict,
                duration,
                log,
                message: Some(message),
                hints: &[],
            });
            round.node(node).tally.fail(halt);
            round.note_failure(head.kind);
            round.settle(node, Status::Failed);
        }
    }
}

/// In a dry run, nobody knows what a dependency would make.
fn follows_a_dry_run(round: &Round<'_>, node: NodeId) -> bool {
    let head = &round.plan[node];
    let unknown = round
        .plan
        .deps(node)
        .iter()
        .filter(|&&dep| !round.has_succeeded(dep));
    let reasons: Vec<String> = unknown
        .map(|&dep| format!("{} would run first", round.plan[dep].label))
        .collect();
    if !reasons.is_empty() && head.kind != Kind::Group {
        let action = ActionName::of_target(head);
        (round.sink)(&Event::WouldRun {
            action,
            reasons: &reasons,
            commands: &Vec::new,
        });
    }
    !reasons.is_empty()
}

/// The status of a target whose receipt still stands.
fn reuse(round: &Round<'_>, node: NodeId) -> Option<Status> {
    let needs_outputs = round.wanted[node] && round.plan[node].kind != Kind::Group;
    if !round.is_up_to_date(node, &round.node(node))
        || needs_outputs && (round.request.dry_run || materialize(round, node).is_err())
    {
        return None;
    }
    let mut state = round.node(node);
    round.reuse(node, &mut state);
    state.status
}

/// Looks the actions up and queues the others. Returns the status if there are none.
fn start(shift: &Shift<'_, '_>, node: NodeId) -> Result<Option<Status>, Halt> {
    let round = shift.round;
    let opened = Opened::new(round, node)?;
    let mut actions = Action::all(round, &opened)?;
    let mut records: Vec<Option<Record>> =
        parallel::map(&actions, 256, |action| action.look_up(round, &opened));
    if round.request.dry_run {
        outputs::check_without_touching(round, &opened, &mut records);
    } else {
        outputs::prepare(round, &opened, &mut records)?;
    }
    opened.explain(round, &mut actions, &records);
    for (action, record) in actions.iter().zip(&records) {
        if let Some(record) = record {
            action.share(round, &opened, record, false);
        }
    }
    let missing: Vec<bool> = records.iter().map(Option::is_none).collect();
    let tracker = Tracker::new(opened, &actions, records);
    let mut to_run = actions
        .into_iter()
        .zip(missing)
        .filter_map(|(action, missing)| missing.then_some(action))
        .peekable();
    if to_run.peek().is_none() {
        return tracker.close(round);
    }
    if round.request.dry_run {
        to_run.for_each(|action| action.announce(round, &tracker.opened));
        return Ok(Some(Status::Skipped));
    }

    let tracker = Arc::new(tracker);
    let mut pending = to_run.map(|action| Pending {
        tracker: tracker.clone(),
        action,
    });
    crate::remote::send(shift, &tracker.opened, &mut pending);
    let pending: Vec<_> = pending.collect();
    Pending::announce(round, &pending);
    shift.workers.update(|schedule| {
        pending
            .into_iter()
            .for_each(|pending| schedule.add(node, pending.cost(), pending));
    });
    Ok(None)
}
