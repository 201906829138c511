//! What an action that uses Cargo may read, and which package each file belongs to.

use graph_cache::Digest;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The parts of an action's key that Cargo's results can rest on.
#[derive(Debug, Default)]
pub struct Action<'a> {
    /// The manifests of the workspaces that its steps name.
    pub workspaces: Vec<&'a str>,
    /// The local packages that its steps reach.
    pub packages: Vec<Package>,
    /// Its sources and its dependencies' outputs.
    pub files: BTreeMap<&'a str, Digest>,
    /// Those of `files` that are meant for any package, whichever folder they lie in.
    pub shared: BTreeSet<&'a str>,
    /// What it may read besides: manifests and lock files.
    pub readable: Vec<&'a str>,
    /// The variables that it declares.
    pub variables: BTreeMap<&'a str, Digest>,
    /// Its tools, and the facts of the system.
    pub tools: BTreeMap<String, Digest>,
    /// The environment that it would have without Cargo's folder.
    pub env: BTreeMap<&'a str, &'a str>,
    pub confined: bool,
}

/// A package whose sources are in the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Package {
    pub name: String,
    /// Empty for the root.
    pub folder: String,
    /// The inputs that it names, which may lie outside its folder.
    pub named: Vec<String>,
}

impl Action<'_> {
    /// The folders that hold a readable file of this name.
    pub(crate) fn folders_with(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let paths = self.files.keys().chain(&self.readable);
        paths.filter_map(move |path| {
            let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
            (file == name).then_some(folder)
        })
    }

    /// Every package whose manifest it may read: a program that starts Cargo may build any.
    pub(crate) fn readable_packages(&self, root: &Path) -> Vec<Package> {
        let mut packages = self.packages.clone();
        for folder in self.folders_with("Cargo.toml") {
            if packages.iter().all(|known| known.folder != folder)
                && let Some(name) = package_name(&root.join(folder).join("Cargo.toml"))
            {
                let (folder, named) = (folder.to_owned(), Vec::new());
                packages.push(Package {
                    name,
                    folder,
                    named,
                });
            }
        }
        packages
    }

    /// The files of each package, and those that no package claims, which any may read.
    pub(crate) fn files_by_owner<'f>(
        &self,
        files: &[&'f str],
        packages: &[Package],
    ) -> (Vec<Vec<&'f str>>, Vec<&'f str>) {
        let by_folder: BTreeMap<_, _> = (packages.iter().enumerate())
            .map(|(index, package)| (Path::new(&package.folder), index))
            .collect();
        let mut claims: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, package) in packages.iter().enumerate() {
            for path in &package.named {
                claims.entry(path).or_default().push(index);
            }
        }
        let (mut owned, mut unclaimed) = (vec![Vec::new(); packages.len()], Vec::new());
        for &path in files {
            let innermost = Path::new(path).ancestors().find_map(|it| by_folder.get(it));
            let mut owners = claims.remove(path).unwrap_or_default();
            owners.extend(innermost);
            if owners.is_empty() || self.shared.contains(path) {
                unclaimed.push(path);
            }
            for owner in owners {
                owned[owner].push(path);
            }
        }
        (owned, unclaimed)
    }
}

fn package_name(manifest: &Path) -> Option<String> {
    let manifest: toml::Table = fs::read_to_string(manifest).ok()?.parse().ok()?;
    Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
}
