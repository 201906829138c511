//! What an action that uses Cargo may read.

use graph_cache::Digest;
use graph_crates::path::{name, parent};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// The parts of an action's key that Cargo's results can rest on. Paths start at the root.
#[derive(Debug, Default)]
pub struct Action<'a> {
    /// Stands for its command lines.
    pub command: Digest,
    /// The manifests of the workspaces that its steps name.
    pub workspaces: Vec<&'a str>,
    /// The local packages that its steps reach.
    pub packages: Vec<Package>,
    /// Its sources and its dependencies' outputs.
    pub files: BTreeMap<&'a str, Digest>,
    /// Those of `files` that its private copy has elsewhere, and where.
    pub placed: Vec<(String, String)>,
    /// What it may read besides: manifests and lock files.
    pub readable: Vec<&'a str>,
    /// Its tools, and the facts of the system.
    pub tools: BTreeMap<String, Digest>,
    /// The environment that it would have without Cargo's folder.
    pub env: BTreeMap<&'a str, &'a str>,
    /// It runs in the sandbox.
    pub confined: bool,
}

/// A package whose sources are in the workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    /// As in its manifest.
    pub name: String,
    /// Empty for the root.
    pub folder: String,
}

impl Action<'_> {
    /// The folders that hold a readable file of this name.
    pub(crate) fn folders_with(&self, file: &'static str) -> impl Iterator<Item = &str> {
        let paths = self.files.keys().chain(&self.readable);
        paths
            .filter(move |it| name(it) == file)
            .map(|it| parent(it))
    }

    /// Every package whose manifest it may read: a program that starts Cargo may build any.
    pub(crate) fn readable_packages(&self, root: &Path) -> Vec<Package> {
        let mut packages = self.packages.clone();
        for folder in self.folders_with("Cargo.toml") {
            if packages.iter().all(|known| known.folder != folder)
                && let Some(name) = package_name(&root.join(folder).join("Cargo.toml"))
            {
                let folder = folder.to_owned();
                packages.push(Package { name, folder });
            }
        }
        packages
    }

    pub(crate) fn cargo_home(&self) -> &Path {
        Path::new(self.env.get("CARGO_HOME").unwrap_or(&"~/.cargo"))
    }
}

fn package_name(manifest: &Path) -> Option<String> {
    let manifest: toml::Table = fs::read_to_string(manifest).ok()?.parse().ok()?;
    Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
}
