//! One pass over a plan: the state of each target, and the jobs that change it.

use crate::action::Pending;
use crate::checkout::Lock;
use crate::error::{Context, Halt};
use crate::machine::{Bench, Machine};
use crate::outcome::Tally;
use crate::receipt::Made;
use crate::remote::{self, Uplink};
use crate::schedule::{Job, Schedule};
use crate::survey::{Finding, Standing, survey};
use crate::toolbox::Toolbox;
use crate::workers::Workers;
use crate::{
    Cancel, Event, Outcome, Request, RunError, Sink, Status, TargetOutcome, interrupt, target,
};
use graph_cache::store::Store;
use graph_cache::{Digest, Hasher, Ledger};
use graph_kdl::Kind;
use graph_plan::{Changes, NodeId, Plan, Planned, Workspace};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

/// After this many rounds that lost outputs, something keeps deleting them.
const MOST_LOSSES: u32 = 3;

/// What a round is given.
pub(crate) struct Setting<'a> {
    pub root: &'a Path,
    pub request: &'a Request,
    pub workspace: &'a Workspace<'a>,
    pub plan: &'a Plan<'a>,
    pub ledger: &'a Ledger,
    pub store: &'a Store,
    pub uplink: Option<&'a Uplink>,
    pub toolbox: &'a Toolbox<'a>,
    pub sink: Sink<'a>,
    pub cancel: &'a Cancel,
}

/// What earlier rounds did. As with make, no target is made twice in one build.
#[derive(Default)]
pub(crate) struct Progress {
    settled: FxHashMap<String, (Status, Tally)>,
    losses: u32,
}

impl Progress {
    pub(crate) fn is_stuck(&self) -> bool {
        self.losses > MOST_LOSSES
    }
}

#[derive(Default)]
pub(crate) struct Node<'a> {
    /// Once the target has succeeded, this holds its new receipt.
    pub finding: Finding<'a>,
    pub planned: Option<Box<Planned>>,
    pub status: Option<Status>,
    pub tally: Tally,
    /// An earlier round made it, so it need not be reusable to be reused.
    pub made_earlier: bool,
    pub result: Digest,
    /// Its outputs, sorted, once a dependent has asked for them.
    pub outputs: Option<Arc<[Made]>>,
}

impl<'a> From<Finding<'a>> for Node<'a> {
    fn from(finding: Finding<'a>) -> Self {
        Self {
            finding,
            ..Self::default()
        }
    }
}

pub(crate) struct Round<'a> {
    setting: Setting<'a>,
    nodes: Vec<Mutex<Node<'a>>>,
    /// The targets whose outputs must be on disk.
    pub wanted: Vec<bool>,
    /// It looks only at the paths that it was told of, and leaves the rest to another round.
    is_hurried: bool,
    pub began: SystemTime,
    /// A failure has ended the build, so nothing more starts or waits.
    pub stopped: Cancel,
    lost_outputs: AtomicBool,
}

impl<'a> Deref for Round<'a> {
    type Target = Setting<'a>;

    fn deref(&self) -> &Setting<'a> {
        &self.setting
    }
}

/// What jobs share while a round has work.
pub(crate) struct Shift<'s, 'a> {
    pub round: &'s Round<'a>,
    pub workers: Workers<Pending<'a>>,
    /// They wait for the remote server.
    pub errands: Workers<Pending<'a>>,
    pub machine: Machine<'s>,
}

