//! The server's names for contents.

use crate::api;
use graph_cache::store::{Blob, Entry};
use ring::digest::{Context, SHA256};
use std::io::{self, Read, Write};

/// A SHA-256 digest, with the size of what it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sha {
    pub hash: [u8; 32],
    pub size: u64,
}

impl Sha {
    /// Of bytes in memory.
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = ShaHasher::default();
        hasher.update(bytes);
        hasher.finish()
    }

    /// Of all that is left to read.
    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        let mut hasher = ShaHasher::default();
        io::copy(
            &mut io::BufReader::with_capacity(64 << 10, reader),
            &mut hasher,
        )?;
        Ok(hasher.finish())
    }

    /// The server's name for one of the contents of a result that came from it.
    pub fn in_entry(entry: &Entry, blob: Blob) -> Option<Self> {
        let (hash, size) = (*entry.remote.get(&blob.digest)?, blob.size);
        Some(Self { hash, size })
    }

    pub(crate) fn parse(digest: &api::Digest) -> Option<Self> {
        Some(Self {
            hash: hex::FromHex::from_hex(&digest.hash).ok()?,
            size: digest.size_bytes.try_into().ok()?,
        })
    }

    pub(crate) fn api(self) -> api::Digest {
        api::Digest {
            hash: hex::encode(self.hash),
            size_bytes: self.size as i64,
        }
    }
}

pub(crate) struct ShaHasher {
    context: Context,
    pub(crate) size: u64,
}

impl Default for ShaHasher {
    fn default() -> Self {
        Self {
            context: Context::new(&SHA256),
            size: 0,
        }
    }
}

impl ShaHasher {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
        self.size += bytes.len() as u64;
    }

    pub(crate) fn finish(self) -> Sha {
        let hash = self.context.finish().as_ref().try_into();
        Sha {
            hash: hash.expect("SHA-256 has 32 bytes"),
            size: self.size,
        }
    }
}

impl Write for ShaHasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
