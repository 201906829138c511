//! The files of the tree that a target may read.

use graph_cache::Digest;
use graph_crates::{ManifestPart, path};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A local crate that a target reaches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrateFolder {
    pub name: String,
    pub folder: String,
    /// The manifest of its workspace.
    pub manifest: String,
    /// Its files that a source or `graph.kdl` names. All its others lie in `folder`.
    pub named: Arc<[String]>,
    /// All its files, sorted, until they are merged into the target's.
    #[serde(skip)]
    pub files: Arc<[String]>,
    /// The position in the target's list of the crate that brings this one in.
    pub user: Option<usize>,
}

impl CrateFolder {
    /// Whether this is the path of one of its files, or the name of a fact of its manifest.
    pub fn has(&self, name: &str) -> bool {
        let manifest = path::join(&self.folder, "Cargo.toml");
        let listed = self.files.binary_search_by(|file| file.as_str().cmp(name));
        listed.is_ok() || ManifestPart::ALL.iter().any(|it| it.of(&manifest) == name)
    }
}

/// What a target takes from the tree and from the crate graph.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sources {
    /// Keyed by content, and sorted.
    pub files: Vec<Source>,
    /// Readable, but keyed by meaning, through `facts`.
    pub readable: Vec<String>,
    pub facts: Vec<(String, Digest)>,
    /// Of the targets that Cargo finds in its workspaces. It selects a target whose commands may
    /// start Cargo, which can tell them of these.
    pub cargo_targets: Digest,
    /// The local crates that it reaches.
    pub crates: Vec<CrateFolder>,
    /// Programs and variables that a console's run file names, and whether it asks for KVM.
    pub tools: Vec<String>,
    pub variables: Vec<String>,
    pub kvm: bool,
}

/// A file, a symlink or an empty folder, by its path from the root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub path: String,
    pub uses: SourceUses,
}

/// Why a file is a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceUses {
    /// Every action of the target may read it.
    pub shared: bool,
    /// It is part of `{{inputs}}`.
    pub listed: bool,
    /// git ignores it, and it is a source only because it lies in a literal folder.
    pub ignored: bool,
    /// It has an action of its own.
    pub each: bool,
}

/// Only some actions of an `each` may read it, and the runner finds out which.
pub(crate) const NO_USE: SourceUses = SourceUses {
    shared: false,
    listed: false,
    ignored: false,
    each: false,
};
pub(crate) const EACH: SourceUses = SourceUses {
    each: true,
    ..NO_USE
};
pub(crate) const SHARED: SourceUses = SourceUses {
    shared: true,
    ..NO_USE
};
/// It stands in `inputs`.
pub(crate) const LISTED: SourceUses = SourceUses {
    listed: true,
    ..SHARED
};
impl Sources {
    /// A path's position in `files`.
    pub fn find(&self, path: &str) -> Option<usize> {
        self.files
            .binary_search_by(|file| file.path.as_str().cmp(path))
            .ok()
    }

    /// Moves each crate's files into `files`.
    pub(crate) fn merge_crates(&mut self) {
        if self.crates.is_empty() {
            return;
        }
        for own in &mut self.crates {
            let paths = std::mem::take(&mut own.files).to_vec().into_iter();
            self.files
                .extend(paths.map(|path| Source { path, uses: SHARED }));
        }
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        self.files.dedup_by(|repeat, kept| {
            let is_same = repeat.path == kept.path;
            kept.uses.shared |= is_same;

            is_same
        });
    }
}
