//! The start of a round: what is done already, and what the other targets read.

use super::{HeadStart, Progress, Round, Setting};
use crate::once::Once;
use crate::survey::{Standing, Subject};
use crate::{Cancel, RunError};
use graph_kdl::Kind;
use graph_plan::NodeId;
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
        let earlier = |node: NodeId| progress.settled.get(plan[node].label);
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
            let finding = &mut node.finding;
            if finding
                .receipt
                .as_ref()
                .is_some_and(|it| it.definition != plan[id].definition)
            {
                (finding.standing, finding.on_disk) = (Standing::Unplanned, false);
            }
            if let Some(&(status, tally)) = earlier(id) {
                (node.tally, node.made_earlier) = (tally, true);
                if !status.is_ok() || plan[id].kind == Kind::Task {
                    node.result = node
                        .finding
                        .receipt
                        .map(|receipt| *receipt.result)
                        .unwrap_or_default();
                    node.status = Some(status);
                    continue;
                }
            }
            if plan[id].kind != Kind::Group && node.finding.standing == Standing::Unplanned {
                unplanned.push(id);
            } else if round.deps_succeeded(id) {
                let is_checked = round.wanted[id] && !is_hurried;
                let is_ready = node.finding.on_disk || !is_checked || plan[id].kind == Kind::Group;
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
