//! Every target of one tree, with its sources.

use crate::fingerprint::{Outline, Side};
use graph_crates::path::beneath;
use graph_kdl::{Files, Settings, Target};
use graph_plan::{Glob, Members, PlanError, Purpose, Selection, Workspace, test_of};
use rustc_hash::FxHashSet;

#[derive(Default)]
pub(crate) struct Snapshot {
    /// By label, each after its dependencies.
    pub outlines: Vec<(String, Result<Outline, PlanError>)>,
    pub members: Members,
    pub settings: Settings,
}

impl Snapshot {
    pub(crate) fn take(
        workspace: &Workspace<'_>,
        stand_ins: impl Iterator<Item = Target>,
    ) -> Result<Self, PlanError> {
        let members = workspace.members()?;
        let plan = workspace.plan(&Selection {
            purpose: Purpose::Inspect,
            ..Selection::default()
        })?;
        let mut targets: Vec<Target> = plan.heads().iter().map(|head| head.target()).collect();
        let labels: FxHashSet<&str> = plan.heads().iter().map(|head| head.label).collect();
        // Crates have tests even where they have no targets.
        let tests = members.names.iter().map(|name| test_of(name));
        targets.extend(tests.filter(|test| !labels.contains(&*test.label.to_string())));
        targets.extend(stand_ins);
        let labels_of = |deps: &[usize]| deps.iter().map(|&dep| plan[dep].label.into()).collect();
        let mut deps = plan.ids().map(|node| labels_of(plan.deps(node)));
        let sources = workspace.sources_by_crate(&targets);
        let outlines = targets.into_iter().zip(sources).map(|(target, sources)| {
            let (label, deps) = (target.label.to_string(), deps.next().unwrap_or_default());
            (
                label,
                sources.map(|sources| Outline {
                    target,
                    deps,
                    sources,
                }),
            )
        });
        Ok(Self {
            outlines: outlines.collect(),
            members,
            settings: workspace.settings.clone(),
        })
    }

    fn sound_outlines(&self) -> impl Iterator<Item = &Outline> {
        self.outlines.iter().filter_map(|(_, it)| it.as_ref().ok())
    }

    /// Claims the files that count by their meaning.
    pub(crate) fn claim_definitions(&self, side: &mut Side<'_>) {
        let readable = self.sound_outlines().flat_map(|it| &it.sources.readable);
        for file in FxHashSet::from_iter(readable.chain(&self.members.cargo_files)) {
            side.claim(file);
        }
        side.claimed_as_before.extend(&side.claimed);
    }

    /// Tells whether a path lies in the folder of some crate.
    pub(crate) fn crate_folders(&self) -> impl Fn(&str) -> bool + use<> {
        let crates = self.sound_outlines().flat_map(|it| &it.sources.crates);
        let folders = FxHashSet::from_iter(crates.map(|own| &own.folder));
        let folders = Vec::from_iter(folders.into_iter().cloned());
        move |path| folders.iter().any(|folder| beneath(folder, path).is_some())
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
