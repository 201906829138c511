//! Plans every target in both trees, and finds those whose own key inputs differ.

use crate::base::{BaseTree, WorkingTree};
use crate::declarations::{Declarations, bases_of};
use crate::diff::{BaseEntry, Change, Diff, is_target_file};
use crate::fingerprint::{Fingerprinter, Reason, Version, difference};
use crate::indirect::ChangedPrograms;
use crate::reach::{Reach, new_beside_inputs};
use crate::request::Requested;
use crate::rules::SelectionRules;
use crate::snapshot::{PlannedTarget, Snapshot};
use graph_cache::{BuildDatabase, Digest, Root};
use graph_crates::path::beneath;
use graph_crates::{DOUBTS, MISTAKE, Subcommand, is_documentation};
use graph_kdl::resources::Lab;
use graph_kdl::{Cargo, Kind, Overrides, Step};
use graph_plan::layout::{DATABASE, ROOT_FILE};
use graph_plan::{
    CrateFolder, Disk, PlanError, Planner, SHARED_FEATURES, Selection, Sources, Tree,
};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

/// What the comparison found of a target of the working tree.
pub(crate) struct ComparedTarget {
    pub crates: Vec<CrateFolder>,
    /// How its own key inputs differ, or why they cannot be known.
    pub difference: Result<Option<Reason>, PlanError>,
    /// Why a request may take it that did not at the base. This says nothing of its dependents.
    pub newly_taken: Option<Reason>,
    /// Cargo may now refuse its workspace. Targets that would find out alike have the same digest.
    pub doubt: Option<Digest>,
}

pub(crate) struct ChangedCode {
    pub path: String,
    /// Some target reads it.
    pub is_claimed: bool,
    pub is_new: bool,
}

pub(crate) struct Comparison {
    pub diff: Arc<Diff>,
    pub rules: SelectionRules,
    /// Of the working tree.
    pub declared: Arc<Declarations>,
    pub requested: Result<Requested, PlanError>,
    /// In the order of `declared`.
    pub nodes: Vec<ComparedTarget>,
    /// The crates that each member's tests reached at the base.
    pub crates_before: BTreeMap<String, Vec<CrateFolder>>,
    /// Changed files that are neither target files nor mere documentation.
    pub changed_code: Vec<ChangedCode>,
    /// Why nothing can be ruled out.
    pub everything: Option<String>,
}

