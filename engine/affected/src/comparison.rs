//! Plans every target in both trees, and finds those whose own ingredients differ.

use crate::Reason;
use crate::base::{Base, Working};
use crate::diff::{Before, Change, Diff, is_target_file};
use crate::fingerprint::{Side, difference};
use crate::rules::Rules;
use crate::snapshot::Snapshot;
use graph_cache::Ledger;
use graph_crates::is_documentation;
use graph_crates::path::beneath;
use graph_kdl::{Kind, Overrides};
use graph_plan::layout::ROOT_FILE;
use graph_plan::{CrateFolder, Disk, PlanError, Planner};
use std::collections::BTreeMap;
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

impl Comparison {
    pub(crate) fn since(since: &str, overrides: Overrides) -> Result<Self, PlanError> {
        let (disk, ledger) = (Arc::new(Disk::default()), Ledger::default());
        let diff = Arc::new(Diff::since(since)?);
        let mut planner = Planner::new(Arc::new(Working(disk.clone())), overrides);
        let workspace = planner.open(&ledger)?;
        let mut rules = Rules::read(&workspace)?;
        let now = Snapshot::take(&workspace, rules.stand_ins())?;

        let base = Arc::new(Base::new(disk, diff.clone()));
        planner.switch(base.clone(), |path| base.differs(path));
        let before = planner.open(&ledger).and_then(|workspace| {
            rules.add_former(&workspace);
            Snapshot::take(&workspace, rules.stand_ins())
        });
        let (before, everything) = match before {
            Ok(before) => {
                let system = (before.settings.system != now.settings.system)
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
        // As with a target file, what it changes in the targets has been compared.
        let included = planner.included_files();
        comparison.unclaimed.retain(|path| !included.contains(path));
        Ok(comparison)
    }

    fn compare(&mut self, now: Snapshot, before: Snapshot) -> Result<(), PlanError> {
        let diff = &*self.diff;
        let (mut new_side, mut old_side) = (Side::new(diff, "now"), Side::new(diff, "before"));
        now.claim_definitions(&mut new_side);
        before.claim_definitions(&mut old_side);
        let (is_in_a_crate, is_given_to_a_crate) = (now.crate_folders(), before.crate_inputs());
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
                    if found.is_some() && new.target.recipe == old.target.recipe {
                        new_side.confirm(&new);
                    }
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

        // A declaration that comes with the diff cannot speak for whatever reads the file unconfined,
        // and must not take back what the file alone selects. A new crate is one with its files.
        let is_claimed = |Change { path, before, .. }: &Change| match before {
            Before::Nothing => {
                new_side.claimed_as_before.contains(&**path)
                    || new_side.claimed.contains(&**path)
                        && (is_in_a_crate(path) || is_given_to_a_crate(path))
            }
            _ => old_side.claimed.contains(&**path),
        };
        let is_code = |path: &String| {
            beneath("", path).is_some() && !is_target_file(path) && !is_documentation(path)
        };
        let unclaimed = diff.changes.values().filter(|change| !is_claimed(change));
        self.unclaimed = unclaimed
            .map(|it| it.path.clone())
            .filter(is_code)
            .collect();
        Ok(())
    }
}
