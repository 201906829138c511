//! A target in one tree, as the key inputs of its key.
//!
//! Git already knows which files differ, so none is hashed: a file's digest only says which side
//! of a change it is on. Dependencies count by label, and their own differences are passed on later.

use crate::diff::{BaseEntry, Change, Diff};
use crate::indirect;
use crate::snapshot::PlannedTarget;
use graph_cache::Digest;
use graph_crates::path::{beneath, join};
use graph_kdl::resources::Lab;
use graph_kdl::{Body, CrateSettings, Files, Placeholder, Step, Target};
use graph_plan::{CrateFolder, Glob, GlobList, KeyInputKind, KeyInputs, Sources};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

/// What changed, and then each crate, rule or target on the way from there.
pub type Reason = Vec<String>;

/// A target as one tree has it.
pub(crate) struct Version<'a> {
    pub target: &'a Target,
    pub deps: &'a [String],
    pub sources: &'a Sources,
    pub lab: &'a Lab,
}

impl<'a> Version<'a> {
    pub(crate) fn of(planned: &'a PlannedTarget, lab: &'a Lab) -> Self {
        static NONE: LazyLock<Sources> = LazyLock::new(Sources::default);
        Self {
            target: &planned.target,
            deps: &planned.deps,
            sources: planned.sources.as_ref().unwrap_or(&NONE),
            lab,
        }
    }
}

/// What the diff does to one crate's files.
struct Touched {
    changed: Vec<String>,
    /// Of the names of the rest, which can join or leave a crate without changing.
    unchanged: Digest,
}

/// Takes the fingerprints of one tree's targets.
pub(crate) struct Fingerprinter<'a> {
    diff: &'a Diff,
    /// The digest of a changed file in this tree.
    mark: Digest,
    /// Targets share their crates' lists, so each is looked through once, and known by its address.
    crates: FxHashMap<*const String, (Arc<[String]>, Touched)>,
    /// Those that have changed, and whose files in one tree or both are unknown.
    submodules: Vec<&'a Change>,
    crate_blocks: &'a [CrateSettings],
    /// The changes that some target has among its inputs.
    pub claimed: BTreeSet<&'a str>,
    /// Those of them that a target claims by a declaration which the base has too.
    pub claimed_as_before: BTreeSet<&'a str>,
}

impl<'a> Fingerprinter<'a> {
    pub(crate) fn new(diff: &'a Diff, name: &str, crate_blocks: &'a [CrateSettings]) -> Self {
        let submodules = diff
            .changes
            .values()
            .filter(|change| change.is_missing_submodule || change.before == BaseEntry::Submodule)
            .collect();
        Self {
            diff,
            mark: Digest::of(name),
            crates: FxHashMap::default(),
            submodules,
            crate_blocks,
            claimed: BTreeSet::new(),
            claimed_as_before: BTreeSet::new(),
        }
    }

    pub(crate) fn is_changed(&self, path: &str) -> bool {
        !self.diff.changes_on_the_way(path).is_empty()
    }

    /// For a target that has no counterpart to be compared with.
    pub(crate) fn claim_inputs(&mut self, planned: &PlannedTarget, lab: &Lab) {
        if planned.sources.is_some() {
            self.fingerprint(&Version::of(planned, lab));
        }
    }

    /// Whether `path` differs, which is then claimed.
    pub(crate) fn claim(&mut self, path: &str) -> bool {
        let changes = self.diff.changes_on_the_way(path);
        self.claimed
            .extend(changes.iter().map(|change| change.path.as_str()));
        !changes.is_empty() || self.diff.is_gits(path)
    }

