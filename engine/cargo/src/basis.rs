//! What one package's results can rest on, and what a difference in that makes stale.

use crate::action::{Action, Package};
use crate::script::Reach;
use crate::units::Staleness;
use graph_cache::Digest;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What the packages of one name are built from.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Basis {
    files: BTreeMap<String, Digest>,
    /// What else a macro or the linker can read.
    surroundings: Digest,
    /// What else the build script can read or start.
    script: Digest,
    /// Clippy's settings, which only its own actions have.
    pub(crate) lints: Option<Digest>,
}

/// The bases of one action's packages.
pub(crate) struct Bases {
    pub(crate) by_name: BTreeMap<String, Basis>,
    /// The files that any package may read.
    pub(crate) unclaimed: Digest,
    pub(crate) files: BTreeMap<String, Digest>,
}

impl Bases {
    pub(crate) fn of(root: &Path, action: &Action<'_>, packages: &[Package]) -> Self {
        // With its change time, a file edited during a run differs even once it is put back.
        let state = |path: &str| (action.files[path], changed_at(&root.join(path)));
        let paths = action.files.keys();
        let states: BTreeMap<_, _> = paths
            .map(|&it| (it, Digest::of_value(&state(it))))
            .collect();
        let digest = |paths: &[&str]| {
            let pairs: Vec<_> = paths.iter().map(|it| (it, states[it])).collect();
            Digest::of_value(&pairs)
        };
        let (lints, files): (Vec<_>, Vec<_>) = states.keys().partition(|it| configures_clippy(it));
        let (owned, unclaimed) = action.files_by_owner(&files, packages);
        let unclaimed = digest(&unclaimed);
        let workspace = ["Cargo.toml", "Cargo.lock"].map(|name| changes_of(root, action, name));
        let visible = |paths: &[&str], reach: Reach| {
            let mut paths = paths.to_vec();
            paths.retain(|path| reach.rust_sources || !path.ends_with(".rs"));
            digest(&paths)
        };
        let everything = [false, true].map(|rust_sources| {
            visible(
                &files,
                Reach {
                    rust_sources,
                    other_packages: true,
                },
            )
        });

        let mut by_name: BTreeMap<String, Basis> = BTreeMap::new();
        for (package, own) in packages.iter().zip(owned) {
            let folder = root.join(&package.folder);
            let manifest = changed_at(&folder.join("Cargo.toml"));
            let reach = Reach::of_script_in(&folder);
            let read = match reach.other_packages {
                true => Digest::of_value(&(everything[usize::from(reach.rust_sources)], workspace)),
                false => visible(&own, reach),
            };
            let basis = by_name.entry(package.name.clone()).or_default();
            basis
                .files
                .extend(own.iter().map(|&it| (it.to_owned(), states[it])));
            let around = (basis.surroundings, unclaimed, &action.variables, manifest);
            basis.surroundings = Digest::of_value(&around);
            basis.script = Digest::of_value(&(basis.script, read, &action.tools, action.confined));
            basis.lints = (!lints.is_empty()).then(|| digest(&lints));
        }
        let files = states
            .iter()
            .map(|(&path, &it)| (path.into(), it))
            .collect();
        Self {
            by_name,
            unclaimed,
            files,
        }
    }
}

impl Basis {
    pub(crate) fn staleness(&self, before: &Self, folder: &str) -> Option<Staleness<'_>> {
        // A new file may take another's place as a module, or be found by a macro.
        let same_names = before.files.keys().eq(self.files.keys());
        if !same_names || (before.surroundings, before.lints) != (self.surroundings, self.lints) {
            return Some(Staleness::Whole);
        }
        let changed = self
            .files
            .iter()
            .filter(|&(path, now)| before.files[path] != *now);
        let mut sources = Vec::new();
        for (path, _) in changed {
            let within = Path::new(path).strip_prefix(folder).ok();
            match within.and_then(Path::to_str) {
                Some(source) if source.ends_with(".rs") => sources.push(source),
                _ => return Some(Staleness::Whole),
            }
        }
        let script = before.script != self.script || sources.contains(&"build.rs");
        (script || !sources.is_empty()).then_some(Staleness::Parts { sources, script })
    }
}

/// Changes with any file of this name that the action may read.
pub(crate) fn changes_of(root: &Path, action: &Action<'_>, name: &'static str) -> Digest {
    let folders: BTreeSet<_> = action.folders_with(name).collect();
    let times = folders
        .iter()
        .map(|it| changed_at(&root.join(it).join(name)));
    Digest::of_value(&times.collect::<Vec<_>>())
}

fn configures_clippy(path: &str) -> bool {
    let name = path.rsplit('/').next();
    matches!(name, Some("clippy.toml" | ".clippy.toml"))
}

fn changed_at(file: &Path) -> Option<(i64, i64)> {
    let file = fs::metadata(file).ok()?;
    Some((file.ctime(), file.ctime_nsec()))
}
