//! The compact form in which values are hashed and kept.

use serde::{Deserialize, Serialize, Serializer};

/// Equal values give equal bytes. They name no field, so only the same type reads them.
pub fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_extend(value, Vec::with_capacity(256)).expect("plain data serialises")
}

/// For bytes that [`encode`] made, and that a checksum has vouched for since.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> T {
    postcard::from_bytes(bytes).expect("the bytes were encoded from this type")
}

/// An encoded value inside another, which costs nothing to pass over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Packed<'a>(#[serde(borrow)] pub &'a [u8]);

impl Serialize for Packed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl<'a> Packed<'a> {
    pub fn unpack<T: Deserialize<'a>>(self) -> T {
        decode(self.0)
    }
}
