//! The history on disk: a small file for each board, shared by the host's users.

use super::LockFolder;
use super::holder::printable;
use crate::{History, Record};
use graph_kdl::resources::Lab;
use std::io;

impl LockFolder {
    pub fn history(&self, lab: &Lab) -> History {
        let names = lab.resources.iter().map(|resource| &resource.name);
        History(
            names
                .map(|name| (name.clone(), self.record(name)))
                .collect(),
        )
    }

    fn record(&self, name: &str) -> Record {
        let mut record: Record = self.state.read(&file(name)).unwrap_or_default();
        record.disabled = record.disabled.as_deref().map(printable);
        record
    }

    /// Changes a record without losing another writer's change.
    pub(crate) fn update(&self, name: &str, change: impl FnOnce(&mut Record)) -> io::Result<()> {
        let _pause = self.pause()?;
        let mut record = self.record(name);
        change(&mut record);
        self.state.write(&file(name), &record).map(drop)
    }

    /// Keeps new runs off a board. `note` says who did it, and why.
    pub fn disable(&self, name: &str, note: &str) -> io::Result<()> {
        self.update(name, |record| record.disabled = Some(note.to_owned()))?;
        self.wake_everyone()
    }

    /// Brings back a board that was disabled or set aside.
    pub fn enable(&self, name: &str) -> io::Result<()> {
        self.update(name, Record::enable)?;
        self.wake_everyone()
    }
}

fn file(name: &str) -> String {
    format!("{name}.history")
}
