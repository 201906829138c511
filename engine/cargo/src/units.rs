//! Cargo's units in a target folder, and how to make Cargo forget one.
//!
//! `cargo clean -p` would also throw away the incremental caches, and the units that a change
//! cannot reach. Removing a unit's fingerprint costs only that unit and those that depend on it.

use crate::changes::Changes;
use graph_process::remove_tree;
use memchr::memmem;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

/// Deep enough for a target folder that a program makes inside the lasting one.
const DEEPEST_PROFILE: usize = 4;

pub(crate) enum Staleness<'a> {
    Whole,
    /// What was compiled from these paths in the package's folder, and the build script's run.
    Parts {
        sources: Vec<&'a str>,
        script: bool,
    },
    BuiltSince(SystemTime),
}

#[derive(Default)]
pub(crate) struct Units {
    by_package: BTreeMap<String, Vec<Unit>>,
    /// The `build` folders of Cargo's newer layout, which keeps all of a package under its name.
    by_name: Vec<PathBuf>,
}

struct Unit {
    profile: PathBuf,
    /// `PACKAGE-HASH`.
    name: String,
}

impl Units {
    pub(crate) fn in_folder(target: &Path) -> Self {
        let mut units = Self::default();
        units.search(target, DEEPEST_PROFILE);
        units
    }

    fn search(&mut self, folder: &Path, depth: usize) {
        if folder.join(".fingerprint").is_dir() {
            for name in names(&folder.join(".fingerprint")) {
                let package = name.rsplit_once('-').unwrap_or_default().0.to_owned();
                let profile = folder.to_owned();
                self.by_package
                    .entry(package)
                    .or_default()
                    .push(Unit { profile, name });
            }
        } else if folder.join(".cargo-lock").exists() {
            self.by_name.push(folder.join("build"));
        } else if depth > 0 {
            for name in names(folder).filter(|name| name != "doc") {
                self.search(&folder.join(name), depth - 1);
            }
        }
    }

    pub(crate) fn forget(&self, package: &str, staleness: &Staleness<'_>) -> io::Result<()> {
        for build in &self.by_name {
            remove_tree(&build.join(package))?;
        }
        let units = self.by_package.get(package).map_or(&[][..], Vec::as_slice);
        let (sources, script) = match staleness {
            Staleness::Whole => return units.iter().try_for_each(Unit::forget),
            Staleness::BuiltSince(time) => {
                let mut recent = units
                    .iter()
                    .filter(|unit| unit.built().is_none_or(|it| it >= *time));
                return recent.try_for_each(Unit::forget);
            }
            Staleness::Parts { sources, script } => (sources, *script),
        };
        let lists: Vec<_> = units.iter().map(Unit::source_list).collect();
        let compiled = |source: &&str| lists.iter().flatten().any(|list| lists_path(list, source));
        // A source that nothing was compiled from may have been read by a macro.
        let all_compiled = sources.iter().all(compiled);
        for (unit, list) in units.iter().zip(&lists) {
            let touched = |list: &Vec<u8>| sources.iter().any(|it| lists_path(list, it));
            if !all_compiled || list.as_ref().map_or(script, touched) {
                unit.forget()?;
            }
        }
        Ok(())
    }

    /// Forgets the packages whose build script or macros name one of these variables.
    pub(crate) fn forget_readers_of(&self, variables: &BTreeSet<String>) -> io::Result<()> {
        if variables.is_empty() {
            return Ok(());
        }
        self.by_name
            .iter()
            .try_for_each(|build| remove_tree(build))?;
        let mentions: Vec<_> = (variables.iter())
            .flat_map(|name| [format!("\"{name}\""), format!("env-changed={name}\n")])
            .collect();
        let mentions_one = |file: PathBuf| {
            let text = fs::read(file).unwrap_or_default();
            mentions
                .iter()
                .any(|it| memmem::find(&text, it.as_bytes()).is_some())
        };
        for (package, units) in &self.by_package {
            if units
                .iter()
                .flat_map(|unit| unit.build_time_code(package))
                .any(mentions_one)
            {
                self.forget(package, &Staleness::Whole)?;
            }
        }
        Ok(())
    }

