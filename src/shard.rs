//! `--shard`: one of several even shares of the requested targets.

use graph_plan::{NodeId, Plan};
use std::str::FromStr;

#[derive(Clone, Copy)]
pub(crate) struct Shard {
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
    /// Deals the targets out like cards. Only their labels and kinds decide, so that every runner
    /// agrees, and those of one name lie together, so that the slow sort is spread too.
    pub(crate) fn among(self, plan: &Plan<'_>) -> Vec<NodeId> {
        let requested = plan.requested.iter();
        let mut targets: Vec<NodeId> = requested.flat_map(|&node| plan.members(node)).collect();
        targets.sort_by_cached_key(|&node| {
            (plan[node].kind.name(), plan[node].name(), plan[node].label)
        });
        targets.dedup();
        targets
            .into_iter()
            .skip(self.number - 1)
            .step_by(self.of)
            .collect()
    }
}
