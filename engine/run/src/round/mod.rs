//! One pass over a plan: the state of each target, and the jobs that change it.

mod begin;
mod conclude;
mod head_start;
mod work;

pub(crate) use conclude::Progress;
pub(crate) use head_start::HeadStart;
pub(crate) use work::Shift;

use crate::action::Spills;
use crate::address::Address;
use crate::error::Halt;
use crate::once::Once;
use crate::outcome::Tally;
use crate::receipt::{Made, Record};
use crate::remote::Uplink;
use crate::survey::{Finding, Standing};
use crate::toolbox::Toolbox;
use crate::{Cancel, Event, Request, Sink, Status};
use graph_cache::store::Store;
use graph_cache::{Digest, Hasher, Ledger};
use graph_kdl::Kind;
use graph_plan::layout::{ancestors, out_folder};
use graph_plan::{NodeId, Plan, Planned, Workspace};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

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
    pub spills: &'a Spills,
    pub sink: Sink<'a>,
    pub cancel: &'a Cancel,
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
    /// Its new receipt lacks some results, so what an earlier round made of it is gone.
    pub is_unfinished: bool,
    pub result: Digest,
    /// Its outputs, sorted, once a dependent has asked for them.
    pub outputs: Option<Arc<[Made]>>,
}

impl Node<'_> {
    /// Whether a symlink among its outputs leads into another target's.
    pub(crate) fn links_out(&self) -> bool {
        self.finding
            .receipt
            .as_ref()
            .is_some_and(|receipt| receipt.links_out)
    }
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
    /// The packages' output folders that nothing stands in the way of.
    pub cleared: Once<String, Result<(), Halt>>,
    pub address: Address<'a>,
    /// The targets that have outputs, by their folders.
    owners: OnceLock<FxHashMap<String, NodeId>>,
}

impl<'a> Deref for Round<'a> {
    type Target = Setting<'a>;

    fn deref(&self) -> &Setting<'a> {
        &self.setting
    }
}

impl<'a> Round<'a> {
    /// A node is only ever locked before those that it depends on.
    pub(crate) fn node(&self, node: NodeId) -> MutexGuard<'_, Node<'a>> {
        self.nodes[node].lock()
    }

    /// Those of its receipt, if it has one.
    pub(crate) fn records(&self, id: NodeId, node: &Node<'a>) -> Result<Vec<Record>, Halt> {
        match &node.finding.receipt {
            Some(receipt) => receipt.records(self.ledger, self.plan[id].label),
            None => Ok(Vec::new()),
        }
    }

    /// The target whose output folder is this path, or holds it.
    pub(crate) fn owner_of(&self, path: &str) -> Option<NodeId> {
        let plan = self.plan;
        let owners = self.owners.get_or_init(|| {
            let writers = plan.ids().filter(|&id| plan[id].has_outputs);
            writers.map(|id| (out_folder(plan[id].label), id)).collect()
        });
        ancestors(path)
            .chain([path])
            .find_map(|folder| owners.get(folder).copied())
    }

    pub(crate) fn has_succeeded(&self, node: NodeId) -> bool {
        self.node(node).status.is_some_and(Status::is_ok)
    }

    fn deps_succeeded(&self, node: NodeId) -> bool {
        self.plan
            .deps(node)
            .iter()
            .all(|&dep| self.has_succeeded(dep))
    }

    /// Whether it is unsettled, and waits for no other target.
    fn can_start(&self, node: NodeId) -> bool {
        self.node(node).status.is_none() && self.deps_succeeded(node)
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
            || node.finding.receipt.as_ref().is_some_and(|receipt| {
                node.finding.standing == Standing::Intact
                    && (node.made_earlier
                        || receipt.reusable && !self.request.force.applies_to(kind) && !uploads)
                    && *receipt.deps == self.deps_digest(id)
            })
    }

    /// Settles a target that is up to date.
    pub(crate) fn reuse(&self, id: NodeId, node: &mut Node<'a>) {
        let mut ran = node.tally.executed > 0;
        match node.finding.receipt {
            Some(receipt) => (node.result, node.tally.passed) = (*receipt.result, receipt.actions),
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
}
