//! Cargo builds no crate of a workspace unless it accepts all of them, and the lock file too.
//!
//! So a key holds whatever Cargo might refuse. What is sure to pass is left out, which is all that
//! most edits touch. No check has to know that something is wrong: to doubt it is enough, and a
//! needless doubt costs a run only when it changes.

mod graph;
mod lock;
mod syntax;
mod targets;
#[cfg(test)]
mod tests;
mod toml_version;

pub(crate) use lock::{lock_doubts, lock_mistakes};
pub(crate) use syntax::{document_doubts, manifest_doubts, root_doubts};

use crate::document::{digest, get};
use crate::{CargoWorkspace, FileTree, path};
use graph_cache::Digest;
use std::collections::BTreeSet;

/// The name of the fact that holds the doubts. A doubt about a crate comes with a change to its
/// own facts.
pub const DOUBTS: &str = "what Cargo checks in the whole workspace";

/// Starts the name of each fact that is a mistake, which may be no one crate's.
pub const MISTAKE: &str = "a mistake about ";

/// What only Cargo can judge. One that several members share counts once.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Doubts(BTreeSet<Digest>);

impl Doubts {
    pub(crate) fn add(&mut self, what: &impl serde::Serialize) {
        self.0.insert(digest(what));
    }
}

impl CargoWorkspace {
    /// The facts that tell whether Cargo accepts the workspace.
    pub fn acceptance(&self, files: &dyn FileTree) -> Vec<(String, Digest)> {
        let mut doubts = self.doubts.clone();
        graph::doubts(self, &mut doubts);
        for bytes in self.cargo_files.iter().filter_map(|it| files.read(it)) {
            toml_version::toml_doubts(&bytes, &mut doubts);
        }
        for (own, local) in self.crates.iter().zip(&self.locals) {
            let found = own.found_targets(files);
            // `links` needs a build script, among other things.
            let has_links = get(&local.manifest.table, &["package", "links"]).is_some();
            if has_links || !targets::are_sound(&local.manifest.table, &found) {
                doubts.add(&(own.digest, found));
            }
        }
        for setting in self.settings.iter().filter(|it| it.package.is_some()) {
            doubts.add(&(&setting.name, setting.digest));
        }
        for vendor in &self.vendors {
            for package in files.list_all(vendor) {
                let file = |name| path::join(&path::join(vendor, &package.name), name);
                let parsed = ["Cargo.toml", ".cargo-checksum.json"];
                let parsed = parsed.map(|it| files.read(&file(it)).map(Digest::of));
                let others =
                    ["src/lib.rs", "src/main.rs"].map(|it| files.kind(&file(it)).is_some());
                doubts.add(&(file(""), parsed, others));
            }
        }
        let mistakes = self.mistakes.iter();
        mistakes
            .map(|(place, digest)| ([MISTAKE, place].concat(), *digest))
            .chain([(DOUBTS.into(), Digest::of_value(&doubts.0))])
            .collect()
    }
}
