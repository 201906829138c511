//! Clippy's lints of manifests, which judge the whole workspace from any one crate.

use crate::cargo_files::is_named_so;
use crate::document::{TomlFile, digest, entries, get};
use crate::{CargoWorkspace, FileTree};
use graph_cache::Digest;

/// The group, and its lints.
const OF_MANIFESTS: [&str; 6] = [
    "cargo",
    "cargo_common_metadata",
    "multiple_crate_versions",
    "negative_feature_names",
    "redundant_feature_names",
    "wildcard_dependencies",
];

impl CargoWorkspace {
    /// Of the root manifest's lints, whose priorities clippy checks in every crate.
    pub fn shared_lints(&self, files: &dyn FileTree) -> Digest {
        let root = TomlFile::read(files, &self.manifest).ok().flatten();
        let lints = |keys: &[&str]| root.as_ref().and_then(|it| get(&it.table, keys));
        digest(&[lints(&["workspace", "lints"]), lints(&["lints"])])
    }

    /// Whether one is named in a crate's `[lints]`, in one of its entry files, in Cargo's
    /// configuration or in `arguments`.
    pub fn may_lint_manifests(&self, files: &dyn FileTree, index: usize, arguments: &str) -> bool {
        let is_one = |name: &str| OF_MANIFESTS.contains(&&*name.replace('-', "_"));
        let names_one = |text: &str| {
            let is_end = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
            let mut lints = text.split("clippy::").skip(1);
            lints.any(|rest| rest.split(is_end).next().is_some_and(is_one))
        };
        let table = get(&self.locals[index].manifest.table, &["lints", "clippy"]);
        let targets = self.crates[index].found_targets(files).into_iter();
        let configs = self
            .cargo_files
            .iter()
            .filter(|it| !is_named_so(it))
            .cloned();
        let mut sources =
            (targets.map(|it| it.file).chain(configs)).filter_map(|it| files.read(&it));
        names_one(arguments)
            || entries(table).any(|(name, _)| is_one(name))
            || sources.any(|it| names_one(&String::from_utf8_lossy(&it)))
    }
}
