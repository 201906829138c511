//! The affected among the targets that a request takes.

use crate::Affected;
use crate::declarations::Declarations;
use crate::github::Selected;
use graph_kdl::Kind;
use graph_plan::{Plan, PlanError};
use std::collections::BTreeSet;

/// A request's plan, by positions in the working tree's declarations.
#[derive(Default)]
pub(crate) struct Requested {
    /// Each after its dependencies.
    reached: Vec<usize>,
    wanted: Vec<usize>,
}

impl Requested {
    pub(crate) fn of(plan: &Plan<'_>, declared: &Declarations) -> Self {
        let mut requested = Self::default();
        for (head, is_wanted) in plan.heads().iter().zip(plan.wanted()) {
            let position = declared.position(head.label);
            requested.reached.extend(position);
            requested.wanted.extend(position.filter(|_| is_wanted));
        }
        requested
    }
}

impl Affected {
    /// As [`Self::among`], for the selection that it was made with. `as_jobs` leaves out groups,
    /// each of which would run all its members, and gives the resources that each job needs.
    pub fn selected(&self, as_jobs: bool) -> Result<Vec<Selected>, PlanError> {
        let Requested { reached, wanted } =
            self.comparison.requested.as_ref().map_err(Clone::clone)?;
        let (targets, nodes) = (&self.comparison.declared.targets, &self.comparison.nodes);
        let mistakes = reached
            .iter()
            .filter_map(|&it| nodes[it].difference.as_ref().err());
        PlanError::collect(mistakes.cloned().map(Err::<(), _>))?;
        let mut resources = vec![BTreeSet::<&String>::new(); targets.len()];
        for &position in reached.iter().filter(|_| as_jobs) {
            let own = &targets[position];
            // A runner needs the boards of a target's dependencies too.
            let of_deps = own.deps.iter().flat_map(|&dep| &resources[dep]).copied();
            let needs = own.outline.needs.iter().map(|need| &need.name.value);
            resources[position] = needs.chain(of_deps).collect();
        }
        let entry = |position: usize| {
            let own = &targets[position];
            (!as_jobs || own.outline.kind != Kind::Group).then(|| Selected {
                name: own.label.to_string(),
                reason: self.reason_at(position),
                tags: own.outline.tags.clone(),
                resources: resources[position].iter().copied().cloned().collect(),
            })
        };
        let mut selected =
            Vec::from_iter(self.affected_among(wanted).into_iter().filter_map(entry));
        selected.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(selected)
    }
}
