//! Paths with their stamps, packed so that checking them allocates nothing.

use crate::{Root, Stamp};
use serde::{Deserialize, Serialize, Serializer};
use std::ffi::CStr;

/// For each path: eight bytes of stamp, the path, and a NUL.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct StampList<'a>(#[serde(borrow)] &'a [u8]);

impl Serialize for StampList<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl<'a> Iterator for StampList<'a> {
    type Item = (&'a CStr, Stamp);

    fn next(&mut self) -> Option<Self::Item> {
        let (stamp, rest) = self.0.split_first_chunk()?;
        let (path, rest) = rest.split_at(memchr::memchr(0, rest)? + 1);
        self.0 = rest;
        // SAFETY: it ends at its first NUL.
        let path = unsafe { CStr::from_bytes_with_nul_unchecked(path) };
        Some((path, Stamp(u64::from_le_bytes(*stamp))))
    }
}

impl StampList<'_> {
    /// Whether every stamp still holds.
    pub fn holds(mut self, root: &Root) -> bool {
        self.all(|(path, stamp)| stamp.holds(root.stamp(path)))
    }

    pub fn size_in_bytes(&self) -> usize {
        self.0.len()
    }
}

/// An owned [`StampList`].
#[derive(Clone, Debug, Default)]
pub struct Stamps(Vec<u8>);

impl Stamps {
    pub fn push(&mut self, path: impl AsRef<[u8]>, stamp: Stamp) {
        self.0.extend(stamp.0.to_le_bytes());
        self.0.extend(path.as_ref());
        self.0.push(0);
    }

    /// Each path and stamp of these lists, once.
    pub fn union<'l>(lists: impl IntoIterator<Item = StampList<'l>>) -> Self {
        let all = lists
            .into_iter()
            .flatten()
            .map(|(path, stamp)| (path.to_bytes(), stamp.0));
        let all = rustc_hash::FxHashSet::from_iter(all);
        let mut all = Vec::from_iter(all);
        all.sort_unstable();
        all.into_iter()
            .map(|(path, stamp)| (path, Stamp(stamp)))
            .collect()
    }

    pub fn list(&self) -> StampList<'_> {
        StampList(&self.0)
    }
}

impl From<StampList<'_>> for Stamps {
    fn from(list: StampList<'_>) -> Self {
        Self(list.0.to_vec())
    }
}

impl<P: AsRef<[u8]>> FromIterator<(P, Stamp)> for Stamps {
    fn from_iter<I: IntoIterator<Item = (P, Stamp)>>(entries: I) -> Self {
        let mut stamps = Self::default();
        entries
            .into_iter()
            .for_each(|(path, stamp)| stamps.push(path, stamp));
        stamps
    }
}
