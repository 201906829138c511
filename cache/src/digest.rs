//! BLAKE3 digests of files and values.

use serde::{Deserialize, Deserializer, Serialize};
use std::fmt;

/// A BLAKE3 hash. The default is all zeros, which is that of nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(transparent)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        blake3::hash(bytes.as_ref()).into()
    }

    /// Stands for this digest together with a few more bits. Two digests that differ only in those
    /// are as hard to find as a collision.
    #[must_use]
    pub fn tagged(mut self, tag: u16) -> Self {
        let [low, high] = tag.to_le_bytes();
        (self.0[0], self.0[1]) = (self.0[0] ^ low, self.0[1] ^ high);
        self
    }

    /// The digest of a value's serialised form.
    pub fn of_value(value: &(impl Serialize + ?Sized)) -> Self {
        Self::of(crate::encode(value))
    }
}

/// Read in place, so that what holds many digests stays small.
impl<'de: 'a, 'a> Deserialize<'de> for &'a Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: &[u8; 32] = serde_bytes::deserialize(deserializer)?;
        // SAFETY: `Digest` is a transparent wrapper of these bytes.
        Ok(unsafe { &*std::ptr::from_ref(bytes).cast() })
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.12}", self.to_string())
    }
}

/// Digests a sequence of fields, so that no two sequences give the same bytes.
#[derive(Default)]
pub struct Hasher(blake3::Hasher);

impl Hasher {
    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0
            .update(&(bytes.len() as u64).to_le_bytes())
            .update(bytes);
        self
    }

    pub fn digest(&mut self, digest: &Digest) -> &mut Self {
        self.0.update(&digest.0);
        self
    }

    pub fn finish(&self) -> Digest {
        self.0.finalize().into()
    }
}
