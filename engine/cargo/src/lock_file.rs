//! What a `Cargo.lock` pins.

use serde::Deserialize;

#[derive(Default, Deserialize)]
struct LockFile {
    #[serde(default)]
    package: Vec<Locked>,
    #[serde(default)]
    patch: Patches,
}

#[derive(Default, Deserialize)]
struct Patches {
    #[serde(default)]
    unused: Vec<Locked>,
}

/// One package of a lock file.
#[derive(Clone, Deserialize)]
pub struct Locked {
    name: String,
    version: String,
    source: Option<String>,
    pub(crate) checksum: Option<String>,
}

impl Locked {
    /// None if the text is no lock file, which Cargo will say.
    pub fn all_in(lock_file: &str) -> Vec<Self> {
        let LockFile { mut package, patch } = toml::from_str(lock_file).unwrap_or_default();
        package.extend(patch.unused);
        package
    }

    pub fn is_download(&self) -> bool {
        self.source.is_some()
    }

    /// What Cargo calls a registry's archive of it, and the folder where that is unpacked.
    pub(crate) fn stem(&self) -> String {
        format!("{}-{}", self.name, self.version)
    }

    pub(crate) fn commit(&self) -> Option<&str> {
        let address = self.source.as_ref()?.strip_prefix("git+")?;
        Some(address.rsplit_once('#')?.1)
    }

    /// Whether Cargo keeps it under this name in its home. A git checkout's is a short commit.
    pub fn is_kept_as(&self, name: &str) -> bool {
        let version = || name.strip_prefix(&self.name)?.strip_prefix('-');
        match self.commit() {
            Some(commit) => commit.starts_with(name),
            None => self.is_download() && version() == Some(&self.version),
        }
    }
}
