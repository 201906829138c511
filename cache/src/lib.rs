//! Digests, file stamps and the content store.

mod digest;
mod encoding;
mod hashing;
mod ledger;
pub mod parallel;
mod stamp;
mod stamp_list;
pub mod store;

pub use digest::{Digest, Hasher};
pub use encoding::{Packed, decode, encode};
pub use hashing::{hash_file, hash_source};
pub use ledger::{Annex, Ledger, Name, Observation};
pub use stamp::{FileKind, Stamp};
pub use stamp_list::{StampList, Stamps};