impl<'a> Round<'a> {
    /// Settles each target whose receipt vouches for it, and finds the sources of the others.
    pub(crate) fn survey(
        setting: Setting<'a>,
        progress: &Progress,
        changes: &Changes,
    ) -> Result<Self, RunError> {
        let plan = setting.plan;
        let earlier = |node: NodeId| progress.settled.get(plan[node].label);
        let mut wanted = plan.wanted();
        if progress.losses > 0 {
            // Whatever might be read is made sure of first, so that one more round is enough.
            let needed = plan.reach(plan.ids().filter(|&node| earlier(node).is_none()), |_| true);
            wanted
                .iter_mut()
                .zip(needed)
                .for_each(|(wanted, needed)| *wanted |= needed);
        }
        let is_hurried = matches!(changes, Changes::Only(_));
        let checked: Vec<bool> = wanted.iter().map(|&wanted| wanted && !is_hurried).collect();
        let nodes = survey(plan, &checked, setting.ledger, setting.toolbox, changes);
        let round = Self {
            setting,
            nodes,
            wanted,
            is_hurried,
            began: SystemTime::now(),
            stopped: Cancel::new(),
            lost_outputs: AtomicBool::new(false),
        };
        let mut unplanned = Vec::new();
        for id in plan.ids() {
            let mut node = round.node(id);
            if let Some(&(status, tally)) = earlier(id) {
                (node.tally, node.made_earlier) = (tally, true);
                if !status.is_ok() || plan[id].kind == Kind::Task {
                    node.result = node
                        .finding
                        .receipt
                        .map(|receipt| receipt.result)
                        .unwrap_or_default();
                    node.status = Some(status);
                    continue;
                }
            }
            if plan[id].kind != Kind::Group && node.finding.standing == Standing::Unplanned {
                unplanned.push(id);
            } else if plan
                .deps(id)
                .iter()
                .all(|&dep| round.node(dep).status.is_some_and(Status::is_ok))
            {
                let is_ready = node.finding.on_disk || !checked[id] || plan[id].kind == Kind::Group;
                if is_ready && round.is_up_to_date(id, &node) {
                    round.reuse(id, &mut node);
                }
            }
        }
        let heads: Vec<_> = unplanned.iter().map(|&node| &plan[node]).collect();
        if !heads.is_empty() {
            for (&node, planned) in unplanned.iter().zip(round.workspace.sources(&heads)?) {
                round.node(node).planned = Some(Box::new(planned));
            }
        }
        Ok(round)
    }

    /// A node is only ever locked before those that it depends on.
    pub(crate) fn node(&self, node: NodeId) -> MutexGuard<'_, Node<'a>> {
        self.nodes[node].lock()
    }

    /// The digest of what a target's dependencies made.
    pub(crate) fn deps_digest(&self, node: NodeId) -> Digest {
        let deps = self.plan.deps(node);
        match deps {
            [] => Digest::default(),
            &[only] => self.node(only).result,
            _ => deps
                .iter()
                .fold(&mut Hasher::default(), |hasher, &dep| {
                    hasher.digest(&self.node(dep).result)
                })
                .finish(),
        }
    }

    /// Whether its receipt still stands, outputs apart. Its dependencies must have succeeded.
    pub(crate) fn is_up_to_date(&self, id: NodeId, node: &Node<'a>) -> bool {
        let kind = self.plan[id].kind;
        // Opening a target offers its results to the server.
        let uploads = self.uplink.is_some_and(|uplink| uplink.writes);
        kind == Kind::Group
            || node.finding.receipt.is_some_and(|receipt| {
                node.finding.standing == Standing::Intact
                    && (node.made_earlier
                        || receipt.reusable && !self.request.force.applies_to(kind) && !uploads)
                    && receipt.deps == self.deps_digest(id)
            })
    }

    /// Settles a target that is up to date.
    pub(crate) fn reuse(&self, id: NodeId, node: &mut Node<'a>) {
        let mut ran = node.tally.executed > 0;
        match node.finding.receipt {
            Some(receipt) => (node.result, node.tally.passed) = (receipt.result, receipt.actions),
            None => {
                node.result = self.deps_digest(id);
                ran = self
                    .plan
                    .deps(id)
                    .iter()
                    .any(|&member| self.node(member).status == Some(Status::Built));
            }
        }
        node.status = Some(if ran { Status::Built } else { Status::Cached });
    }

