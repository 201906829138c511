//! What one compiler or build script used.

use crate::layout::{Layout, entries};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::{fs, io, process};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Trace {
    /// The hash in the unit's name, or else its package's name.
    pub(crate) unit: String,
    /// Its package's folder.
    pub(crate) folder: String,
    /// The names of the [facts](crate::view::View) that it asked about, and whether it found
    /// anything there.
    pub(crate) facts: BTreeMap<String, bool>,
    /// It is a build script, or it loaded a macro.
    pub(crate) ran_code: bool,
    /// It shares a file with the rest of its action: it read one that the action made, or wrote
    /// one in a private copy or `{{out}}`. No later action may use it.
    pub(crate) is_spent: bool,
    pub(crate) has_leavings: bool,
    /// If not, it may have used any file.
    pub(crate) is_complete: bool,
}

impl Trace {
    /// All that were saved in a folder. One that was cut short is of a unit that did not finish.
    pub(crate) fn saved_in(layout: &Layout) -> impl Iterator<Item = Self> + use<> {
        let files = entries(&layout.traces()).flat_map(fs::read);
        files.flat_map(|bytes| serde_json::from_slice(&bytes))
    }

    pub(crate) fn save(&self, layout: &Layout) -> io::Result<()> {
        let name = format!("{}.{}", self.unit, process::id());
        fs::write(layout.traces().join(name), serde_json::to_vec(self)?)
    }
}
