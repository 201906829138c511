//! Cargo's folder, around an action that has a `cargo` step or the `cargo` tool.

use crate::known_files::KnownFiles;
use crate::{Host, Job};
use graph_action::layout::{STATE, join, split};
use graph_action::{ActionError, CargoUse, ErrorContext, Location};
use graph_cache::Digest;
use graph_cache::store::Incremental;
use graph_cache::walk::walk;
use graph_cargo::{Downloads, Folder, PrepareError, Prepared, Progress, Usage};
use graph_process::remove_tree;
use parking_lot::Mutex;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;

/// What Cargo keeps in its home that `Cargo.lock` pins, or that is only its bookkeeping.
const PINNED: [&str; 2] = ["registry", "git"];
const BOOKKEEPING: [&str; 5] = [
    ".package-cache",
    ".package-cache-mutate",
    ".global-cache",
    "credentials",
    "credentials.toml",
];

/// Ends the line with which Cargo says that all is compiled.
const FINISHED: &[u8] = b" target(s) in ";

/// An action's use of a folder, which ends when this is dropped.
///
/// The actions of a workspace take turns to compile, so that each finds what the others compiled in
/// the cache. One that goes on to run tests keeps its folder, and the next takes another.
pub(crate) struct TargetFolderLease<'j> {
    usage: &'j CargoUse,
    folder: Folder,
    pub incremental: Option<Incremental>,
    downloads: Mutex<Option<Downloads>>,
    compiling: Mutex<Option<File>>,
    _lock: File,
}

