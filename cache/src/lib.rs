//! Digests, file stamps and the content store.

mod digest;
pub mod store;

pub use digest::{Digest, Hasher};
