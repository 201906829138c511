//! Digests, file stamps and the content store.

pub mod clock;
mod database;
mod digest;
mod digests;
mod encoding;
mod hashing;
pub mod parallel;
mod root;
mod stamp;
mod stamp_list;
pub mod store;
pub mod walk;

pub use database::{BuildDatabase, Name, Observation, RecordBody};
pub use digest::{Digest, Hasher};
pub use digests::{Digests, Hashed};
pub use encoding::{Packed, decode, encode};
pub use hashing::hash_file;
pub use root::Root;
pub use stamp::{FileKind, Stamp};
pub use stamp_list::{StampList, Stamps};
