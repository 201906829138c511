//! The bulk of a record, kept apart so that a run which does not need it never touches it.

use super::layout::{BODY, RawRecord};
use super::{BuildDatabase, Name, key};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering;

/// Stands in a record for the value that [`BuildDatabase::put_body`] saved under the same name.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RecordBody<'a> {
    #[serde(with = "postcard::fixint::le")]
    checksum: u64,
    /// The value, if it was made in this run. Encoding loses it.
    #[serde(skip)]
    fresh: Option<&'a [u8]>,
}

impl BuildDatabase {
    /// The record that holds the result must be put before the next [`Self::save`].
    pub fn put_body(&self, name: Name<'_>, value: &impl Serialize) -> RecordBody<'_> {
        let key = key(name) | BODY;
        let bytes = self.add(Some(key), value);
        RecordBody {
            checksum: RawRecord::new(key, bytes).checksum,
            fresh: Some(bytes),
        }
    }

    /// `None` is damage.
    pub fn body<'a, T: Deserialize<'a>>(
        &'a self,
        name: Name<'_>,
        body: RecordBody<'a>,
    ) -> Option<T> {
        let saved = || {
            let record = self.find(key(name) | BODY).ok()??;
            record
                .value()
                .ok()
                .filter(|_| record.checksum == body.checksum)
        };
        let bytes = body.fresh.or_else(saved);
        self.damaged.fetch_or(bytes.is_none(), Ordering::Relaxed);
        bytes.map(crate::decode)
    }
}