    pub(crate) fn claim_definitions<'f>(&mut self, files: impl IntoIterator<Item = &'f String>) {
        files.into_iter().for_each(|file| _ = self.claim(file));
        self.claimed_as_before.extend(&self.claimed);
    }

    /// Notes the claims of a target whose recipe has not changed.
    pub(crate) fn confirm(&mut self, version: &Version<'_>) {
        let files = version.sources.files.iter();
        let changes = files.flat_map(|file| self.diff.changes_on_the_way(&file.path));
        let changes = changes.chain(self.submodules_of(version));
        let paths = Vec::from_iter(changes.map(|change| change.path.as_str()));
        self.claimed_as_before.extend(paths);
    }

    pub(crate) fn fingerprint(&mut self, version: &Version<'_>) -> KeyInputs<'static> {
        let &Version {
            target,
            deps,
            sources,
            lab,
        } = version;
        let mut all = KeyInputs::declared(target, sources);
        for (name, digest) in indirect::declarations(&target.recipe.needs, lab) {
            all.add(KeyInputKind::Setting, name, digest);
        }
        for file in &sources.files {
            let digest = if self.claim(&file.path) {
                self.mark
            } else {
                Digest::default()
            };
            all.add(KeyInputKind::File, file.path.clone(), digest);
        }
        // Any other program may start Cargo.
        if !matches!(&target.recipe.body, Body::Steps(all) if all.iter().all(|it| matches!(it, Step::Cargo(_))))
        {
            let name = "the list of the crates' targets";
            all.add(KeyInputKind::Dependency, name, sources.cargo_targets);
        }
        let mark = self.mark;
        for own in &sources.crates {
            let touched = self.touched(own);
            touched
                .changed
                .iter()
                .for_each(|file| all.add(KeyInputKind::File, file.clone(), mark));
            all.add(
                KeyInputKind::Dependency,
                ["the crate ", &own.name].concat(),
                touched.unchanged,
            );
        }
        for submodule in self.submodules_of(version) {
            self.claimed.insert(&submodule.path);
            all.add(KeyInputKind::File, submodule.path.clone(), mark);
        }
        for dep in deps {
            all.add(
                KeyInputKind::Dependency,
                format!("the dependency {dep}"),
                Digest::default(),
            );
        }
        all.settle();
        all
    }

    /// The changed submodules whose files a target's globs or crates could take in.
    fn submodules_of(&self, version: &Version<'_>) -> Vec<&'a Change> {
        let (recipe, span, crates) = (
            &version.target.recipe,
            &version.target.span,
            &version.sources.crates,
        );
        let is_for_it = |block: &&CrateSettings| {
            let names = Glob::new(&block.glob.value, span);
            names.is_ok_and(|names| crates.iter().any(|it| names.matches(&it.name)))
        };
        let may_read = |submodule: &&Change| {
            let folder = &submodule.path;
            let reaches = |pattern: String| {
                Glob::new(&pattern, span).is_ok_and(|glob| {
                    let goes_deep = glob.is_literal()
                        || pattern.contains("**")
                        || pattern.matches('/').count() > folder.matches('/').count();
                    let mut on_the_way = self.diff.changes_on_the_way(glob.base()).into_iter();
                    on_the_way.any(|it| it.path == *folder)
                        || goes_deep && beneath(glob.base(), folder).is_some()
                })
            };
            let blocks = self.crate_blocks.iter().filter(is_for_it);
            let files = blocks
                .flat_map(|it| it.recipe.files())
                .chain(recipe.files());
            let mut patterns = files.flat_map(|files| match files {
                Files::Sources(text) => text.words(&|_: &Placeholder| vec!["**".into()]),
                Files::Outputs { .. } => Vec::new(),
            });
            let is_excluded = GlobList::new(&recipe.excludes)
                .is_ok_and(|excludes| excludes.covers(&join(folder, "any/file")));
            let is_in_a_crate = || {
                crates
                    .iter()
                    .any(|it| beneath(&it.folder, folder).is_some())
            };
            !is_excluded && (patterns.any(reaches) || is_in_a_crate())
        };
        self.submodules.iter().copied().filter(may_read).collect()
    }

    fn touched(&mut self, own: &CrateFolder) -> &Touched {
        let address = own.files.as_ptr();
        if !self.crates.contains_key(&address) {
            let (changed, unchanged): (Vec<_>, Vec<_>) =
                own.files.iter().partition(|file| self.claim(file));
            let touched = Touched {
                changed: changed.into_iter().cloned().collect(),
                unchanged: Digest::of_value(&unchanged),
            };
            self.crates.insert(address, (own.files.clone(), touched));
        }
        &self.crates[&address].1
    }
}

/// The first difference, and the chain of crates from it to the target.
pub(crate) fn difference(
    now: &KeyInputs<'_>,
    before: &KeyInputs<'_>,
    crates: [&[CrateFolder]; 2],
) -> Option<Reason> {
    if now == before {
        return None;
    }
    let is_new = |ingredient: &&_| before.0.binary_search(ingredient).is_err();
    let is_gone = |ingredient: &&_| now.0.binary_search(ingredient).is_err();
    let (new, gone) = (now.0.iter().find(is_new), before.0.iter().find(is_gone));
    // A file that left says more than the list of files that it left.
    let (culprit, crates, sentence) = match (new, gone) {
        (Some(new), gone) if gone.is_none_or(|gone| new.kind <= gone.kind) => {
            (new, crates[0], now.changes_from(before).next())
        }
        (_, gone) => (gone?, crates[1], now.removals_from(before).next()),
    };
    let holds = |own: &CrateFolder| own.has(&culprit.name);
    let chain = std::iter::successors(crates.iter().position(holds), |&at| crates[at].user);
    Some(
        sentence
            .into_iter()
            .chain(chain.map(|at| format!("crate {}", crates[at].name)))
            .collect(),
    )
}