    /// Does all that can be done without running a task.
    pub(crate) fn work(&self, lock: Option<&Lock>) -> Result<(), Halt> {
        let past = |node: NodeId| {
            self.node(node)
                .finding
                .receipt
                .map(|receipt| (receipt.longest, receipt.total))
                .unwrap_or_default()
        };
        let pending: Vec<NodeId> = self
            .plan
            .ids()
            .filter(|&node| self.node(node).status.is_none())
            .collect();
        if pending.is_empty() {
            return Ok(());
        }
        let _interrupts = interrupt::Guard::new(self.cancel);
        let totals: Vec<(NodeId, Duration)> =
            pending.iter().map(|&node| (node, past(node).1)).collect();
        (self.sink)(&Event::Planned {
            plan: self.plan,
            pending: &totals,
        });
        let costs: Vec<_> = pending
            .iter()
            .map(|&node| (node, past(node).0.as_micros() as u64))
            .collect();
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

    /// Runs the tasks whose dependencies are done, in order. Returns whether there were any.
    pub(crate) fn run_tasks(&self) -> Result<bool, Halt> {
        let succeeded = |&dep: &NodeId| self.node(dep).status.is_some_and(Status::is_ok);
        let is_ready = |&node: &NodeId| {
            self.plan[node].kind == Kind::Task
                && self.node(node).status.is_none()
                && self.plan.deps(node).iter().all(succeeded)
        };
        let ready: Vec<NodeId> = self.plan.ids().filter(is_ready).collect();
        // One at a time, since each may change what the next one needs.
        let Some(&task) = ready.first().filter(|_| {
            !self.is_stopped()
                && !self.request.dry_run
                && !self.lost_outputs.load(Ordering::Relaxed)
        }) else {
            return Ok(false);
        };
        target::run_task(self, task);
        Ok(true)
    }

    /// Records how a target ended.
    pub(crate) fn settle(&self, node: NodeId, status: Status) {
        self.node(node).status = Some(status);
        (self.sink)(&Event::Settled {
            node,
            label: self.plan[node].label,
            status,
        });
    }

    /// A failed test stops only what depends on it.
    pub(crate) fn note_failure(&self, kind: Kind) {
        if !self.request.keep_going && kind != Kind::Test {
            self.stopped.cancel();
        }
    }

    pub(crate) fn note_lost_outputs(&self) {
        self.lost_outputs.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.is_cancelled() || self.cancel.is_cancelled()
    }

    /// The outcome, unless another round has to follow.
    pub(crate) fn conclude(self, progress: &mut Progress) -> Option<Outcome> {
        let (plan, mut goes_on) = (self.plan, !self.is_stopped() && !self.request.dry_run);
        let (lost, cancelled) = (
            self.lost_outputs.into_inner(),
            self.setting.cancel.is_cancelled(),
        );
        let mut nodes: Vec<Node<'_>> = self.nodes.into_iter().map(Mutex::into_inner).collect();
        for id in plan.ids().filter(|&id| plan[id].kind == Kind::Group) {
            if nodes[id].status.is_none()
                && plan
                    .deps(id)
                    .iter()
                    .all(|&dep| nodes[dep].status.is_some_and(Status::is_ok))
            {
                let ran = plan
                    .deps(id)
                    .iter()
                    .any(|&dep| nodes[dep].status == Some(Status::Built));
                nodes[id].status = Some(if ran { Status::Built } else { Status::Cached });
            }
        }
        let can_start = |id: NodeId| {
            plan.deps(id)
                .iter()
                .all(|&dep| nodes[dep].status.is_some_and(Status::is_ok))
        };
        goes_on &= self.is_hurried
            || plan
                .ids()
                .any(|id| nodes[id].status.is_none() && can_start(id));
        if goes_on {
            progress.losses += u32::from(lost);
            let settled = plan.ids().filter_map(|id| {
                Some((
                    plan[id].label.to_owned(),
                    (nodes[id].status?, nodes[id].tally),
                ))
            });
            progress.settled.extend(settled);
            return None;
        }
        let wanted = plan.wanted();
        let outcome = |(id, node): (NodeId, &Node<'_>)| TargetOutcome {
            label: plan[id].label.to_owned(),
            kind: plan[id].kind,
            status: node.status.unwrap_or(if cancelled {
                Status::Cancelled
            } else {
                Status::Skipped
            }),
            tally: node.tally,
            wanted: wanted[id],
            has_outputs: plan[id].has_outputs,
        };
        Some(Outcome {
            targets: nodes.iter().enumerate().map(outcome).collect(),
            cancelled,
        })
    }
}
