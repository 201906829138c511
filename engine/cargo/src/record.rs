//! What everything in a target folder was built from.
//!
//! It is written before Cargo starts, once all that disagrees with it has been removed. So it
//! stays true however the run ends. Files are recorded with their change times as well as their
//! digests, so that one edited during the run counts as changed even if it is put back.

use crate::action::{Action, Package};
use crate::fetch::Fetched;
use crate::units::{Staleness, Units};
use graph_cache::{Digest, Hasher};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

/// Starts the checksum, so that another version's record reads as a damaged one.
const VERSION: &str = "cargo record 3";

/// How far a file's time may lag behind the clock.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// How a build script finds its way out of its package's folder.
const WAYS_OUT: [&str; 6] = [
    "../",
    "\"..\"",
    ".parent()",
    ".ancestors()",
    ".pop()",
    "MetadataCommand",
];

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Build scripts keep absolute paths, which a moved checkout would go on using.
    root: PathBuf,
    /// Every tool that any action has brought here.
    tools: BTreeMap<String, Digest>,
    /// The last action's variables, and the files that none of its packages claimed.
    variables: BTreeMap<String, Digest>,
    unclaimed: Digest,
    packages: BTreeMap<String, Basis>,
    /// When the sandbox was first left off, if it has not been on since.
    unconfined_since: Option<SystemTime>,
    /// By the workspace's folder.
    pub(crate) fetched: BTreeMap<String, Fetched>,
}

/// What the packages of one name were last built from.
#[derive(Default, Serialize, Deserialize)]
struct Basis {
    files: BTreeMap<String, Digest>,
    /// What else a macro or the linker could have read.
    surroundings: Digest,
    /// What else a build script could have read or started.
    script_surroundings: Digest,
    /// Clippy's settings, which only its own actions have.
    lints: Option<Digest>,
}

impl Record {
    pub(crate) fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            ..Self::default()
        }
    }

    /// Nothing, if no part of the target folder can be trusted for this action.
    pub(crate) fn load(path: &Path, root: &Path, action: &Action<'_>) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let (sum, body) = bytes.split_first_chunk()?;
        let record: Self = (checksum(body) == *sum).then(|| graph_cache::decode(body))?;
        let same =
            |(name, now): (&String, _)| record.tools.get(name).is_none_or(|then| then == now);
        let holds = record.root == root && action.tools.iter().all(same);
        holds.then_some(record)
    }

    pub(crate) fn save(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("new");
        let body = graph_cache::encode(self);
        fs::write(&draft, [&checksum(&body)[..], &body].concat())?;
        fs::rename(draft, path)
    }

    /// Removes the units that this action might build differently, and records it in their place.
    pub(crate) fn advance(
        &mut self,
        root: &Path,
        action: &Action<'_>,
        packages: &[Package],
        units: &Units,
    ) -> io::Result<()> {
        let mut states: BTreeMap<&str, Digest> = (action.files.iter())
            .map(|(&path, digest)| {
                (
                    path,
                    Digest::of_value(&(digest, changed_at(&root.join(path)))),
                )
            })
            .collect();
        let lints: Vec<_> = states
            .extract_if(.., |path, _| configures_clippy(path))
            .collect();
        let lints = (!lints.is_empty()).then(|| Digest::of_value(&lints));
        let (owned, unclaimed) = action.files_by_owner(states.keys().copied(), packages);
        let unclaimed: Vec<_> = unclaimed.iter().map(|path| (path, states[path])).collect();
        let unclaimed = Digest::of_value(&unclaimed);
        let surroundings = Digest::of_value(&(unclaimed, &action.variables));
        let tools = Digest::of_value(&(&action.tools, action.confined));
        let locks = action
            .folders_with("Cargo.lock")
            .map(|it| root.join(it).join("Cargo.lock"));
        let locks: Vec<_> = locks.map(|lock| changed_at(&lock)).collect();
        let everything = Digest::of_value(&(&states, manifests_state(root, action), locks));

        let mut now: BTreeMap<&str, Basis> = BTreeMap::new();
        for (package, files) in packages.iter().zip(owned) {
            let folder = root.join(&package.folder);
            let basis = now.entry(&package.name).or_default();
            basis
                .files
                .extend(files.iter().map(|&path| (path.to_owned(), states[path])));
            basis.surroundings =
                Digest::of_value(&(surroundings, changed_at(&folder.join("Cargo.toml"))));
            basis.lints = lints.or_else(|| self.packages.get(&package.name)?.lints);
            let roams = script_roams(&folder).then_some(everything);
            basis.script_surroundings =
                Digest::of_value(&(basis.script_surroundings, tools, roams));
        }
        for package in packages {
            let (name, before) = (package.name.as_str(), self.packages.get(&package.name));
            if let Some(staleness) = now[name].staleness(before, &package.folder) {
                units.forget(name, &staleness)?;
            }
        }
        units.forget_readers_of(&self.changed_variables(action, unclaimed))?;
        units.forget_unfinished_scripts()?;
        if !action.confined {
            self.unconfined_since
                .get_or_insert(SystemTime::now() - CLOCK_TICK);
        } else if let Some(since) = self.unconfined_since.take() {
            // What was compiled with no sandbox may rest on files that nobody declared.
            for package in self.packages.keys() {
                units.forget(package, &Staleness::BuiltSince(since))?;
            }
        }

        let owned = |(name, digest): (&&str, &Digest)| ((*name).to_owned(), *digest);
        self.packages.extend(
            now.into_iter()
                .map(|(name, basis)| (name.to_owned(), basis)),
        );
        self.tools.extend(action.tools.clone());
        self.variables = action.variables.iter().map(owned).collect();
        self.unclaimed = unclaimed;
        Ok(())
    }

    /// A package from elsewhere learns of the workspace's files only through a variable, so a
    /// change to those files counts as a change to every variable.
    fn changed_variables<'a>(
        &'a self,
        action: &Action<'a>,
        unclaimed: Digest,
    ) -> BTreeSet<&'a str> {
        let names = self.variables.keys().map(String::as_str);
        let names = names.chain(action.variables.keys().copied());
        let differs = |name: &&str| self.variables.get(*name) != action.variables.get(name);
        names
            .filter(|name| unclaimed != self.unclaimed || differs(name))
            .collect()
    }
}

