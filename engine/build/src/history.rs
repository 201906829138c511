//! What the target states say about past builds.

use crate::checkout::{log_path, open_database, private_store};
use crate::state::{LogPlace, Record, TargetState};
use crate::{CallReport, Compile, Verdict};
use graph_action::{ActionSpec, Program};
use graph_cache::store::{Output, RestoreError, Store};
use graph_cache::{BuildDatabase, Digest, Root, StampList, encode};
use graph_plan::Head;
use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

/// A checkout's target states, and the store that has their logs.
pub struct History {
    root: Root,
    database: BuildDatabase,
    /// The shared one, and the checkout's own.
    stores: [Store; 2],
}

/// An action, as it ended in the last build that reached its target.
pub struct PastAction<'a> {
    record: Record,
    root: &'a Root,
    store: &'a Store,
}

/// Stands for the root in a stored command line.
const ROOT: &str = "\0";

fn compiles_note(key: &Digest) -> Digest {
    Digest::of_value(&("compiles 1", key))
}

/// Keeps the compiles that only running an action shows. That only serves editors, so a failure is
/// nobody's concern.
pub(crate) fn save_compiles(
    store: &Store,
    key: &Digest,
    root: &str,
    spec: &ActionSpec,
    calls: &[CallReport],
) {
    let is_planned = |compile: &&Compile| {
        spec.commands
            .iter()
            .any(|it| matches!(&it.program, Program::Run(words) if *words == compile.args))
    };
    let compiles = calls
        .iter()
        .flat_map(|it| &it.compile)
        .filter(|it| !is_planned(it));
    let compiles = Vec::from_iter(compiles.map(|it| replaced(it, root, ROOT)));
    if !compiles.is_empty() {
        _ = store.put_note(&compiles_note(key), &encode(&compiles));
    }
}

fn replaced(compile: &Compile, old: &str, new: &str) -> Compile {
    Compile {
        folder: compile.folder.replace(old, new),
        args: compile.args.iter().map(|it| it.replace(old, new)).collect(),
    }
}

impl History {
    pub fn open(root: &Root) -> Self {
        let stores = [Store::open(Store::default_dir()), private_store(root)];
        Self {
            root: root.clone(),
            database: open_database(root),
            stores,
        }
    }

    /// `None` if this checkout has not built the target.
    pub fn of(&self, label: &str) -> Option<Vec<PastAction<'_>>> {
        let state = TargetState::of(&self.database, label)?;
        let (root, store) = (&self.root, &self.stores[usize::from(state.is_private)]);
        let records = state.records(&self.database, label).ok()?;
        Some(
            records
                .into_iter()
                .map(|record| PastAction {
                    record,
                    root,
                    store,
                })
                .collect(),
        )
    }

    /// The stamps of the files that a target read, and those that the list of them rests on.
    /// `None` if this checkout has not built it as it is defined now.
    pub fn stamps(&self, head: &Head<'_>) -> Option<(StampList<'_>, StampList<'_>)> {
        let state = TargetState::of(&self.database, head.label)?;
        (state.definition == head.definition).then_some((state.files, state.seen))
    }
}

impl PastAction<'_> {
    /// Its file, in a target with `each`, with secrets masked.
    pub fn file(&self) -> Option<&str> {
        (self.record.masked_file.as_deref()).or(self.record.file.as_deref())
    }

    pub fn verdict(&self) -> Verdict {
        self.record.verdict
    }

    pub fn duration(&self) -> Duration {
        self.record.duration
    }

    /// Why it ran. Empty if its result came from the cache.
    pub fn reasons(&self) -> &[String] {
        &self.record.reasons
    }

    /// When the build began in which it ran. `None` if its result came from the cache.
    pub fn build(&self) -> Option<SystemTime> {
        self.record.ran_in
    }

    /// Why it failed.
    pub fn message(&self) -> Option<&str> {
        self.record.message.as_deref()
    }

    /// Its `{{out}}`.
    pub fn out(&self) -> &str {
        &self.record.out
    }

    /// Their paths start at the root.
    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.record.outputs.iter().map(|it| &it.output)
    }

    /// How many of its calls ran and how many were cached, and the first few that ran.
    pub fn calls(&self) -> ([u32; 2], &[CallReport]) {
        (self.record.call_counts, &self.record.calls)
    }

    pub(crate) fn compiles(&self) -> Vec<Compile> {
        let note = self
            .store
            .note(&compiles_note(&self.record.key))
            .unwrap_or_default();
        let compiles: Vec<Compile> = postcard::from_bytes(&note).unwrap_or_default();
        compiles
            .iter()
            .map(|it| replaced(it, ROOT, &self.root.path().to_string_lossy()))
            .collect()
    }

    pub fn has_log(&self) -> bool {
        self.record.log != LogPlace::Nowhere
    }

    /// Writes out what it printed.
    pub fn write_log(&self, to: &mut dyn Write) -> io::Result<()> {
        let gone = || io::Error::new(io::ErrorKind::NotFound, "the log has left the cache");
        match self.record.log {
            LogPlace::Nowhere => Ok(()),
            LogPlace::Checkout => {
                io::copy(&mut File::open(log_path(self.root, &self.record.key))?, to).map(drop)
            }
            LogPlace::Store => match self
                .store
                .log(&self.store.get(&self.record.key).ok_or_else(gone)?, to)
            {
                Ok(()) => Ok(()),
                Err(RestoreError::Lost) => Err(gone()),
                Err(RestoreError::Io(error)) => Err(error),
            },
        }
    }
}
