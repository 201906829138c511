//! One tree's targets, with the sources of those that a change can reach.

use crate::declarations::Declarations;
use graph_cache::parallel;
use graph_crates::is_in_test_folder;
use graph_crates::path::beneath;
use graph_kdl::{Files, Target};
use graph_plan::{Glob, Paths, PlanError, Sources, Workspace};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::sync::Arc;

/// All that the planner says of a target.
pub(crate) struct PlannedTarget {
    pub target: Target,
    pub deps: Vec<String>,
    /// With each crate's files kept apart. `None` if no changed file can be among them.
    pub sources: Option<Sources>,
}

#[derive(Default)]
pub(crate) struct Snapshot {
    pub declared: Arc<Declarations>,
    /// By the positions of the targets that may read a changed file.
    pub found: BTreeMap<usize, Result<Sources, PlanError>>,
}

impl Snapshot {
    pub(crate) fn take(
        workspace: &Workspace<'_>,
        declared: Arc<Declarations>,
        changed: &Paths,
    ) -> Self {
        let all = &declared.targets;
        let is_reader = parallel::map(all, 2048, |it| changed.may_lie_in(&it.outline.roots));
        let readers = Vec::from_iter((0..all.len()).filter(|&it| is_reader[it]));
        let targets = Vec::from_iter(readers.iter().map(|&it| Arc::new(all[it].outline.target())));
        let sources = workspace.sources_by_crate(&targets);
        Self {
            found: readers.into_iter().zip(sources).collect(),
            declared,
        }
    }

    /// Unpacks a target, and takes its sources away.
    pub(crate) fn remove(&mut self, position: usize) -> PlannedTarget {
        PlannedTarget {
            target: self.declared.targets[position].outline.target(),
            deps: self.declared.deps(position).map(String::from).collect(),
            sources: self.found.remove(&position).and_then(Result::ok),
        }
    }

    fn sources(&self) -> impl Iterator<Item = &Sources> {
        self.found.values().flatten()
    }

    /// The files that count by their meaning, such as manifests.
    pub(crate) fn definitions(&self) -> FxHashSet<&String> {
        let readable = self.sources().flat_map(|it| &it.readable);
        readable.chain(&self.declared.members.cargo_files).collect()
    }

    pub(crate) fn crate_folders(&self) -> CrateFolders {
        let crates = self.sources().flat_map(|it| &it.crates);
        let folders = FxHashSet::from_iter(crates.map(|own| &own.folder));
        CrateFolders(folders.into_iter().cloned().collect())
    }

    /// Tells whether some `crate` block would give a path to its crates.
    pub(crate) fn crate_inputs(&self) -> impl Fn(&str) -> bool + use<> {
        let inputs = self
            .declared
            .settings
            .crates
            .iter()
            .flat_map(|block| &block.recipe.inputs);
        let globs = Vec::from_iter(inputs.filter_map(|input| match &input.files {
            Files::Sources(glob) => Glob::new(&glob.plain()?, &glob.span).ok(),
            Files::Outputs { .. } => None,
        }));
        move |path| globs.iter().any(|glob| glob.covers(path))
    }
}

/// The folders of the crates that some target reaches.
pub(crate) struct CrateFolders(Vec<String>);

impl CrateFolders {
    pub(crate) fn contain(&self, path: &str) -> bool {
        self.0.iter().any(|folder| beneath(folder, path).is_some())
    }

    /// Whether the path is among the tests, benchmarks or examples of one.
    pub(crate) fn contain_as_test(&self, path: &str) -> bool {
        self.0.iter().any(|folder| is_in_test_folder(folder, path))
    }
}
