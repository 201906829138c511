//! One pass over a plan: what is done already, the jobs for the rest, and then a task.

use crate::action::{self, ActionRunner};
use crate::context::Context;
use crate::dirty::{CheckedTarget, Dirtiness};
use crate::schedule::{
    JobReport, Lane, PassProgress, ReadyTarget, ScheduledJob, Scheduler, TargetEnding, WorkerPool,
};
use crate::target::{Pending, ResolvedTarget};
use crate::{Event, Outcome, Status, TargetOutcome, interrupt, target};
use graph_action::{ActionError, ErrorContext as _};
use graph_exec::{Executor, Machine, Worker};
use graph_kdl::Kind;
use graph_plan::{NodeId, Planned};
use graph_process::{JobSlots, Secrets};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub(crate) struct Pass<'c, 'a> {
    context: &'c Context<'a>,
    checked: &'a [CheckedTarget<'a>],
    /// Of the targets that have been planned again, until each is resolved.
    templates: Mutex<FxHashMap<NodeId, Planned>>,
    scheduler: Scheduler<'a, Pending<'a>>,
    /// It looks only at the paths that it was told of, and leaves the rest to another pass.
    is_partial: bool,
    visit_code: Option<u8>,
}

impl<'c, 'a> Pass<'c, 'a> {
    /// Settles each target whose saved state vouches for it.
    pub(crate) fn new(
        context: &'c Context<'a>,
        checked: &'a [CheckedTarget<'a>],
        templates: FxHashMap<NodeId, Planned>,
        progress: &PassProgress,
        is_partial: bool,
    ) -> Self {
        let (plan, is_dry_run) = (context.plan, context.request.dry_run);
        let mut scheduler = Scheduler::new(plan, is_dry_run);
        scheduler.resume(progress);
        for id in plan.ids() {
            let links_out =
                checked[id].state.as_ref().is_some_and(|it| it.links_out) && !is_dry_run;
            let is_wanted = context.wanted[id] && !is_partial && plan[id].kind != Kind::Group;
            if !(is_wanted && (!checked[id].on_disk || links_out))
                && scheduler.can_start(id)
                && context.visit_to(id).is_none()
                && let Some(ending) =
                    target::up_to_date(context, &checked[id], &scheduler.ready(id))
            {
                scheduler.end(id, ending);
            }
        }
        Self {
            context,
            checked,
            templates: Mutex::new(templates),
            scheduler,
            is_partial,
            visit_code: None,
        }
    }

    fn machine(&self) -> Result<(Machine<'c>, usize), ActionError> {
        let Context {
            host,
            request,
            finished,
            ..
        } = self.context;
        let slots = JobSlots::new(request.jobs).cannot("set up the job slots")?;
        let (jobs, lock) = (slots.limit(), finished.locks.map(|it| it.descriptor()));
        Ok((
            Machine::new(host, slots, lock, request.stdout_is_taken),
            jobs,
        ))
    }

    /// Does all that can be done without running a task.
    pub(crate) fn work(&mut self, executor: Option<&dyn Executor>) -> Result<(), ActionError> {
        let (context, checked, templates) = (self.context, self.checked, &self.templates);
        let past = |id: NodeId| {
            checked[id]
                .state
                .as_ref()
                .map(|it| (it.total, it.longest))
                .unwrap_or_default()
        };
        let unsettled = context
            .plan
            .ids()
            .filter(|&id| self.scheduler.nodes()[id].status.is_none());
        let pending = Vec::from_iter(unsettled.map(|id| (id, past(id).0)));
        if pending.is_empty() {
            return Ok(());
        }
        let _interrupts = interrupt::InterruptGuard::new(context.cancel);
        Secrets::remember(&context.workspace.secret_variables(context.plan));
        (context.sink)(&Event::Planned {
            plan: context.plan,
            pending: &pending,
        });
        let is_clean =
            |&id: &NodeId| context.wanted[id] && checked[id].dirtiness == Dirtiness::Clean;
        context
            .finished
            .download(pending.iter().map(|it| it.0).filter(is_clean));
        let (machine, jobs) = self.machine()?;
        self.scheduler.start(|id| past(id).1.as_micros() as u64);
        let pool = WorkerPool::new(&mut self.scheduler, jobs);
        let runner = ActionRunner {
            context,
            executor: executor.unwrap_or(&machine),
            step_aside: &|wait| pool.step_aside(wait),
            is_unsettled: &|id| pool.read(|scheduler| scheduler.nodes()[id].status.is_none()),
        };
        let worked = pool.run(|worker: &mut Worker, lane, job| {
            let report = match (job, lane) {
                (ScheduledJob::Resolve(_), _) if context.is_stopped() => JobReport::Nothing,
                // It runs after this, with all that it depends on in place.
                (ScheduledJob::Resolve(ready), _) if context.takes_terminal(ready.id) => {
                    JobReport::Nothing
                }
                (ScheduledJob::Resolve(ready), _) => resolve(&runner, checked, templates, &ready),
                (ScheduledJob::Run(action), Lane::Local) => runner.run(worker, action),
                (ScheduledJob::Run(action), Lane::Remote) => runner.ask_server(action),
            };
            announce(context, report)
        });
        worked.cannot("start a thread: raise the limit on processes")
    }

    /// Runs the first task whose dependencies are done, and returns whether there was one. The next
    /// waits for another pass, since this one may change what that needs.
    pub(crate) fn run_task(
        &mut self,
        executor: Option<&dyn Executor>,
    ) -> Result<bool, ActionError> {
        let (context, plan) = (self.context, self.context.plan);
        let outputs_are_sure = !self.is_partial && !self.scheduler.has_lost_input();
        let is_ready = |&id: &NodeId| context.takes_terminal(id) && self.scheduler.can_start(id);
        let may_run = outputs_are_sure && !context.is_stopped() && !context.request.dry_run;
        let Some(id) = plan.ids().filter(|_| may_run).find(is_ready) else {
            return Ok(false);
        };
        let (_interrupts, (machine, _)) = (
            interrupt::InterruptGuard::new(context.cancel),
            self.machine()?,
        );
        if let Some(visit) = context.visit_to(id) {
            let (ready, planned) = (self.scheduler.ready(id), self.templates.lock().remove(&id));
            // Any other action holds its inputs once it has its own target's lock.
            let used = if plan[id].kind == Kind::Task {
                plan.deps(id)
            } else {
                &[]
            };
            let visited = context.finished.keep_for_use(used).and_then(|_in_use| {
                let target = ResolvedTarget::new(context, &self.checked[id], planned, &ready)?;
                action::visit(context, &machine, visit, target, &ready)
            });
            self.visit_code = visited.as_ref().ok().copied();
            let error = visited.err().unwrap_or(ActionError::Cancelled);
            self.scheduler.report(target::abandon(context, id, &error));
            return Ok(true);
        }
        let runner = ActionRunner {
            context,
            executor: executor.unwrap_or(&machine),
            step_aside: &|wait| wait(),
            is_unsettled: &|_| false,
        };
        let in_use = context.finished.keep_for_use(plan.deps(id));
        context.finished.locks.inspect(|it| it.let_clean());
        let mut report = match &in_use {
            Ok(_) => resolve(
                &runner,
                self.checked,
                &self.templates,
                &self.scheduler.ready(id),
            ),
            Err(error) => target::abandon(context, id, error),
        };
        if let JobReport::Actions(_, _, actions) = report {
            let reports = actions
                .into_iter()
                .map(|(_, action)| runner.run(&mut Worker::default(), action));
            report = reports.reduce(|_, last| last).unwrap_or(JobReport::Nothing);
        }
        self.scheduler.report(announce(context, report));
        Ok(true)
    }

    /// The outcome, unless another pass has to follow.
    pub(crate) fn conclude(mut self, progress: &mut PassProgress) -> Option<Outcome> {
        let (context, plan, scheduler) = (self.context, self.context.plan, &mut self.scheduler);
        for id in plan.ids().filter(|&id| plan[id].kind == Kind::Group) {
            if scheduler.can_start(id) {
                let ending = target::up_to_date(context, &self.checked[id], &scheduler.ready(id));
                scheduler.end(id, ending.unwrap_or_default());
            }
        }
        let mut goes_on = self.is_partial || plan.ids().any(|id| scheduler.can_start(id));
        let mut in_use = None;
        // A task has run by now, and this pass no longer keeps `graph clean` away.
        let has_program = |&id: &NodeId| !matches!(plan[id].kind, Kind::Task | Kind::Group);
        if context.request.with_dependencies
            && plan.requested.iter().any(has_program)
            && !goes_on
            && !context.is_stopped()
            && !context.request.dry_run
        {
            let built = plan
                .requested
                .iter()
                .copied()
                .filter(|&id| scheduler.nodes()[id].status.is_some_and(Status::is_ok));
            match context.finished.keep_for_use(&Vec::from_iter(built)) {
                Ok(kept) => in_use = kept,
                Err(_) => {
                    scheduler.end(
                        plan.requested[0],
                        TargetEnding {
                            lost_input: true,
                            ..TargetEnding::default()
                        },
                    );
                    goes_on = true;
                }
            }
        }
        if goes_on && !context.is_stopped() && !context.request.dry_run {
            scheduler.hand_on(progress, self.is_partial);
            return None;
        }
        let (wanted, cancelled) = (plan.wanted(), context.cancel.is_cancelled());
        let outcome = |id: NodeId| TargetOutcome {
            label: plan[id].label.to_owned(),
            kind: plan[id].kind,
            status: scheduler.nodes()[id].status.unwrap_or(if cancelled {
                Status::Cancelled
            } else {
                Status::Skipped
            }),
            tally: scheduler.nodes()[id].tally,
            wanted: wanted[id],
            has_outputs: plan[id].has_outputs,
        };
        Some(Outcome {
            targets: plan.ids().map(outcome).collect(),
            cancelled,
            in_use,
            visit: self.visit_code,
        })
    }
}

fn resolve<'a>(
    runner: &ActionRunner<'_, 'a>,
    checked: &'a [CheckedTarget<'a>],
    templates: &Mutex<FxHashMap<NodeId, Planned>>,
    ready: &ReadyTarget,
) -> JobReport<Pending<'a>> {
    let planned = templates.lock().remove(&ready.id);
    target::begin(
        runner.context,
        runner.step_aside,
        &checked[ready.id],
        planned,
        ready,
    )
    .unwrap_or_else(|error| target::abandon(runner.context, ready.id, &error))
}

/// Tells the renderers of a target that is done with.
fn announce<A>(context: &Context<'_>, report: JobReport<A>) -> JobReport<A> {
    if let JobReport::Ended(
        node,
        TargetEnding {
            status: Some(status),
            ..
        },
    ) = report
    {
        (context.sink)(&Event::Settled {
            node,
            label: context.plan[node].label,
            status,
        });
    }
    report
}
