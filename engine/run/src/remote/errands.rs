//! The threads that wait for the server.

use crate::action::Pending;
use crate::round::Shift;
use crate::schedule::{Job, Schedule};
use crate::target::Opened;
use crate::workers::Workers;
use std::thread;

/// How many look-ups and remote actions are under way at once.
const ERRANDS: usize = 256;

pub(crate) fn errands<'a>() -> Workers<Pending<'a>> {
    Workers::new(Schedule::new(&[], |_| &[]), ERRANDS)
}

/// Runs the errands for as long as `work` lasts.
pub(crate) fn alongside(shift: &Shift<'_, '_>, work: impl FnOnce()) {
    if shift.round.uplink.is_none() {
        return work();
    }
    thread::scope(|scope| {
        shift.errands.hold(|_| {});
        scope.spawn(|| {
            shift.errands.run(|(): &mut (), job| {
                if let Job::Run(pending) = job {
                    run(shift, pending);
                }
            });
        });
        work();
        shift.errands.release(|_| {});
    });
}

/// Takes from `pending` the actions that the server may know, or may run.
pub(crate) fn send<'a>(
    shift: &Shift<'_, 'a>,
    opened: &Opened<'a>,
    pending: impl Iterator<Item = Pending<'a>>,
) {
    let may_know = super::is_shared(opened) && opened.may_be_cached(shift.round);
    let may_help = may_know || opened.kit.workforce.is_some();
    if !shift
        .round
        .uplink
        .is_some_and(|uplink| may_help && uplink.is_up())
    {
        return;
    }
    for pending in pending {
        let chain = shift
            .workers
            .hold(|schedule| schedule.chain(opened.node, pending.cost()));
        shift
            .errands
            .submit(|schedule| schedule.push(chain, Job::Run(pending)));
    }
}

fn run<'a>(shift: &Shift<'_, 'a>, pending: Pending<'a>) {
    let (round, node) = (shift.round, pending.tracker.opened.node);
    let left = pending.recall(shift).and_then(|pending| {
        Pending::announce(round, std::slice::from_ref(&pending));
        pending.delegate(shift)
    });
    shift.workers.release(|schedule| {
        if let Some(pending) = left {
            schedule.add(node, pending.cost(), pending);
        }
    });
}
