//! An action that has no result: asking the server, running it, and keeping what it made.

mod hints;
mod keep;
mod listener;
mod on_boards;
mod run;
mod visit;

pub(crate) use visit::visit;

use crate::Event;
use crate::context::Context;
use crate::outputs::restore_record;
use crate::schedule::{JobReport, Lane};
use crate::target::{Keyed, PendingResults};
use graph_exec::{Executor, Worker};
use graph_plan::NodeId;
use run::Run;
use std::sync::Arc;
use std::time::Duration;

/// An action in the queue.
pub(crate) struct Pending<'a> {
    pub results: Arc<PendingResults<'a>>,
    pub action: Keyed,
}

/// What jobs share while a pass has work.
pub(crate) struct ActionRunner<'r, 'a> {
    pub context: &'r Context<'a>,
    pub executor: &'r dyn Executor,
    /// Runs a wait for something outside the build, during which another worker takes this one's place.
    pub step_aside: &'r (dyn Fn(&mut dyn FnMut()) + Sync),
    pub is_unsettled: &'r (dyn Fn(NodeId) -> bool + Sync),
}

impl Pending<'_> {
    /// Tells the renderers that these actions, all of one target, have to run.
    pub(crate) fn announce(context: &Context<'_>, all: &[Self]) {
        let Some(target) = all.first().map(|it| &it.results.target) else {
            return;
        };
        let past = Duration::from_micros(all.iter().filter_map(Self::cost).sum());
        (context.sink)(&Event::Queued {
            node: target.id,
            label: target.head.label,
            actions: all.len(),
            past,
        });
    }

    /// What it took last time.
    pub(crate) fn cost(&self) -> Option<u64> {
        Some(
            self.results
                .target
                .earlier(&self.action)?
                .duration
                .as_micros() as u64,
        )
    }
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
        if target.has_failed(action)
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
