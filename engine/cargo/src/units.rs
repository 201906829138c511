//! Cargo's units in a target folder, and how to make Cargo forget one.
//!
//! `cargo clean -p` would also throw away the incremental caches, and the units that a change
//! cannot reach. Removing a unit's fingerprint costs only that unit and those that depend on it.

use crate::layout::{entries, names};
use crate::leavings;
use graph_process::remove_tree;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Deep enough for a target folder that a program makes inside the lasting one.
const DEEPEST_PROFILE: usize = 4;

/// One run of a compiler or of a build script.
pub(crate) struct Unit {
    pub(crate) package: String,
    pub(crate) hash: String,
    fingerprint: PathBuf,
    /// Where a build script is compiled, or where it writes.
    build: PathBuf,
}

/// The end of `PACKAGE-HASH`.
pub(crate) fn hash_in(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(_, hash)| hash)
}

pub(crate) fn units_in(target: &Path) -> Vec<Unit> {
    let mut units = Vec::new();
    search(target, DEEPEST_PROFILE, &mut units);
    units
}

fn search(folder: &Path, depth: usize, units: &mut Vec<Unit>) {
    let (fingerprints, builds) = (folder.join(".fingerprint"), folder.join("build"));
    if fingerprints.is_dir() {
        units.extend(names(&fingerprints).filter_map(|name| {
            let (package, hash) = name.rsplit_once('-')?;
            Some(Unit {
                package: package.to_owned(),
                hash: hash.to_owned(),
                fingerprint: fingerprints.join(&name),
                build: builds.join(&name),
            })
        }));
    } else if is_profile(folder) {
        // Cargo's newer layout: `build/PACKAGE/HASH` holds all of a unit.
        for package in names(&builds) {
            units.extend(names(&builds.join(&package)).map(|hash| {
                let build = builds.join(&package).join(&hash);
                Unit {
                    package: package.clone(),
                    hash,
                    fingerprint: build.join("fingerprint"),
                    build,
                }
            }));
        }
    } else if depth > 0 {
        for inner in entries(folder).filter(|it| !it.ends_with("doc") && !it.is_symlink()) {
            search(&inner, depth - 1, units);
        }
    }
}

/// Whether this is a folder such as `target/debug`.
pub(crate) fn is_profile(folder: &Path) -> bool {
    folder.join(".cargo-lock").exists()
}

impl Unit {
    /// Its fingerprint's folder goes last: without it, a unit could not be found to finish this.
    pub(crate) fn forget(&self, target: &Path) -> io::Result<()> {
        entries(&self.fingerprint).try_for_each(fs::remove_file)?;
        leavings::remove(&self.out(), target)?;
        remove_tree(&self.build)?;
        remove_tree(&self.fingerprint)
    }

    /// Whether Cargo takes it for built. It writes this file last, and empties it first.
    pub(crate) fn is_finished(&self) -> bool {
        let is_hash = |json: &PathBuf| {
            json.extension().is_some_and(|it| it == "json")
                && fs::metadata(json.with_extension("")).is_ok_and(|hash| hash.len() > 0)
        };
        entries(&self.fingerprint).any(|it| is_hash(&it))
    }

    pub(crate) fn has_leavings(&self) -> bool {
        leavings::are_listed(&self.out())
    }

    fn out(&self) -> PathBuf {
        self.build.join("out")
    }
}
