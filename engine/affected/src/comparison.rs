//! Plans every target in both trees, and finds those whose own key inputs differ.

use crate::base::{BaseTree, WorkingTree};
use crate::diff::{BaseEntry, Change, Diff, is_target_file};
use crate::fingerprint::{Fingerprinter, Reason, Version, difference};
use crate::indirect::ChangedPrograms;
use crate::reach::Reach;
use crate::rules::SelectionRules;
use crate::snapshot::{PlannedTarget, Snapshot};
use graph_cache::{BuildDatabase, Root};
use graph_crates::path::beneath;
use graph_crates::{DOUBTS, MISTAKE, is_documentation};
use graph_kdl::resources::Lab;
use graph_kdl::{Kind, Overrides};
use graph_plan::layout::ROOT_FILE;
use graph_plan::{CrateFolder, Disk, PlanError, Planner, SHARED_FEATURES, Sources};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

/// A target of the working tree, or a proxy for a crate's tests or a rule's crates.
pub(crate) struct ComparedTarget {
    pub label: String,
    pub deps: Vec<String>,
    pub reach: Reach,
    pub crates: Vec<CrateFolder>,
    /// How its own key inputs differ, or why they cannot be known.
    pub difference: Result<Option<Reason>, PlanError>,
    /// Why a request may take it that did not at the base. This says nothing of its dependents.
    pub newly_taken: Option<Reason>,
}

pub(crate) struct ChangedCode {
    pub path: String,
    /// Some target reads it.
    pub is_claimed: bool,
}

pub(crate) struct Comparison {
    pub diff: Arc<Diff>,
    pub rules: SelectionRules,
    pub members: Vec<String>,
    /// Each after its dependencies.
    pub nodes: Vec<ComparedTarget>,
    /// The crates that each member's tests reached at the base.
    pub crates_before: BTreeMap<String, Vec<CrateFolder>>,
    /// Changed files that are neither target files nor mere documentation.
    pub changed_code: Vec<ChangedCode>,
    /// Why nothing can be ruled out.
    pub everything: Option<String>,
}

impl Comparison {
    /// Also returns the planner, back on the working tree.
    pub(crate) fn since(
        root: Root,
        since: &str,
        overrides: Overrides,
    ) -> Result<(Self, Planner), PlanError> {
        let (disk, build_db) = (Arc::new(Disk::new(root)), BuildDatabase::default());
        let mut planner = Planner::new(Arc::new(WorkingTree(disk.clone())), overrides);
        let (diff, mut rules, now) = thread::scope(|scope| {
            let diff = scope.spawn(|| Diff::since(since));
            let planned = planner.open(&build_db).and_then(|workspace| {
                let rules = SelectionRules::read(&workspace)?;
                let now = Snapshot::take(&workspace, rules.proxies())?;
                Ok((workspace, rules, now))
            });
            let diff = diff.join().expect("asking git does not panic")?;
            let (workspace, rules, mut now) = planned?;
            now.find_sources(&workspace, &diff.paths());
            Ok::<_, PlanError>((Arc::new(diff), rules, now))
        })?;

        let base = Arc::new(BaseTree::new(disk.clone(), diff.clone()));
        planner.switch(base.clone(), |path| base.differs(path));
        let before = planner.open(&build_db).and_then(|workspace| {
            rules.add_former(&workspace);
            let mut before = Snapshot::take(&workspace, rules.proxies())?;
            before.find_sources(&workspace, &diff.paths());
            Ok(before)
        });
        let (before, everything) = match before {
            before if !diff.has_base => (
                before.unwrap_or_default(),
                Some("there is no commit to compare with".into()),
            ),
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
            changed_code: Vec::new(),
            everything,
        };
        comparison.compare(now, before)?;
        // As with a target file, what it changes in the targets has been compared.
        let included = planner.included_files();
        (comparison.changed_code).retain(|it| !included.contains(&it.path));
        planner.switch(Arc::new(WorkingTree(disk)), |path| base.differs(path));
        Ok((comparison, planner))
    }

