//! What the receipts say about past builds.

use crate::Verdict;
use crate::checkout::{log_path, open_ledger};
use crate::receipt::{LogPlace, Receipt, Record};
use graph_cache::store::{Content, RestoreError, Store};
use graph_cache::{Ledger, StampList};
use graph_plan::Head;
use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

/// A checkout's receipts, and the store that has their logs.
pub struct History {
    ledger: Ledger,
    store: Store,
}

/// An action, as it ended in the last build that reached its target.
pub struct PastAction<'a> {
    record: Record,
    store: &'a Store,
}

impl History {
    /// Of the workspace whose root is the current folder.
    pub fn open() -> Self {
        Self {
            ledger: open_ledger(),
            store: Store::open(Store::default_dir()),
        }
    }

    /// `None` if this checkout has not built the target.
    pub fn of(&self, label: &str) -> Option<Vec<PastAction<'_>>> {
        let records = Receipt::of(&self.ledger, label)?
            .records(&self.ledger, label)
            .ok()?;
        Some(
            records
                .into_iter()
                .map(|record| PastAction {
                    record,
                    store: &self.store,
                })
                .collect(),
        )
    }

    /// The stamps of the files that a target read, and those that the list of them rests on.
    /// `None` if this checkout has not built it as it is defined now.
    pub fn stamps(&self, head: &Head<'_>) -> Option<(StampList<'_>, StampList<'_>)> {
        let receipt = Receipt::of(&self.ledger, head.label)?;
        (receipt.definition == head.definition).then_some((receipt.files, receipt.seen))
    }
}

impl PastAction<'_> {
    /// Its file, in a target with `each`.
    pub fn file(&self) -> Option<&str> {
        self.record.file.as_deref()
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
        self.record.round
    }

    /// Why it failed.
    pub fn message(&self) -> Option<&str> {
        self.record.message.as_deref()
    }

    /// Its `{{out}}`.
    pub fn out(&self) -> &str {
        &self.record.out
    }

    /// The paths of its outputs that are programs.
    pub fn executables(&self) -> impl Iterator<Item = &str> {
        let outputs = self.record.outputs.iter();
        outputs
            .filter(|made| {
                matches!(
                    made.content,
                    Content::File {
                        executable: true,
                        ..
                    }
                )
            })
            .map(|made| &*made.path)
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
                io::copy(&mut File::open(log_path(&self.record.key))?, to).map(drop)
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
