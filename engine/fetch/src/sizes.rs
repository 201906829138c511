//! How much is fetched at the most, and how much is read at a time.

/// The most that is downloaded, and the most that is unpacked.
pub(crate) const MOST_BYTES: u64 = 64 << 30;
/// The most files, folders and links that are unpacked.
pub(crate) const MOST_ENTRIES: u64 = 1_000_000;
pub(crate) const CHUNK_BYTES: usize = 64 << 10;