    fn compare(&mut self, now: Snapshot, before: Snapshot) -> Result<(), PlanError> {
        let diff = &*self.diff;
        let mut trees = Trees {
            new_side: Fingerprinter::new(diff, "now"),
            old_side: Fingerprinter::new(diff, "before"),
            labs: [&now.settings.lab, &before.settings.lab],
            programs: ChangedPrograms::new(diff),
        };
        trees.new_side.claim_definitions(now.definitions());
        trees.old_side.claim_definitions(before.definitions());
        let (crates, is_given_to_a_crate) = (now.crate_folders(), before.crate_inputs());
        let olds = before.targets.into_iter().map(|it| (it.label.clone(), it));
        let mut olds = FxHashMap::from_iter(olds);
        let has_new_default = now.settings.default != before.settings.default;
        let mut newly_taken = newly_taken(&now.targets, &olds, has_new_default);
        for mut new in now.targets {
            let mut old = olds.remove(&new.label);
            let difference = match (&new.sources, old.as_ref().map(|it| &it.sources)) {
                (Some(Err(error)), _) => Err(error.clone()),
                (_, Some(Some(Err(error @ PlanError::Infrastructure(_))))) => {
                    return Err(error.clone());
                }
                (_, Some(Some(Err(error)))) => Ok(Some(vec![format!("at the base, {error}")])),
                (_, None) => {
                    let why = self.everything.as_deref().unwrap_or("it is new");
                    Ok(Some(vec![why.into()]))
                }
                _ => Ok(None),
            };
            let difference = match (difference, &mut old) {
                (Ok(None), Some(old)) => Ok(trees.difference(&mut new, old)),
                (known, _) => {
                    trees.new_side.claim_inputs(&new, &now.settings.lab);
                    olds.extend(old.take().map(|old| (old.label.clone(), old)));
                    known
                }
            };
            if let Some(Some(Ok(sources))) = old.map(|it| it.sources) {
                self.crates_before.insert(new.label.clone(), sources.crates);
            }
            self.nodes.push(ComparedTarget {
                reach: Reach::of(&new.target, &now.settings.lab),
                newly_taken: newly_taken.remove(&new.label),
                label: new.label,
                deps: new.deps,
                crates: (new.sources.and_then(Result::ok)).map_or_else(Vec::new, |it| it.crates),
                difference,
            });
        }
        for removed in olds.values() {
            trees.old_side.claim_inputs(removed, &before.settings.lab);
        }
        let (new_side, old_side) = (&trees.new_side, &trees.old_side);

        // A declaration that comes with the diff cannot speak for whatever reads the file unconfined,
        // and must not take back what the file alone selects. A new crate is one with its files.
        let is_claimed = |Change { path, before, .. }: &Change| match before {
            // Also where no target builds that crate's tests.
            _ if crates.contain_as_test(path) => true,
            BaseEntry::Nothing => {
                new_side.claimed_as_before.contains(&**path)
                    || new_side.claimed.contains(&**path)
                        && (crates.contain(path) || is_given_to_a_crate(path))
            }
            _ => old_side.claimed.contains(&**path),
        };
        let is_code = |ChangedCode { path, is_claimed }: &ChangedCode| {
            beneath("", path).is_some()
                && !is_target_file(path)
                && (*is_claimed || !is_documentation(path))
        };
        let changes = diff.changes.values().map(|change| ChangedCode {
            path: change.path.clone(),
            is_claimed: is_claimed(change),
        });
        self.changed_code = changes.filter(is_code).collect();
        Ok(())
    }
}

/// Tags, groups and `default` are in no key, but they can switch on a target that fails.
fn newly_taken(
    targets: &[PlannedTarget],
    olds: &FxHashMap<String, PlannedTarget>,
    has_new_default: bool,
) -> FxHashMap<String, Reason> {
    let mut taken = FxHashMap::<String, Reason>::default();
    // A group comes before its members.
    for new in targets.iter().rev() {
        let (label, kind, old) = (&new.label, new.target.kind, olds.get(&new.label));
        if old.is_some_and(|old| old.target.tags != new.target.tags) {
            taken.insert(label.clone(), vec![format!("the tags of {label} changed")]);
        } else if has_new_default && !matches!(kind, Kind::Test | Kind::Task | Kind::Group) {
            taken.insert(
                label.clone(),
                vec![format!("`default` in {ROOT_FILE} changed")],
            );
        }
        if kind == Kind::Group {
            let own = taken.get(label).cloned();
            let before = FxHashSet::from_iter(old.iter().flat_map(|old| &old.deps));
            for member in &new.deps {
                let joined =
                    || (!before.contains(member)).then(|| vec![format!("{member} joined {label}")]);
                taken.extend(own.clone().or_else(joined).map(|it| (member.clone(), it)));
            }
        }
    }
    taken
}

/// Compares the two versions of each target.
struct Trees<'a> {
    new_side: Fingerprinter<'a>,
    old_side: Fingerprinter<'a>,
    labs: [&'a Lab; 2],
    programs: ChangedPrograms<'a>,
}

impl Trees<'_> {
    fn difference(&mut self, new: &mut PlannedTarget, old: &mut PlannedTarget) -> Option<Reason> {
        let is_declared_alike = new.target == old.target && new.deps == old.deps;
        let is_untouched = is_declared_alike
            && new.sources.is_none()
            && (new.target.recipe.needs.is_empty() || self.labs[0] == self.labs[1]);
        let own = (!is_untouched).then(|| self.own_difference(new, old));
        own.flatten().or_else(|| {
            let (recipe, sources) = (&new.target.recipe, new.found_sources());
            let changed = self.programs.change_for(recipe, sources, self.labs[0])?;
            Some(vec![format!("{changed} changed")])
        })
    }

    fn own_difference(
        &mut self,
        new: &mut PlannedTarget,
        old: &mut PlannedTarget,
    ) -> Option<Reason> {
        match (&mut new.sources, &mut old.sources) {
            (Some(Ok(new)), Some(Ok(old))) => drop_common_facts(new, old),
            // The other tree's files were not listed, so only the changed ones can be compared.
            (Some(Ok(only)), _) => only.files.retain(|it| self.new_side.is_changed(&it.path)),
            (_, Some(Ok(only))) => only.files.retain(|it| self.old_side.is_changed(&it.path)),
            _ => {}
        }
        let (new, old) = (
            Version::of(new, self.labs[0]),
            Version::of(old, self.labs[1]),
        );
        let found = difference(
            &self.new_side.fingerprint(&new),
            &self.old_side.fingerprint(&old),
            [&new.sources.crates, &old.sources.crates],
        );
        if found.is_some() && new.target.recipe == old.target.recipe {
            self.new_side.confirm(&new);
        }
        found
    }
}

/// Facts are most of a key, and seldom differ. Features differ for a cause, which says more.
fn drop_common_facts(new: &mut Sources, old: &mut Sources) {
    // A doubt selects the crate that raised it, and mending a mistake can break no other.
    new.facts.retain(|(name, _)| name != DOUBTS);
    let is_mended = |it: &(String, _)| it.0.starts_with(MISTAKE) && !new.facts.contains(it);
    old.facts.retain(|it| it.0 != DOUBTS && !is_mended(it));
    let features = [&mut new.facts, &mut old.facts]
        .map(|facts| Vec::from_iter(facts.extract_if(.., |(name, _)| name == SHARED_FEATURES)));
    if new.facts == old.facts {
        [new.facts, old.facts] = features;
    }
}
