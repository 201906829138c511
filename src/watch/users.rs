//! Which targets rest on a source, themselves or through their dependencies.

use graph_plan::{NodeId, Plan};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::hash::BuildHasher;

/// It is made for every build and seldom asked, so it keeps a plain list of hashes.
#[derive(Default)]
pub(super) struct Users {
    /// Each label after those of its dependencies.
    targets: Vec<(String, Vec<NodeId>)>,
    sources: Vec<(u64, NodeId)>,
}

impl Users {
    pub(super) fn new(plan: &Plan<'_>) -> Self {
        let target = |id| (plan[id].label.to_owned(), plan.deps(id).to_vec());
        Self {
            targets: plan.ids().map(target).collect(),
            sources: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, target: NodeId, source: &str) {
        self.sources.push((FxBuildHasher.hash_one(source), target));
    }

    /// Their labels.
    pub(super) fn of(&self, sources: &[&str]) -> Vec<String> {
        let sources = FxHashSet::from_iter(sources.iter().map(|it| FxBuildHasher.hash_one(it)));
        let direct = self.sources.iter().filter(|it| sources.contains(&it.0));
        let mut users = FxHashSet::from_iter(direct.map(|it| it.1));
        for (id, (_, deps)) in self.targets.iter().enumerate() {
            if deps.iter().any(|dep| users.contains(dep)) {
                users.insert(id);
            }
        }
        users.iter().map(|&id| self.targets[id].0.clone()).collect()
    }
}