impl Comparison {
    pub(crate) fn since(
        root: Root,
        since: &str,
        overrides: Overrides,
        selection: Option<&Selection>,
    ) -> Result<Self, PlanError> {
        let saved = root.join(DATABASE);
        let (disk, build_db) = (Arc::new(Disk::new(root)), BuildDatabase::open(&saved));
        // Stamps are worth taking only where they may spare reading the target files.
        let tree: Arc<dyn Tree> = match saved.exists() {
            true => disk.clone(),
            false => Arc::new(WorkingTree(disk.clone())),
        };
        let mut planner = Planner::new(tree, overrides);
        let (diff, planned) = thread::scope(|scope| {
            let diff = scope.spawn(|| Diff::since(since));
            let planned = planner.open(&build_db).and_then(|workspace| {
                let rules = SelectionRules::read(&workspace)?;
                let none = Declarations::default();
                let (all, selected) = workspace.plan_all(selection)?;
                let declared = Declarations::read(&workspace, &all, rules.proxies(), &none)?;
                let requested = selected.map(|plan| Requested::of(&plan, &declared));
                let declared = Arc::new(declared);
                Ok((workspace, rules, declared, requested))
            });
            (diff.join().expect("asking git does not panic"), planned)
        });
        let (mut diff, (workspace, mut rules, declared, requested)) = (diff?, planned?);
        let outlines = declared.targets.iter().map(|it| &it.outline);
        let blocks = declared.settings.crates.iter();
        let of_blocks = Vec::from_iter(blocks.flat_map(|it| bases_of(&it.recipe)));
        let of_targets = outlines.flat_map(|it| it.roots.paths().iter().chain(&it.bases));
        diff.add_links_to(of_targets.chain(&of_blocks));
        let diff = Arc::new(diff);

        let base = Arc::new(BaseTree::new(disk, diff.clone()));
        let is_declared_alike =
            !base.differs_behind_a_link() && workspace.holds_for(|path| base.differs(path));
        let changed = diff.paths();
        let now = Snapshot::take(&workspace, declared.clone(), &changed);
        planner.switch(base.clone(), |path| base.differs(path));
        let before = planner.open(&build_db).and_then(|workspace| {
            rules.add_former(&workspace);
            let former = match is_declared_alike {
                true => declared.clone(),
                false => {
                    let (all, _) = workspace.plan_all(None)?;
                    Declarations::read(&workspace, &all, rules.proxies(), &declared)?.into()
                }
            };
            Ok(Snapshot::take(&workspace, former, &changed))
        });
        let (before, everything) = match before {
            before if !diff.has_base => (
                before.unwrap_or_default(),
                Some("there is no commit to compare with".into()),
            ),
            Ok(before) => {
                let system = (before.declared.settings.system != declared.settings.system)
                    .then(|| format!("`system` in {ROOT_FILE} changed"));
                let guess = |path| format!("{path} may have changed with its submodule");
                (before, system.or(base.guessed.get().map(guess)))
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
            declared,
            requested,
            nodes: Vec::new(),
            crates_before: BTreeMap::new(),
            changed_code: Vec::new(),
            everything,
        };
        comparison.compare(now, before)?;
        // As with a target file, what it changes in the targets has been compared.
        let included = planner.included_files();
        (comparison.changed_code).retain(|it| !included.contains(&it.path));
        base.close();
        // Freeing all that it has read is slow, and the process may end first.
        _ = thread::Builder::new().spawn(move || drop(planner));
        Ok(comparison)
    }

    fn compare(&mut self, mut now: Snapshot, mut before: Snapshot) -> Result<(), PlanError> {
        let (diff, news, olds) = (&*self.diff, &*self.declared, before.declared.clone());
        let labs = [&news.settings.lab, &olds.settings.lab];
        let mut trees = Trees {
            new_side: Fingerprinter::new(diff, "now", &news.settings.crates),
            old_side: Fingerprinter::new(diff, "before", &olds.settings.crates),
            labs,
        };
        let mut programs = ChangedPrograms::new(diff);
        trees.new_side.claim_definitions(now.definitions());
        trees.old_side.claim_definitions(before.definitions());
        let (crates, is_given_to_a_crate) = (now.crate_folders(), before.crate_inputs());
        let newly_taken = newly_taken(news, &olds);
        for (position, (own, newly_taken)) in news.targets.iter().zip(newly_taken).enumerate() {
            let (outline, old) = (&own.outline, olds.position(&own.label));
            let found = [
                now.found.get(&position),
                old.and_then(|it| before.found.get(&it)),
            ];
            let mut difference = match found {
                [Some(Err(error)), _] => Err(error.clone()),
                [_, Some(Err(error @ PlanError::Infrastructure(_)))] => return Err(error.clone()),
                [_, Some(Err(error))] => Ok(Some(vec![format!("at the base, {error}")])),
                _ if old.is_none() => {
                    let why = self.everything.as_deref().unwrap_or("it is new");
                    Ok(Some(vec![why.into()]))
                }
                _ => Ok(None),
            };
            let is_untouched = found[0].is_none()
                && old.is_some_and(|old| news.are_alike(position, &olds, old))
                && (outline.needs.is_empty() || labs[0] == labs[1]);
            let (mut sources, mut doubt) = (None, None);
            if !is_untouched {
                let mut new = now.remove(position);
                if let (Ok(None), Some(old)) = (&difference, old) {
                    let mut old = before.remove(old);
                    doubt = changed_doubts(&new, &old);
                    difference = Ok(trees.difference(&mut new, &mut old));
                    let crates = old.sources.map(|it| (own.label.to_string(), it.crates));
                    self.crates_before.extend(crates);
                } else {
                    trees.new_side.claim_inputs(&new, labs[0]);
                }
                sources = new.sources;
            }
            if let Ok(none @ None) = &mut difference {
                let changed = programs.change_for(outline, sources.as_ref(), labs[0]);
                let listed = || {
                    let sources = sources
                        .as_ref()
                        .filter(|_| outline.reach == Reach::NewFiles);
                    let path = new_beside_inputs(diff, sources?)?;
                    Some(format!("{path} is new, and a test may list its folder"))
                };
                let why = changed.map(|it| format!("{it} changed")).or_else(listed);
                *none = why.map(|it| vec![it]);
            }
            self.nodes.push(ComparedTarget {
                newly_taken,
                doubt,
                crates: sources.map_or_else(Vec::new, |it| it.crates),
                difference,
            });
        }
        while let Some(&uncompared) = before.found.keys().next() {
            (trees.old_side).claim_inputs(&before.remove(uncompared), labs[1]);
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
        let is_code = |ChangedCode {
                           path, is_claimed, ..
                       }: &ChangedCode| {
            beneath("", path).is_some()
                && !is_target_file(path)
                && (*is_claimed || !is_documentation(path))
        };
        let changes = diff.changes.values().map(|change| ChangedCode {
            path: change.path.clone(),
            is_claimed: is_claimed(change),
            is_new: change.may_bring_files(),
        });
        self.changed_code = changes.filter(is_code).collect();
        Ok(())
    }
}

/// Tags, groups and `default` are in no key, but they can switch on a target that fails.
fn newly_taken(news: &Declarations, olds: &Declarations) -> Vec<Option<Reason>> {
    let has_new_default = news.settings.default != olds.settings.default;
    let mut taken = vec![None; news.targets.len()];
    // A group comes before its members.
    for (position, new) in news.targets.iter().enumerate().rev() {
        let (label, kind, old) = (&new.label, new.outline.kind, olds.position(&new.label));
        if old.is_some_and(|old| olds.targets[old].outline.tags != new.outline.tags) {
            taken[position] = Some(vec![format!("the tags of {label} changed")]);
        } else if has_new_default && !matches!(kind, Kind::Test | Kind::Task | Kind::Group) {
            taken[position] = Some(vec![format!("`default` in {ROOT_FILE} changed")]);
        }
        if kind == Kind::Group {
            let before = FxHashSet::from_iter(old.into_iter().flat_map(|old| olds.deps(old)));
            for (&member, name) in new.deps.iter().zip(news.deps(position)) {
                let joined =
                    || (!before.contains(name)).then(|| vec![format!("{name} joined {label}")]);
                if let Some(reason) = taken[position].clone().or_else(joined) {
                    taken[member] = Some(reason);
                }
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
}

impl Trees<'_> {
    fn difference(&mut self, new: &mut PlannedTarget, old: &mut PlannedTarget) -> Option<Reason> {
        match (&mut new.sources, &mut old.sources) {
            (Some(new), Some(old)) => drop_common_facts(new, old),
            // The other tree's files were not listed, so only the changed ones can be compared.
            (Some(only), _) => only.files.retain(|it| self.new_side.is_changed(&it.path)),
            (_, Some(only)) => only.files.retain(|it| self.old_side.is_changed(&it.path)),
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

fn changed_doubts(new: &PlannedTarget, old: &PlannedTarget) -> Option<Digest> {
    let [now, before] = [new, old].map(|it| {
        let facts = it.sources.iter().flat_map(|it| &it.facts);
        Vec::from_iter(facts.filter(|it| it.0 == DOUBTS))
    });
    // `fmt` reads no lock file, and nothing tells how far a script or an alias lets Cargo get.
    let builds = |step: &&Cargo| {
        let subcommand = Subcommand::of(&step.subcommand);
        subcommand.compiles() || subcommand == Subcommand::Nextest
    };
    let steps = new
        .target
        .recipe
        .steps()
        .iter()
        .filter_map(|step| match step {
            Step::Cargo(it) => Some(it),
            Step::Run { .. } | Step::Sh(_) => None,
        });
    // One Cargo accepts more than another. Shared features unlock it, and a folder may choose it.
    let cargo = |it: &Cargo| {
        (
            it.workspace_features,
            it.manifest.clone().map(|it| it.value),
        )
    };
    let cargos = Vec::from_iter(steps.filter(builds).map(cargo));
    let steers = |name: &str| {
        name.starts_with("RUSTUP_") || name.starts_with("CARGO_") || name == "RUSTC_BOOTSTRAP"
    };
    let variables = Vec::from_iter(new.target.recipe.env.iter().filter(|it| steers(&it.0)));
    let alone = cargos.is_empty().then_some(&new.target.label);
    (now != before).then(|| Digest::of_value(&(now, cargos, variables, alone)))
}

/// Facts are most of a key, and seldom differ. Features differ for a cause, which says more.
fn drop_common_facts(new: &mut Sources, old: &mut Sources) {
    // One target is enough to settle a doubt, and mending a mistake can break no other.
    new.facts.retain(|(name, _)| name != DOUBTS);
    let is_mended = |it: &(String, _)| it.0.starts_with(MISTAKE) && !new.facts.contains(it);
    old.facts.retain(|it| it.0 != DOUBTS && !is_mended(it));
    let features = [&mut new.facts, &mut old.facts]
        .map(|facts| Vec::from_iter(facts.extract_if(.., |(name, _)| name == SHARED_FEATURES)));
    if new.facts == old.facts {
        [new.facts, old.facts] = features;
    }
}
