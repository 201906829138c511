//! Boards as named resources: locks that cannot go stale, and pools that choose well.
//!
//! A [`Chooser`] turns a target's needs into the boards that suit them, and does no I/O. A
//! [`Supervisor`] then waits its turn in the [`LockFolder`] of each board's host, and holds the boards.
//! This crate knows nothing of keys or the cache.

mod choose;
mod error;
mod frames;
mod history;
mod lab_file;
mod locks;
mod manage;
mod matching;
mod remote;
mod request;
mod status;
mod supervisor;
mod user;

pub use choose::{Choice, Chooser, RunSeries, Score, Shortlist, rank};
pub use error::BoardError;
pub use history::{BoardHistory, BoardRecord, UseOutcome, now};
pub use lab_file::{lab_path, read_lab};
pub use locks::folder::LockFolder;
pub use locks::holder::{Holder, time_since};
pub use manage::{set_disabled, statuses};
pub use request::{BoardNotice, BoardRequest, Wait};
pub use status::{BoardStatus, QueuePlace};
pub use supervisor::client::Supervisor;
pub use supervisor::protocol::Grant;
pub use supervisor::supervisor_main;
pub use user::{Requester, User};
