//! Every target of one tree, with the sources of those that a change can reach.

use graph_cache::parallel;
use graph_crates::is_in_test_folder;
use graph_crates::path::beneath;
use graph_kdl::{Files, Settings, Target};
use graph_plan::{
    Glob, Members, Paths, PlanError, Purpose, Selection, Sources, Workspace, test_of,
};
use rustc_hash::FxHashSet;

/// What the planner says of a target.
pub(crate) struct PlannedTarget {
    pub label: String,
    pub target: Target,
    pub deps: Vec<String>,
    /// With each crate's files kept apart. `None` if no changed file can be among them.
    pub sources: Option<Result<Sources, PlanError>>,
}

impl PlannedTarget {
    pub(crate) fn found_sources(&self) -> Option<&Sources> {
        self.sources.as_ref()?.as_ref().ok()
    }
}

#[derive(Default)]
pub(crate) struct Snapshot {
    /// Each after its dependencies.
    pub targets: Vec<PlannedTarget>,
    pub members: Members,
    pub settings: Settings,
}

impl Snapshot {
    /// Without sources yet, so that git can still be finding the changes.
    pub(crate) fn take(
        workspace: &Workspace<'_>,
        proxies: impl Iterator<Item = Target>,
    ) -> Result<Self, PlanError> {
        let members = workspace.members()?;
        let plan = workspace.plan(&Selection {
            purpose: Purpose::Inspect,
            ..Selection::default()
        })?;
        let mut targets = parallel::map(&Vec::from_iter(plan.ids()), 1024, |&node| {
            let deps = plan.deps(node).iter();
            PlannedTarget {
                label: plan[node].label.into(),
                target: plan[node].target(),
                deps: deps.map(|&dep| plan[dep].label.into()).collect(),
                sources: None,
            }
        });
        let labels: FxHashSet<&str> = plan.heads().iter().map(|head| head.label).collect();
        // Crates have tests even where they have no targets.
        let tests = members.names.iter().map(|name| test_of(name));
        let others = tests.chain(proxies).map(|target| PlannedTarget {
            label: target.label.to_string(),
            target,
            deps: Vec::new(),
            sources: None,
        });
        targets.extend(others.filter(|it| !labels.contains(&*it.label)));
        Ok(Self {
            targets,
            members,
            settings: workspace.settings.clone(),
        })
    }

    /// Finds the sources of the targets that may read one of these paths.
    pub(crate) fn find_sources(&mut self, workspace: &Workspace<'_>, changed: &Paths) {
        let reads = |it: &PlannedTarget| changed.may_be_read_by(&it.target.recipe);
        let is_reader = parallel::map(&self.targets, 1024, reads);
        let readers = self.targets.iter_mut().zip(is_reader);
        let readers = Vec::from_iter(readers.filter_map(|(it, reads)| reads.then_some(it)));
        let targets = Vec::from_iter(readers.iter().map(|it| it.target.clone()));
        for (reader, sources) in readers
            .into_iter()
            .zip(workspace.sources_by_crate(&targets))
        {
            reader.sources = Some(sources);
        }
    }

    fn sources(&self) -> impl Iterator<Item = &Sources> {
        self.targets.iter().filter_map(PlannedTarget::found_sources)
    }

    /// The files that count by their meaning, such as manifests.
    pub(crate) fn definitions(&self) -> FxHashSet<&String> {
        let readable = self.sources().flat_map(|it| &it.readable);
        readable.chain(&self.members.cargo_files).collect()
    }

    pub(crate) fn crate_folders(&self) -> CrateFolders {
        let crates = self.sources().flat_map(|it| &it.crates);
        let folders = FxHashSet::from_iter(crates.map(|own| &own.folder));
        CrateFolders(folders.into_iter().cloned().collect())
    }

    /// Tells whether some `crate` block would give a path to its crates.
    pub(crate) fn crate_inputs(&self) -> impl Fn(&str) -> bool + use<> {
        let inputs = self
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