    /// Forgets the runs of build scripts whose `rerun-if-changed` names a changed file.
    pub(crate) fn forget_watchers_of(&self, changes: &Changes<'_>) -> io::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let watches_one = |output: PathBuf| {
            let output = fs::read(output).unwrap_or_default();
            (String::from_utf8_lossy(&output).lines())
                .filter_map(|line| line.split_once(":rerun-if-changed="))
                .any(|(_, path)| changes.reach(Path::new(path.trim())))
        };
        for unit in self.by_package.values().flatten() {
            if watches_one(unit.build().join("output")) {
                unit.forget()?;
            }
        }
        for build in &self.by_name {
            for package in names(build).map(|name| build.join(name)) {
                if names(&package).any(|unit| watches_one(package.join(unit).join("run/stdout"))) {
                    remove_tree(&package)?;
                }
            }
        }
        Ok(())
    }

    /// Cargo would run these again over whatever they had written so far.
    pub(crate) fn forget_unfinished_scripts(&self) -> io::Result<()> {
        for unit in self.by_package.values().flatten() {
            let fingerprint = unit.fingerprint();
            let finished = |name: String| {
                let is_hash = name.starts_with("run-") && !name.ends_with(".json");
                is_hash && fs::metadata(fingerprint.join(name)).is_ok_and(|it| it.len() > 0)
            };
            if unit.build().join("out").exists() && !names(&fingerprint).any(finished) {
                unit.forget()?;
            }
        }
        Ok(())
    }
}

impl Unit {
    fn fingerprint(&self) -> PathBuf {
        self.profile.join(".fingerprint").join(&self.name)
    }

    /// Where a build script is compiled, or where it writes.
    fn build(&self) -> PathBuf {
        self.profile.join("build").join(&self.name)
    }

    /// Its files go first: without its fingerprint, a unit could not be found to finish this.
    fn forget(&self) -> io::Result<()> {
        let fingerprint = self.fingerprint();
        names(&fingerprint).try_for_each(|name| fs::remove_file(fingerprint.join(name)))?;
        remove_tree(&self.build())?;
        remove_tree(&fingerprint)
    }

    /// Cargo adds a file to the fingerprint's folder, or rewrites one, whenever it builds a unit.
    fn built(&self) -> Option<SystemTime> {
        let files = names(&self.fingerprint()).map(|name| self.fingerprint().join(name));
        files.flat_map(|file| fs::metadata(file)?.modified()).max()
    }

    /// Cargo's list of what rustc read. A build script's run has none.
    fn source_list(&self) -> Option<Vec<u8>> {
        let list = names(&self.fingerprint()).find(|name| name.starts_with("dep-"))?;
        fs::read(self.fingerprint().join(list)).ok()
    }

    /// The sources of a downloaded build script or macro library, or what a script printed.
    fn build_time_code(&self, package: &str) -> Vec<PathBuf> {
        let build = self.build();
        let mut lists: Vec<_> = (names(&build).filter(|name| name.ends_with(".d")))
            .map(|name| build.join(name))
            .collect();
        let stem = package.replace('-', "_") + &self.name[package.len()..];
        if self.profile.join(format!("deps/lib{stem}.so")).exists() {
            lists.push(self.profile.join(format!("deps/{stem}.d")));
        }
        let mut files = vec![build.join("output")];
        for list in lists.iter().flat_map(fs::read_to_string) {
            let sources = list.lines().filter_map(|line| line.strip_suffix(':'));
            let downloaded = sources.filter(|path| path.starts_with('/'));
            files.extend(downloaded.map(|path| path.replace("\\ ", " ").into()));
        }
        files
    }
}

/// Cargo writes each path after its length. If it stops, no path is found and more is rebuilt.
fn lists_path(list: &[u8], path: &str) -> bool {
    let entry = [&(path.len() as u32).to_le_bytes(), path.as_bytes()].concat();
    memmem::find(list, &entry).is_some()
}

pub(crate) fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}
