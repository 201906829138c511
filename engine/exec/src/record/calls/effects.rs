//! What is kept of a call besides its files. It takes the place of an action's log.

use crate::Base;
use serde::{Deserialize, Serialize};

/// A path, as its base and the rest.
pub(super) type NamedPath = (Base, String);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Effects {
    /// Each with its descriptor, and with the folders taken out if it `is_relocated`.
    pub printed: Vec<(i32, Vec<u8>)>,
    pub is_relocated: bool,
    /// The deepest first.
    pub removed: Vec<NamedPath>,
    /// The folders, and then the rest from the oldest on.
    pub outputs: Vec<(NamedPath, Kept)>,
    /// The [order](super::times::ranks) of the outputs' times, where a replay has to keep it.
    pub ranks: Vec<u32>,
    /// The outputs that it wrote into a file that was there, which another process may have open.
    pub overwritten: Vec<NamedPath>,
    /// The folders whose paths it or the calls inside it may have hidden in their outputs.
    pub hidden_bases: Vec<Base>,
    pub compiles: Vec<super::reports::KeptCompile>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Kept {
    /// The position of its content among the entry's outputs.
    File(usize),
    /// With the folders taken out.
    Text {
        text: Vec<u8>,
        mode: u32,
    },
    Symlink(Vec<u8>),
    Folder {
        mode: u32,
    },
}
