//! The work of a round: its jobs on the workers, and then a task.

use super::Round;
use crate::action::Pending;
use crate::checkout::Lock;
use crate::error::{Context, Halt};
use crate::machine::{Bench, Machine};
use crate::schedule::{Job, Schedule};
use crate::survey::Standing;
use crate::workers::Workers;
use crate::{Event, interrupt, remote, target};
use graph_kdl::Kind;
use graph_plan::NodeId;
use std::sync::atomic::Ordering;

/// What jobs share while a round has work.
pub(crate) struct Shift<'s, 'a> {
    pub round: &'s Round<'a>,
    pub workers: Workers<Pending<'a>>,
    /// They wait for the remote server.
    pub errands: Workers<Pending<'a>>,
    pub machine: Machine<'s>,
}

impl Round<'_> {
    /// Does all that can be done without running a task.
    pub(crate) fn work(&self, lock: Option<&Lock>) -> Result<(), Halt> {
        let pending: Vec<NodeId> = self
            .plan
            .ids()
            .filter(|&node| self.node(node).status.is_none())
            .collect();
        if pending.is_empty() {
            return Ok(());
        }
        let _interrupts = interrupt::Guard::new(self.cancel);
        let costs = self.announce(&pending);
        // The schedule knows only pending targets, so not what failed in an earlier round.
        let failed = |&dep: &NodeId| self.node(dep).status.is_some_and(|status| !status.is_ok());
        let doomed: Vec<bool> = self
            .plan
            .ids()
            .map(|node| self.plan.deps(node).iter().any(failed))
            .collect();
        let machine =
            Machine::new(self.root, self.request.jobs, lock).cannot("set up the job slots")?;
        let workers = Workers::new(
            Schedule::new(&costs, |node| self.plan.deps(node)),
            machine.slots.limit(),
        );
        let shift = Shift {
            round: self,
            workers,
            errands: remote::errands(),
            machine,
        };
        let is_intact = |&node: &NodeId| {
            self.wanted[node] && self.node(node).finding.standing == Standing::Intact
        };
        remote::download_targets(self, pending.iter().copied().filter(is_intact));
        let work = || {
            shift.workers.run(|bench: &mut Bench, job| match job {
                Job::Open(node) if self.is_stopped() || doomed[node] => {}
                Job::Open(node) => target::open(&shift, node),
                Job::Run(action) => action.run(&shift, bench),
            });
        };
        remote::alongside(&shift, work);
        Ok(())
    }

    /// Tells the renderers what is pending, and returns each target's cost for the schedule.
    fn announce(&self, pending: &[NodeId]) -> Vec<(NodeId, u64)> {
        let past = |&node: &NodeId| {
            let receipt = self.node(node).finding.receipt;
            let (total, longest) = receipt.map(|it| (it.total, it.longest)).unwrap_or_default();
            ((node, total), (node, longest.as_micros() as u64))
        };
        let (totals, costs): (Vec<_>, _) = pending.iter().map(past).unzip();
        (self.sink)(&Event::Planned {
            plan: self.plan,
            pending: &totals,
        });
        costs
    }

    /// Runs the first task whose dependencies are done, and returns whether there was one. The next
    /// waits for another round, since this one may change what that needs.
    pub(crate) fn run_task(&self) -> bool {
        let outputs_are_sure = !self.is_hurried && !self.lost_outputs.load(Ordering::Relaxed);
        if self.is_stopped() || self.request.dry_run || !outputs_are_sure {
            return false;
        }
        let is_ready = |&node: &NodeId| self.plan[node].kind == Kind::Task && self.can_start(node);
        let task = self.plan.ids().find(is_ready);
        task.map(|task| target::run_task(self, task)).is_some()
    }
}
