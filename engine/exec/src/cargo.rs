//! Cargo's folder, around an action that has a `cargo` step or the `cargo` tool.

use crate::Job;
use crate::calls::KnownFiles;
use graph_action::layout::{STATE, join};
use graph_action::{ActionError, CargoUse, Context, Location};
use graph_cache::store::Incremental;
use graph_cache::walk::walk;
use graph_cache::{Digest, Root};
use graph_cargo::{Folder, PrepareError, Prepared, Usage};
use graph_process::remove_tree;
use std::collections::BTreeMap;
use std::fs::{self, File};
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

/// An action's turn in a folder, which ends when this is dropped.
pub(crate) struct Turn<'j> {
    usage: &'j CargoUse,
    folder: Folder,
    pub incremental: Option<Incremental>,
    _lock: File,
}

impl<'j> Turn<'j> {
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
        let name = Digest::of_value(&(workspace, usage.is_open_ended, alone, job.is_private));
        let folder = Folder(
            location
                .absolute(&join(STATE, &format!("cargo/{:.12}", name.to_string())))
                .into(),
        );
        let lock = folder.lock_file().cannot("make Cargo's folder")?;
        if lock.try_lock().is_err() {
            let mut locked = Ok(());
            job.listener.step_aside(&mut || locked = lock.lock());
            locked.cannot("lock Cargo's folder")?;
        }
        // rustc discards its state at another path.
        let incremental = job
            .calls
            .and_then(|it| it.store().incremental(&Digest::of_value(&folder.0)));
        Ok(Some(Self {
            usage,
            folder,
            incremental,
            _lock: lock,
        }))
    }

    pub(crate) fn target(&self) -> String {
        self.folder.target().to_string_lossy().into_owned()
    }

    pub(crate) fn prepare(
        &self,
        root: &Root,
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
        let usage = Usage {
            workspaces: &self.usage.workspaces,
            is_open_ended: self.usage.is_open_ended,
            inputs: job.spec.inputs.iter().map(|it| &*it.path).collect(),
            env,
        };
        self.folder
            .prepare(root, &usage)
            .map_err(|error| match error {
                PrepareError::OutdatedLock(_) => ActionError::Failed(error.to_string()),
                PrepareError::Io(_) => ActionError::Infrastructure(error.to_string()),
            })
    }

    /// Before a second start. What has been compiled stays, since the inputs are the same.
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
