//! An action that has no result: asking the server, running it, and keeping what it made.

mod board_requests;
mod hints;
mod keep;
mod listener;
mod on_boards;
mod on_worker;
mod run;
mod visit;

pub(crate) use visit::visit;

use crate::context::Context;
use crate::outputs::restore_record;
use crate::schedule::{JobReport, Lane};
use crate::target::Pending;
use graph_exec::{Executor, Worker};
use graph_plan::NodeId;
use run::Run;

/// What jobs share while a pass has work.
pub(crate) struct ActionRunner<'r, 'a> {
    pub context: &'r Context<'a>,
    pub executor: &'r dyn Executor,
    /// Runs a wait for something outside the build, during which another worker takes this one's place.
    pub step_aside: &'r (dyn Fn(&mut dyn FnMut()) + Sync),
    pub is_unsettled: &'r (dyn Fn(NodeId) -> bool + Sync),
}

impl<'a> ActionRunner<'_, 'a> {
    pub(crate) fn run(&self, worker: &mut Worker, pending: Pending<'a>) -> JobReport<Pending<'a>> {
        let mut run = Run::new(self, &pending);
        let outcome = (!self.context.is_stopped()).then(|| run.here(worker));
        run.conclude(outcome)
    }

    /// Settles an action if the server has its result or a worker runs it, and else queues it here.
    pub(crate) fn ask_server(&self, pending: Pending<'a>) -> JobReport<Pending<'a>> {
        let (context, target, action) = (self.context, &pending.results.target, &pending.action);
        if let Some(recorded) = self.look_up_remotely(&pending) {
            return pending
                .results
                .add(context, action.position, recorded, false, None);
        }
        Pending::announce(context, std::slice::from_ref(&pending));
        let mut run = Run::new(self, &pending);
        match (!context.is_stopped()).then(|| run.on_worker()).flatten() {
            Some(outcome) => run.conclude(Some(outcome)),
            None => {
                drop(run);
                JobReport::Actions(target.id, Lane::Local, vec![(pending.cost(), pending)])
            }
        }
    }

    fn look_up_remotely(
        &self,
        Pending { results, action }: &Pending<'a>,
    ) -> Option<crate::target::RecordedResult> {
        let (context, target) = (self.context, &results.target);
        let (cache, wanted) = (context.caches.of(false), context.wanted[target.id]);
        if target.has_failed(context, action)
            || context.is_stopped()
            || !target.is_shared()
            || !target.may_be_cached(context)
        {
            return None;
        }
        let hit = target.with_states(context, &action.spec, |states| {
            cache.find_on_server(&action.command, states, wanted)
        })??;
        let mut recorded = target.result_of(action, hit);
        (!wanted || restore_record(&context.host.root, cache.store, &mut recorded.record).ok()?)
            .then_some(recorded)
    }
}
