//! Boards as named resources: locks that cannot go stale, and pools that choose well.
//!
//! A [`Chooser`] turns a target's needs into the boards that suit them, and does no I/O. A
//! [`Guardian`] then waits its turn in the host's [`LockFolder`], holds the boards, and starts all
//! that runs on them. This crate knows nothing of keys or the cache.

mod choose;
mod error;
mod guard;
mod history;
mod locks;
mod user;

pub use choose::{Choice, Chooser, Score, Series, Sifted, rank};
pub use error::Error;
pub use guard::client::Guardian;
pub use guard::guard_main;
pub use guard::protocol::{Confined, Notice, Process, Request, Wait};
pub use history::{History, Record, Verdict, now};
pub use locks::LockFolder;
pub use locks::holder::{Asker, Holder, time_since};
pub use locks::queue::Ticket;
pub use user::User;
