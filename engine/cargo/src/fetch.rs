//! Downloads, which happen outside the sandbox.

use crate::layout::entries;
use crate::{Locked, PrepareError, pipe};
use graph_cache::{Digest, encode};
use graph_crates::path::{join, parent};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Ends the path of the standard library's lock file, which `-Zbuild-std` reads.
const STANDARD_LIBRARY: &str = "/lib/rustlib/src/rust/library/Cargo.lock";

/// Hears of a fetch while it runs.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    pub printed: &'a dyn Fn(&[u8]),
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// Fetches for one action, once for each workspace.
pub struct Downloads {
    pub(crate) root: String,
    pub(crate) home: PathBuf,
    /// The action's own, since another version may keep its downloads under other names.
    pub(crate) cargo: PathBuf,
    /// Of the manifests among its inputs.
    pub(crate) manifests: Digest,
    /// The file that keeps a [`Fetched`] for each lock file.
    pub(crate) record: PathBuf,
    pub(crate) done: BTreeSet<String>,
    /// As in [`Usage`](crate::Usage).
    pub(crate) workspaces: Vec<[String; 2]>,
    pub(crate) has_run: bool,
    /// By the names of the packages' folders. Several registries may have one name.
    pub(crate) checksums: BTreeMap<String, String>,
}

/// The last fetch for a workspace that went well.
#[derive(Serialize, Deserialize)]
struct Fetched {
    /// Its manifests and its lock file.
    basis: Digest,
    /// What it left in Cargo's home, which Cargo or the user may clean at any time.
    downloads: Vec<PathBuf>,
}

impl Downloads {
    /// Whether this absolute path is the lock file of a toolchain's standard library.
    pub fn is_standard_library(lock_file: &str) -> bool {
        lock_file.ends_with(STANDARD_LIBRARY)
    }

    /// Makes sure that there is this lock file, that it agrees with its manifests, and that all it
    /// names is at hand. Gives a warning for the log, which is empty if all went well.
    pub fn fetch(
        &mut self,
        lock_file: &str,
        progress: Progress<'_>,
    ) -> Result<String, PrepareError> {
        if !self.done.insert(lock_file.to_owned()) {
            return Ok(String::new());
        }
        let fetched = self.fetch_if_needed(lock_file, progress);
        let lock = fs::read_to_string(join(&self.root, lock_file)).unwrap_or_default();
        for it in Locked::all_in(&lock) {
            let known = self.checksums.entry(it.stem());
            let (known, checksum) = (known.or_default(), it.checksum.unwrap_or_default());
            if !known.contains(&checksum) {
                *known += &checksum;
            }
        }
        fetched
    }

    /// What the lock files say of the archive that was unpacked in a folder of this name.
    pub fn checksum(&self, package: &str) -> Option<&String> {
        self.checksums.get(package)
    }

    fn fetch_if_needed(
        &mut self,
        lock_file: &str,
        progress: Progress<'_>,
    ) -> Result<String, PrepareError> {
        let mut all: BTreeMap<String, Fetched> =
            postcard::from_bytes(&fs::read(&self.record).unwrap_or_default()).unwrap_or_default();
        let read_lock = || fs::read_to_string(join(&self.root, lock_file)).ok();
        let basis = |lock: &str| Digest::of_value(&(self.manifests, lock, &self.home, &self.cargo));
        let lock = read_lock();
        if let Some((last, lock)) = all.get(lock_file).zip(lock.as_ref())
            && last.basis == basis(lock)
            && last.downloads.iter().all(|it| it.exists())
        {
            return Ok(String::new());
        }
        let (cargo, mut log) = (self.command(lock_file, lock.is_some()), Vec::new());
        let mut printed = |bytes: &[u8]| {
            (progress.printed)(bytes);
            log.extend_from_slice(bytes);
        };
        self.has_run = true;
        let status = pipe::run(cargo, &mut printed, progress.is_cancelled)?;
        let log = String::from_utf8_lossy(&log);
        if status.success() {
            let lock = read_lock().unwrap_or_default();
            let (basis, downloads) = (basis(&lock), downloads(&lock, &self.home));
            all.insert(lock_file.to_owned(), Fetched { basis, downloads });
            fs::write(&self.record, encode(&all))?;
            Ok(String::new())
        } else if (progress.is_cancelled)() {
            Err(PrepareError::Cancelled)
        } else if log.contains("--locked was passed") {
            Err(PrepareError::OutdatedLock(lock_file.to_owned()))
        } else {
            // Cargo fetches for every platform, so a build may not need what is missing.
            let why = &log[log.find("error").unwrap_or(0)..];
            Ok(format!(
                "warning: `cargo fetch` failed, so Cargo has only what it downloaded before:\n{why}"
            ))
        }
    }

    /// Whether Cargo has been started since this was last asked.
    pub fn take_has_run(&mut self) -> bool {
        std::mem::take(&mut self.has_run)
    }

    fn command(&self, lock_file: &str, is_locked: bool) -> Command {
        // A member's own configuration may replace a registry.
        let step = (self.workspaces.iter()).find(|[it, _]| parent(it) == parent(lock_file));
        let folder = join(&self.root, parent(step.map_or(lock_file, |[_, it]| it)));
        let mut cargo = Command::new(&self.cargo);
        cargo.arg("fetch").args(is_locked.then_some("--locked"));
        cargo.stdin(Stdio::null()).current_dir(&folder);
        if Self::is_standard_library(lock_file) {
            // The checkout's configuration may name a mirror.
            cargo.current_dir(&self.root).env("RUSTC_BOOTSTRAP", "1");
            cargo.args(["--manifest-path", &join(&folder, "Cargo.toml")]);
        }
        cargo
    }
}

/// The archives and checkouts in `home` that a lock file names, and their registries' indexes.
fn downloads(lock: &str, home: &Path) -> Vec<PathBuf> {
    let within = |path| Vec::from_iter(entries(&home.join(path)));
    let (sources, archives) = (within("registry/src"), within("registry/cache"));
    let repositories = within("git/checkouts");
    let checkouts = Vec::from_iter(repositories.iter().flat_map(|it| entries(it)));
    let mut found = within("registry/index");
    for package in Locked::all_in(lock).iter().filter(|it| it.is_download()) {
        if package.commit().is_some() {
            let is_it = |checkout: &&PathBuf| {
                let short = checkout.file_name().and_then(|it| it.to_str());
                short.is_some_and(|it| package.is_kept_as(it))
            };
            let own = checkouts.iter().filter(is_it);
            found.extend(own.map(|it| it.join(".cargo-ok")));
        } else {
            let stem = package.stem();
            found.extend(sources.iter().map(|it| it.join(&stem).join(".cargo-ok")));
            found.extend(archives.iter().map(|it| it.join(format!("{stem}.crate"))));
        }
    }
    found.retain(|path| path.exists());
    found
}
