//! The start of a round: what is done already, and what the other targets read.

use super::{HeadStart, Node, Progress, Round, Setting};
use crate::address::Address;
use crate::once::Once;
use crate::survey::{Standing, Subject};
use crate::{Cancel, RunError};
use graph_kdl::Kind;
use graph_plan::NodeId;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

impl<'a> Round<'a> {
    /// Settles each target whose receipt vouches for it, and finds the sources of the others.
    pub(crate) fn survey(
        setting: Setting<'a>,
        progress: &Progress,
        head_start: HeadStart<'_, 'a>,
    ) -> Result<Self, RunError> {
        let plan = setting.plan;

        let wanted = wanted(&setting, progress);
        let is_hurried = head_start.survey.is_hurried();
        let subjects = plan
            .heads()
            .iter()
            .zip(&wanted)
            .map(|(head, &wanted)| Subject {
                label: (head.kind != Kind::Group).then_some(head.label),
                wanted,
            });
        let nodes = head_start.finish(&subjects.collect::<Vec<_>>());
        let round = Self {
            address: Address::new(setting.root),
            owners: OnceLock::new(),
            setting,
            nodes,
            wanted,
            is_hurried,
            began: SystemTime::now(),
            stopped: Cancel::new(),
            lost_outputs: AtomicBool::new(false),
            cleared: Once::default(),
        };
        let mut unplanned = Vec::new();
        for id in plan.ids() {
            let mut node = round.node(id);
            round.catch_up(id, &mut node, progress);
            if node.status.is_some() {
                continue;
            } else if plan[id].kind != Kind::Group && node.finding.standing == Standing::Unplanned {
                unplanned.push(id);
            } else if round.deps_succeeded(id)
                && !round.has_outputs_to_check(id, &node)
                && round.is_up_to_date(id, &node)
            {
                round.reuse(id, &mut node);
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

    /// Adds what the survey could not know: the target's definition, and the earlier rounds.
    fn catch_up(&self, id: NodeId, node: &mut Node<'a>, progress: &Progress) {
        let (head, receipt) = (&self.plan[id], node.finding.receipt.as_ref());
        if receipt.is_some_and(|receipt| receipt.definition != head.definition) {
            (node.finding.standing, node.finding.on_disk) = (Standing::Unplanned, false);
        }
        let Some(&(status, tally)) = progress.settled.get(head.label) else {
            return;
        };
        (node.tally, node.made_earlier) = (tally, true);
        // A failure stands for the whole build, and a task runs only once in it.
        if !status.is_ok() || head.kind == Kind::Task {
            node.result = receipt.map(|receipt| *receipt.result).unwrap_or_default();
            node.status = Some(status);
        }
    }

    /// Whether it is wanted, and the survey has not vouched for all that its outputs hold or lead to.
    fn has_outputs_to_check(&self, id: NodeId, node: &Node<'a>) -> bool {
        let is_wanted = self.wanted[id] && !self.is_hurried && self.plan[id].kind != Kind::Group;
        is_wanted && (!node.finding.on_disk || node.links_out() && !self.request.dry_run)
    }
}

/// Marks the targets whose outputs must be on disk.
fn wanted(setting: &Setting<'_>, progress: &Progress) -> Vec<bool> {
    let plan = setting.plan;
    let mut wanted = plan.wanted();
    // What runs unconfined may read all beneath it, as a program does its shared libraries. After
    // a loss, whatever might be read is made sure of first, so that one more round is enough.
    let reads_all = |&node: &NodeId| {
        setting.request.with_dependencies
            || (plan[node].kind == Kind::Task || progress.losses > 0)
                && !progress.settled.contains_key(plan[node].label)
    };
    let mut readers = plan.ids().filter(reads_all).peekable();
    if readers.peek().is_some() {
        for (wanted, read) in wanted.iter_mut().zip(plan.reach(readers, |_| true)) {
            *wanted |= read;
        }
    }
    wanted
}
