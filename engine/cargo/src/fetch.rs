//! Downloads, which happen before the sandbox closes.

use crate::units::names;
use graph_cache::Digest;
use serde::Deserialize;
use std::collections::BTreeSet;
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

/// Makes sure that the workspace in `folder` has a lock file, and that all it names is at hand.
///
/// A failure is only a warning. Cargo fetches for every platform, and this build may not need
/// what is missing. If it does, Cargo will say so.
pub(crate) fn fetch(
    folder: &Path,
    home: &Path,
    vendored: &mut BTreeSet<Digest>,
) -> Result<(), String> {
    let lock = fs::read_to_string(folder.join("Cargo.lock")).ok();
    if lock
        .as_ref()
        .is_some_and(|it| vendored.contains(&Digest::of(it)) || is_at_hand(it, home))
    {
        return Ok(());
    }
    let mut cargo = Command::new("cargo");
    cargo
        .args(["fetch", "--quiet"])
        .args(lock.as_ref().map(|_| "--locked"));
    let failure = match cargo.current_dir(folder).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => {
            vendored.extend(lock.filter(|lock| !is_at_hand(lock, home)).map(Digest::of));
            return Ok(());
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => format!("{error}\n"),
    };
    Err(format!(
        "warning: `cargo fetch` failed, so Cargo has only what was downloaded before:\n{failure}"
    ))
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