impl Basis {
    fn staleness<'a>(&'a self, before: Option<&'a Self>, folder: &str) -> Option<Staleness<'a>> {
        let Some(before) =
            before.filter(|it| (it.surroundings, it.lints) == (self.surroundings, self.lints))
        else {
            return Some(Staleness::Whole);
        };
        // A new file may take another's place as a module, or be found by a macro.
        if !before.files.keys().eq(self.files.keys()) {
            return Some(Staleness::Whole);
        }
        let mut sources = Vec::new();
        for (path, _) in self
            .files
            .iter()
            .filter(|(path, now)| before.files[*path] != **now)
        {
            match Path::new(path)
                .strip_prefix(folder)
                .ok()
                .and_then(Path::to_str)
            {
                Some(source) if source.ends_with(".rs") => sources.push(source),
                _ => return Some(Staleness::Whole),
            }
        }
        let same = sources.is_empty() && before.script_surroundings == self.script_surroundings;
        (!same).then_some(Staleness::Sources(sources))
    }
}

fn checksum(body: &[u8]) -> [u8; 32] {
    Hasher::default().field(VERSION).field(body).finish().0
}

/// Changes with any manifest that the action may read.
pub(crate) fn manifests_state(root: &Path, action: &Action<'_>) -> Digest {
    let folders: BTreeSet<_> = action.folders_with("Cargo.toml").collect();
    let changed = folders
        .iter()
        .map(|it| changed_at(&root.join(it).join("Cargo.toml")));
    Digest::of_value(&changed.collect::<Vec<_>>())
}

fn configures_clippy(path: &str) -> bool {
    matches!(
        path.rsplit('/').next(),
        Some("clippy.toml" | ".clippy.toml")
    )
}

fn changed_at(file: &Path) -> Option<(i64, i64)> {
    let file = fs::metadata(file).ok()?;
    Some((file.ctime(), file.ctime_nsec()))
}

/// Whether a package's build script may read other packages' files.
fn script_roams(folder: &Path) -> bool {
    match fs::read_to_string(folder.join("build.rs")) {
        Ok(script) => WAYS_OUT.iter().any(|way| script.contains(way)),
        // If the manifest names a script somewhere else, assume that it does.
        Err(_) => true,
    }
}
