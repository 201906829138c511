//! `Cargo.lock`, in any of its formats.

use crate::FileTree;
use crate::document::{ManifestError, parse};
use graph_cache::Digest;
use semver::Version;
use serde::Deserialize;
use std::collections::BTreeMap;
use toml::Value;

#[derive(Default, Deserialize)]
pub(crate) struct Lockfile {
    #[serde(default, rename = "package")]
    pub(crate) packages: Vec<LockedPackage>,
    /// Of the format.
    pub(crate) version: Option<Value>,
    /// The patches that nothing uses.
    pub(crate) patch: Option<Value>,
    /// The checksums, in the first format.
    pub(crate) metadata: Option<Value>,
    #[serde(skip)]
    pub(crate) exists: bool,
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

impl LockedPackage {
    /// Tells it from the other packages of its name.
    pub(crate) fn identity(&self) -> Digest {
        Digest::of_value(&(&self.version, &self.source, &self.checksum))
    }
}

impl Lockfile {
    /// Empty if there is no such file.
    pub(crate) fn read(files: &dyn FileTree, path: &str) -> Result<Self, ManifestError> {
        let mut lock: Self = match files.read(path) {
            Some(bytes) => Self {
                exists: true,
                ..parse(path, &bytes)?
            },
            None => Self::default(),
        };
        for (index, package) in lock.packages.iter().enumerate() {
            let same_name = lock.by_name.entry(package.name.clone()).or_default();
            same_name.push(index);
        }
        Ok(lock)
    }

    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = usize> {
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

    /// The dependencies of an entry that have none of their own.
    pub(crate) fn dangling(&self, index: usize) -> impl Iterator<Item = &str> {
        let all = self.packages[index].dependencies.iter().map(String::as_str);
        all.filter(|reference| self.resolve(reference).is_none())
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
