//! `--shard`: one of several even shares of the requested targets and Cargo's test programs.

use graph_action::Share;
use graph_kdl::Kind;
use graph_plan::{NodeId, Plan, PlanError, Workspace};
use rustc_hash::{FxHashMap, FxHashSet};
use std::str::FromStr;

/// By label, the targets of which only some test programs run.
pub(crate) type Shares<'a> = FxHashMap<&'a str, Share>;

/// One of several runners that divide a request between them.
#[derive(Clone, Copy)]
pub struct Shard {
    /// From 1.
    number: usize,
    of: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/');
        match numbers.map(|(number, of)| (number.parse(), of.parse())) {
            Some((Ok(number), Ok(of))) if (1..=of).contains(&number) => Ok(Self { number, of }),
            _ => Err("write this runner's number, from 1, and how many there are, as in `1/4`"),
        }
    }
}

impl Shard {
    /// Only the sources decide, so that every runner agrees.
    pub(crate) fn narrow<'a>(
        self,
        workspace: &Workspace<'_>,
        plan: Plan<'a>,
    ) -> Result<(Plan<'a>, Shares<'a>), PlanError> {
        let requested = plan.requested.iter();
        let mut targets: Vec<NodeId> = requested.flat_map(|&node| plan.members(node)).collect();
        targets.sort_by_cached_key(|&node| {
            (plan[node].kind.name(), plan[node].name(), plan[node].label)
        });
        targets.dedup();

        // What waits for a test waits for all of it.
        let users = plan.ids().filter(|&node| plan[node].kind != Kind::Group);
        let awaited = users.flat_map(|node| plan.deps(node));
        let awaited = FxHashSet::from_iter(awaited.flat_map(|&dep| plan.members(dep)));
        let (mut whole, mut divisible) = (Vec::new(), Vec::new());
        for node in targets {
            match workspace.test_programs(&plan[node])? {
                Some(count) if !awaited.contains(&node) => divisible.push((node, count)),
                _ => whole.push(node),
            }
        }

        // Whole targets are dealt like cards. Those of one name lie together, so the slow sort is
        // spread too.
        let own = self.number - 1;
        let mut kept = Vec::from_iter(whole.iter().copied().skip(own).step_by(self.of));

        // Each runner gets as many programs as the deal would give it, but in a row, so that few
        // crates are built twice.
        let total: usize = divisible.iter().map(|(_, count)| count).sum();
        let deal = (whole.len()..whole.len() + total).map(|card| card % self.of);
        let start = deal.clone().filter(|&runner| runner < own).count();
        let end = deal.filter(|&runner| runner <= own).count();
        let (mut shares, mut first) = (Shares::default(), 0);
        for (node, count) in divisible {
            let within = |place: usize| place.saturating_sub(first).min(count);
            let parts = within(start)..within(end);
            kept.extend((!parts.is_empty()).then_some(node));
            if (1..count).contains(&parts.len()) {
                shares.insert(plan[node].label, Share { parts, of: count });
            }
            first += count;
        }
        Ok((plan.narrowed(&kept), shares))
    }
}
