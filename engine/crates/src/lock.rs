//! `Cargo.lock`, in any of its formats.

use crate::FileTree;
use crate::document::{ManifestError, parse};
use semver::Version;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Default, Deserialize)]
pub(crate) struct Lockfile {
    #[serde(default, rename = "package")]
    pub(crate) packages: Vec<LockedPackage>,
    #[serde(skip)]
    by_name: BTreeMap<String, Vec<usize>>,
}

#[derive(Deserialize)]
pub(crate) struct LockedPackage {
    pub(crate) name: String,
    pub(crate) version: Version,
    /// `None` for a package on this file system.
    pub(crate) source: Option<String>,
    pub(crate) checksum: Option<String>,
    #[serde(default)]
    dependencies: Vec<String>,
    replace: Option<String>,
}

impl Lockfile {
    /// Empty if there is no such file.
    pub(crate) fn read(files: &dyn FileTree, path: &str) -> Result<Self, ManifestError> {
        let mut lock: Self = match files.read(path) {
            Some(bytes) => parse(path, &bytes)?,
            None => Self::default(),
        };
        for (index, package) in lock.packages.iter().enumerate() {
            let same_name = lock.by_name.entry(package.name.clone()).or_default();
            same_name.push(index);
        }
        Ok(lock)
    }

    fn named(&self, name: &str) -> impl Iterator<Item = usize> {
        self.by_name.get(name).into_iter().flatten().copied()
    }

    /// The entry of a package on this file system. A stale lock may hold another version of it.
    pub(crate) fn local(&self, name: &str, version: &Version) -> Option<usize> {
        self.named(name)
            .filter(|&index| self.packages[index].source.is_none())
            .max_by_key(|&index| self.packages[index].version == *version)
    }

    pub(crate) fn dependencies(&self, index: usize) -> Vec<usize> {
        let package = &self.packages[index];
        (package.dependencies.iter().chain(&package.replace))
            .filter_map(|reference| self.resolve(reference))
            .collect()
    }

    /// `NAME [VERSION [(SOURCE)]]`, with only as much as tells it apart.
    fn resolve(&self, reference: &str) -> Option<usize> {
        let mut words = reference.splitn(3, ' ');
        let name = words.next()?;
        let version = words.next().and_then(|word| Version::parse(word).ok());
        let source = words.next().map(|word| word.trim_matches(['(', ')']));
        self.named(name)
            .filter(|&index| (version.iter()).all(|wanted| self.packages[index].version == *wanted))
            .max_by_key(|&index| {
                self.packages[index].source.as_deref().map(without_commit)
                    == source.map(without_commit)
            })
    }
}

fn without_commit(source: &str) -> &str {
    source.split_once('#').map_or(source, |(url, _)| url)
}
