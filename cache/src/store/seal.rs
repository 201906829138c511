//! The checksum that ends each stored record.

use crate::Digest;
use xxhash_rust::xxh3::xxh3_128;

/// Covers the key too, so that a record under the wrong name counts as damaged.
fn checksum(key: &Digest, body: &[u8]) -> [u8; 16] {
    (xxh3_128(body) ^ xxh3_128(&key.0)).to_le_bytes()
}

pub(super) fn seal(key: &Digest, mut body: Vec<u8>) -> Vec<u8> {
    body.extend(checksum(key, &body));
    body
}

pub(super) fn unseal<'a>(key: &Digest, sealed: &'a [u8]) -> Option<&'a [u8]> {
    let (body, sum) = sealed.split_last_chunk()?;
    (checksum(key, body) == *sum).then_some(body)
}
