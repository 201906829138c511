//! The bulk of a record, kept apart so that a run which does not need it never touches it.

use super::layout::{ANNEX, Record};
use super::{Ledger, Name, key};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering;

/// Stands in a record for the value that [`Ledger::put_annex`] saved under the same name.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Annex<'a> {
    #[serde(with = "postcard::fixint::le")]
    checksum: u64,
    /// The value, if it was made in this run. Encoding loses it.
    #[serde(skip)]
    fresh: Option<&'a [u8]>,
}

impl Ledger {
    /// The record that holds the result must be put before the next [`Self::save`].
    pub fn put_annex(&self, name: Name<'_>, value: &impl Serialize) -> Annex<'_> {
        let key = key(name) | ANNEX;
        let bytes = self.add(Some(key), value);
        Annex {
            checksum: Record::new(key, bytes).checksum,
            fresh: Some(bytes),
        }
    }

    /// `None` is damage.
    pub fn annex<'a, T: Deserialize<'a>>(&'a self, name: Name<'_>, annex: Annex<'a>) -> Option<T> {
        let saved = || {
            let record = self.index.find(self.bytes(), key(name) | ANNEX).ok()??;
            record
                .value()
                .ok()
                .filter(|_| record.checksum == annex.checksum)
        };
        let bytes = annex.fresh.or_else(saved);
        self.damaged.fetch_or(bytes.is_none(), Ordering::Relaxed);
        bytes.map(crate::decode)
    }
}
