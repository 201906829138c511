//! Boards as named resources: locks that cannot go stale, and pools that choose well.
//!
//! A [`Chooser`] turns a target's needs into the boards that suit them, and does no I/O. A
//! [`Guardian`] then waits its turn in the [`LockFolder`] of each board's host, and holds the boards.
//! This crate knows nothing of keys or the cache.

mod choose;
mod error;
mod frames;
mod guard;
mod history;
mod lab_file;
mod locks;
mod manage;
mod matching;
mod remote;
mod request;
mod status;
mod user;

pub use choose::{Choice, Chooser, Score, Selection, Series, rank};
pub use error::Error;
pub use guard::client::Guardian;
pub use guard::guard_main;
pub use guard::protocol::Grant;
pub use history::{History, Record, Verdict, now};
pub use lab_file::{lab_path, read_lab};
pub use locks::folder::LockFolder;
pub use locks::holder::{Holder, time_since};
pub use manage::{set_disabled, statuses};
pub use request::{Notice, Request, Wait};
pub use status::{BoardStatus, QueuePlace};
pub use user::{Asker, User};
