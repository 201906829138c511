//! Downloads, which happen before the sandbox closes.

use crate::layout::names;
use graph_cache::Digest;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Deserialize)]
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
    /// Its packages come from somewhere other than Cargo's home.
    vendored: bool,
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
        let basis = |lock: &str| Digest::of_value(&(manifests, lock));
        let lock = read_lock();
        let holds =
            |lock: &String| basis(lock) == self.basis && (self.vendored || is_at_hand(lock, home));
        if lock.as_ref().is_some_and(holds) {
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
            (self.basis, self.vendored) = (basis(&lock), !is_at_hand(&lock, home));
            Ok(())
        } else if message.contains("--locked was passed") {
            Err(FetchError::OutdatedLock)
        } else {
            Err(FetchError::Incomplete(message))
        }
    }
}

fn is_at_hand(lock: &str, home: &Path) -> bool {
    let Ok(lock) = toml::from_str::<LockFile>(lock) else {
        return false;
    };
    let folders = |path: &str| -> Vec<_> {
        let parent = home.join(path);
        names(&parent).map(|name| parent.join(name)).collect()
    };
    let (sources, archives) = (folders("registry/src"), folders("registry/cache"));
    let checkouts = folders("git/checkouts");
    lock.package.iter().all(|package| {
        let Some(source) = &package.source else {
            return true;
        };
        if let Some((_, commit)) = source
            .strip_prefix("git+")
            .and_then(|it| it.rsplit_once('#'))
        {
            return checkouts.iter().any(|repository| {
                let complete = |short: &String| repository.join(short).join(".cargo-ok").exists();
                names(repository).any(|short| commit.starts_with(&short) && complete(&short))
            });
        }
        let name = format!("{}-{}", package.name, package.version);
        sources
            .iter()
            .any(|it| it.join(&name).join(".cargo-ok").exists())
            && archives
                .iter()
                .any(|it| it.join(format!("{name}.crate")).exists())
    })
}