impl<'j> TargetFolderLease<'j> {
    /// Call it before taking a job slot, which the Cargo that has the folder could be using.
    pub(crate) fn wait(location: &Location, job: &Job<'j>) -> Result<Option<Self>, ActionError> {
        let Some(usage) = &job.spec.policy.cargo else {
            return Ok(None);
        };
        // An action with a private copy would only wait for others, and gain nothing from them.
        let alone = job
            .spec
            .policy
            .writable_inputs
            .then_some(&job.spec.outputs.folder);
        let workspace = usage.workspaces.first().filter(|_| !usage.is_open_ended);
        let workspace = workspace.map(|[root, _]| root);
        let name = Digest::of_value(&(workspace, usage.is_open_ended, alone, job.is_private));
        let path = |end: &str| {
            location.absolute(&join(
                STATE,
                &format!("cargo/{:.12}{end}", name.to_string()),
            ))
        };
        fs::create_dir_all(path("")).cannot("make Cargo's folder")?;
        let compiling = File::create(path("/turn")).cannot("make Cargo's folder")?;
        if compiling.try_lock().is_err() {
            let mut locked = Ok(());
            job.listener.step_aside(&mut || locked = compiling.lock());
            locked.cannot("lock Cargo's folder")?;
        }
        let (mut folder, mut number) = (Folder(path("").into()), 1);
        let lock = loop {
            let lock = folder.lock_file().cannot("make Cargo's folder")?;
            match lock.try_lock() {
                Ok(()) => break lock,
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error).cannot("lock Cargo's folder"),
            }
            folder = Folder(path(&format!("-{number}")).into());
        };
        // rustc discards its state at another path.
        let incremental = job
            .calls
            .and_then(|it| it.store().incremental(&Digest::of_value(&folder.0)));
        Ok(Some(Self {
            usage,
            folder,
            incremental,
            downloads: Mutex::default(),
            compiling: Mutex::new(Some(compiling)),
            _lock: lock,
        }))
    }

    pub(crate) fn target(&self) -> String {
        self.folder.target().to_string_lossy().into_owned()
    }

    pub(crate) fn prepare(
        &self,
        host: &Host,
        job: &Job<'_>,
        env: &BTreeMap<String, String>,
        known: &mut KnownFiles,
    ) -> Result<Prepared, ActionError> {
        let index = self.folder.0.join("index");
        known.take_over(
            self.folder.previous(),
            &fs::read(&index).unwrap_or_default(),
        );
        remove_tree(&index).cannot("prepare Cargo's folder")?;
        let manifests = job
            .spec
            .inputs
            .iter()
            .filter(|it| split(&it.path).1 == "Cargo.toml");
        // In the cache, it spares a fresh checkout a fetch.
        let lasting = self
            .incremental
            .as_ref()
            .map_or(&self.folder.0, |it| &it.folder);
        let usage = Usage {
            manifests: Digest::of_value(&Vec::from_iter(
                manifests.map(|it| (&it.path, &it.content)),
            )),
            record: lasting.join("fetched"),
            workspaces: &self.usage.workspaces,
            is_open_ended: self.usage.is_open_ended,
            inputs: job.spec.inputs.iter().map(|it| &*it.path).collect(),
            cargo: job
                .toolchain
                .program("cargo")
                .unwrap_or_else(|| "cargo".into())
                .into(),
            env,
        };
        // The action's own start clears this from its log.
        let has_started = Cell::new(false);
        let printed = |bytes: &[u8]| {
            if !has_started.replace(true) {
                job.listener.started();
            }
            job.listener.printed(bytes);
        };
        let progress = Progress {
            printed: &printed,
            is_cancelled: &|| job.cancel.is_cancelled(),
        };
        let prepared = self.folder.prepare(&host.root, &usage, progress);
        let (prepared, mut downloads) = prepared.map_err(|error| match error {
            PrepareError::OutdatedLock(_) => ActionError::Failed(error.to_string()),
            PrepareError::Cancelled => ActionError::Cancelled,
            PrepareError::Io(_) => ActionError::Infrastructure(error.to_string()),
        })?;
        downloads.take_has_run().then(|| host.forget());
        *self.downloads.lock() = Some(downloads);
        Ok(prepared)
    }

    /// Fetches for a workspace that a running action turns out to use, if `path` is its lock file.
    /// Returns whether that may have changed Cargo's home.
    pub(crate) fn fetch_for(&self, job: &Job<'_>, path: &str) -> bool {
        let is_input = || split(path).1 == "Cargo.lock" && job.spec.inputs.get(path).is_some();
        let mut downloads = self.downloads.lock();
        let (Some(downloads), true) = (
            &mut *downloads,
            Downloads::is_standard_library(path) || is_input(),
        ) else {
            return false;
        };
        let progress = Progress {
            printed: &|bytes| job.listener.printed(bytes),
            is_cancelled: &|| job.cancel.is_cancelled(),
        };
        // Cargo has said what went wrong, and says so again if it matters.
        _ = downloads.fetch(path, progress);
        downloads.take_has_run()
    }

    /// For an action whose choice of workspaces cannot be waited for.
    pub(crate) fn fetch_for_all(&self, host: &Host, job: &Job<'_>) {
        for input in job.spec.inputs.iter().filter(|_| self.usage.is_open_ended) {
            self.fetch_for(job, &input.path).then(|| host.forget());
        }
    }

    /// Lets the next action compile, once this one's output says that it has finished.
    pub(crate) fn hear(&self, printed: &[u8]) {
        if memchr::memmem::find(printed, FINISHED).is_some() {
            self.end();
        }
    }

    /// Lets the next action compile. This one keeps its folder.
    pub(crate) fn end(&self) {
        *self.compiling.lock() = None;
    }

    /// Before a second start, in which each build script has to write all its files again.
    pub(crate) fn empty(&self) -> io::Result<()> {
        remove_tree(&self.folder.target())?;
        fs::create_dir(self.folder.target())
    }

    pub(crate) fn checksum(&self, package: &str) -> Option<String> {
        self.downloads.lock().as_ref()?.checksum(package).cloned()
    }

    /// Before a start that is not traced, if this folder is all that the compiles have written to.
    pub(crate) fn restart(&self) -> io::Result<()> {
        remove_tree(&self.folder.target().join("tmp"))
    }

    /// Leaves the next action a list of the files that it can take over.
    pub(crate) fn finish(&self, known: &KnownFiles) -> io::Result<()> {
        fs::write(self.folder.0.join("index"), known.index())?;
        remove_tree(&self.folder.previous())
    }
}

/// The real paths in Cargo's home that no key holds, and how many of those may be read.
pub(crate) fn unkeyed(env: &BTreeMap<String, String>) -> (Vec<String>, usize) {
    let Some(home) = env.get("CARGO_HOME").filter(|it| it.starts_with('/')) else {
        return (Vec::new(), 0);
    };
    let real = |name: &&str| walk(&join(home, name), true, &mut |_: &str| {}).path;
    (
        PINNED.iter().chain(&BOOKKEEPING).map(real).collect(),
        PINNED.len(),
    )
}
