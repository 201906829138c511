//! Downloads, which happen before the sandbox closes.

use crate::layout::entries;
use graph_cache::Digest;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Default, Deserialize)]
struct LockFile {
    #[serde(default)]
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: String,
    source: Option<String>,
}

/// The last fetch for a workspace that went well.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Fetched {
    /// Its manifests and its lock file.
    basis: Digest,
    /// What it left in Cargo's home, which Cargo or the user may clean at any time.
    downloads: Vec<PathBuf>,
}

pub(crate) enum FetchError {
    OutdatedLock,
    /// Cargo fetches for every platform, so a build may not need what is missing.
    Incomplete(String),
}

impl Fetched {
    /// Makes sure that the workspace in `folder` has a lock file that agrees with its manifests,
    /// and that all it names is at hand.
    pub(crate) fn update(
        &mut self,
        folder: &Path,
        home: &Path,
        manifests: Digest,
    ) -> Result<(), FetchError> {
        let read_lock = || fs::read_to_string(folder.join("Cargo.lock")).ok();
        let basis = |lock: &str| Digest::of_value(&(manifests, lock, home));
        let lock = read_lock();
        let holds = lock.as_ref().is_some_and(|it| basis(it) == self.basis);
        if holds && self.downloads.iter().all(|it| it.exists()) {
            return Ok(());
        }
        let mut cargo = Command::new("cargo");
        cargo
            .args(["fetch", "--quiet"])
            .args(lock.map(|_| "--locked"));
        let output = cargo.current_dir(folder).stdin(Stdio::null()).output();
        let output = output.map_err(|error| FetchError::Incomplete(format!("{error}\n")))?;
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        if output.status.success() {
            let lock = read_lock().unwrap_or_default();
            (self.basis, self.downloads) = (basis(&lock), downloads(&lock, home));
            Ok(())
        } else if message.contains("--locked was passed") {
            Err(FetchError::OutdatedLock)
        } else {
            Err(FetchError::Incomplete(message))
        }
    }
}

/// The archives and checkouts in `home` that a lock file names, and their registries' indexes.
fn downloads(lock: &str, home: &Path) -> Vec<PathBuf> {
    let lock: LockFile = toml::from_str(lock).unwrap_or_default();
    let within = |path| Vec::from_iter(entries(&home.join(path)));
    let (sources, archives) = (within("registry/src"), within("registry/cache"));
    let repositories = within("git/checkouts");
    let checkouts = Vec::from_iter(repositories.iter().flat_map(|it| entries(it)));
    let mut found = within("registry/index");
    for Locked {
        name,
        version,
        source,
    } in &lock.package
    {
        let Some(source) = source else { continue };
        if let Some((_, commit)) = source
            .strip_prefix("git+")
            .and_then(|it| it.rsplit_once('#'))
        {
            let is_it = |checkout: &&PathBuf| {
                let short = checkout.file_name().and_then(|it| it.to_str());
                short.is_some_and(|it| commit.starts_with(it))
            };
            found.extend(
                checkouts
                    .iter()
                    .filter(is_it)
                    .map(|it| it.join(".cargo-ok")),
            );
        } else {
            found.extend(
                sources
                    .iter()
                    .map(|it| it.join(format!("{name}-{version}/.cargo-ok"))),
            );
            found.extend(
                archives
                    .iter()
                    .map(|it| it.join(format!("{name}-{version}.crate"))),
            );
        }
    }
    found.retain(|path| path.exists());
    found
}
