//! Plans every target in both trees, and finds those whose own ingredients differ.

use crate::Reason;
use crate::base::{Base, Working};
use crate::diff::{Before, Diff};
use crate::fingerprint::{Outline, Side, difference};
use crate::rules::Rules;
use graph_cache::Ledger;
use graph_crates::is_documentation;
use graph_crates::path::beneath;
use graph_kdl::{Kind, Overrides, Target};
use graph_plan::layout::{ROOT_FILE, TARGETS};
use graph_plan::{
    CrateFolder, Disk, Members, Plan, PlanError, Planner, Purpose, Selection, Workspace, test_of,
};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A target of the working tree, or a stand-in for a crate's tests or a rule's crates.
pub(crate) struct Node {
    pub label: String,
    pub deps: Vec<String>,
    pub is_unconfined: bool,
    pub crates: Vec<CrateFolder>,
    /// How its own ingredients differ, or why they cannot be known.
    pub difference: Result<Option<Reason>, PlanError>,
}

pub(crate) struct Comparison {
    pub diff: Arc<Diff>,
    pub rules: Rules,
    pub members: Vec<String>,
    /// Each after its dependencies.
    pub nodes: Vec<Node>,
    /// The crates that each member's tests reached at the base.
    pub crates_before: BTreeMap<String, Vec<CrateFolder>>,
    /// Changed files that no target reads, and that are not documentation.
    pub unclaimed: Vec<String>,
    /// Why nothing can be ruled out.
    pub everything: Option<String>,
}

/// All that is planned in one tree.
#[derive(Default)]
struct Snapshot {
    outlines: Vec<(String, Result<Outline, PlanError>)>,
    members: Members,
    system: Option<String>,
}

impl Snapshot {
    fn take(
        workspace: &Workspace<'_>,
        stand_ins: impl Iterator<Item = Target>,
    ) -> Result<Self, PlanError> {
        let members = workspace.members()?;
        let plan: Plan<'_> = workspace.plan(&Selection {
            purpose: Purpose::Inspect,
            ..Selection::default()
        })?;
        let mut targets: Vec<Target> = plan.heads().iter().map(|head| head.target()).collect();
        let labels: BTreeSet<_> = targets.iter().map(|target| target.label.clone()).collect();
        // Crates have tests even where they have no targets.
        targets.extend(
            members
                .names
                .iter()
                .map(|name| test_of(name))
                .filter(|test| !labels.contains(&test.label)),
        );
        targets.extend(stand_ins);
        let deps = plan.ids().map(|node| {
            plan.deps(node)
                .iter()
                .map(|&dep| plan[dep].label.to_owned())
                .collect()
        });
        let sources = workspace.sources_by_crate(&targets);
        let outlines = targets
            .into_iter()
            .zip(sources)
            .zip(deps.chain(std::iter::repeat(Vec::new())));
        let outlines = outlines.map(|((target, sources), deps)| {
            (
                target.label.to_string(),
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
            system: workspace.settings.system.clone(),
        })
    }

    /// Claims the files that count by their meaning.
    fn claim_definitions(&self, side: &mut Side<'_>) {
        let outlines = self
            .outlines
            .iter()
            .filter_map(|(_, outline)| outline.as_ref().ok());
        let readable: rustc_hash::FxHashSet<_> = outlines
            .flat_map(|outline| &outline.sources.readable)
            .chain(&self.members.cargo_files)
            .collect();
        for file in readable {
            side.claim(file);
        }
    }
}

impl Comparison {
    pub(crate) fn since(since: &str, overrides: Overrides) -> Result<Self, PlanError> {
        let (disk, ledger) = (Arc::new(Disk::default()), Ledger::default());
        let diff = Arc::new(Diff::since(since)?);
        let mut planner = Planner::new(Arc::new(Working(disk.clone())), overrides);
        let workspace = planner.open(&ledger)?;
        let rules = Rules::read(&workspace)?;
        let now = Snapshot::take(&workspace, rules.stand_ins())?;

        let base = Arc::new(Base::new(disk, diff.clone()));
        planner.switch(base.clone(), |path| base.differs(path));
        let (before, everything) = match planner
            .open(&ledger)
            .and_then(|workspace| Snapshot::take(&workspace, rules.stand_ins()))
        {
            Ok(before) => {
                let system = (before.system != now.system)
                    .then(|| format!("`system` in {ROOT_FILE} changed"));
                (before, system)
            }
            // The change may be the very one that mends it.
            Err(error @ PlanError::Invalid(_)) => (
                Snapshot::default(),
                Some(format!("the base cannot be planned: {error}")),
            ),
            Err(error) => return Err(error),
        };
        let mut comparison = Self {
            diff,
            rules,
            members: now.members.names.clone(),
            nodes: Vec::new(),
            crates_before: BTreeMap::new(),
            unclaimed: Vec::new(),
            everything,
        };
        comparison.compare(now, before)?;
        Ok(comparison)
    }

    fn compare(&mut self, now: Snapshot, before: Snapshot) -> Result<(), PlanError> {
        let diff = &*self.diff;
        let (mut new_side, mut old_side) = (Side::new(diff, "now"), Side::new(diff, "before"));
        now.claim_definitions(&mut new_side);
        before.claim_definitions(&mut old_side);
        let mut before: BTreeMap<_, _> = before.outlines.into_iter().collect();
        for (label, outline) in now.outlines {
            let mut node = Node {
                label,
                deps: Vec::new(),
                is_unconfined: false,
                crates: Vec::new(),
                difference: Ok(None),
            };
            let mut new = match outline {
                Ok(outline) => outline,
                Err(error) => {
                    self.nodes.push(Node {
                        difference: Err(error),
                        ..node
                    });
                    continue;
                }
            };
            node.difference = Ok(match before.remove(&node.label) {
                Some(Ok(mut old)) => {
                    // Most of the ingredients, and seldom different.
                    if old.sources.facts == new.sources.facts {
                        (old.sources.facts, new.sources.facts) = Default::default();
                    }
                    let found = difference(
                        &new_side.fingerprint(&new),
                        &old_side.fingerprint(&old),
                        [&new.sources.crates, &old.sources.crates],
                    );
                    self.crates_before
                        .insert(node.label.clone(), old.sources.crates);
                    found
                }
                Some(Err(error @ PlanError::Surroundings(_))) => return Err(error),
                missing => {
                    new_side.fingerprint(&new);
                    Some(vec![missing.and_then(Result::err).map_or_else(
                        || self.everything.as_deref().unwrap_or("it is new").into(),
                        |error| format!("at the base, {error}"),
                    )])
                }
            });
            node.is_unconfined = new.target.recipe.unconfined || new.target.kind == Kind::Task;
            (node.deps, node.crates) = (new.deps, new.sources.crates);
            self.nodes.push(node);
        }
        for removed in before.into_values().flatten() {
            old_side.fingerprint(&removed);
        }

        for change in diff.changes.values() {
            let path = change.path.as_str();
            // A claim that comes with the change cannot speak for whatever read the file before.
            let side = if change.before == Before::Nothing {
                &new_side
            } else {
                &old_side
            };
            let is_target_file =
                path == ROOT_FILE || beneath(TARGETS, path).is_some() && path.ends_with(".kdl");
            if !(side.claimed.contains(path)
                || is_target_file
                || is_documentation(path)
                || beneath("", path).is_none())
            {
                self.unclaimed.push(path.into());
            }
        }
        Ok(())
    }
}
