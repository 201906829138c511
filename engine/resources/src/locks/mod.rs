//! What the host's processes share through the lock folder: locks, a queue and the history.

pub(crate) mod claim;
pub(crate) mod folder;
pub(crate) mod holder;
pub(crate) mod lender;
pub(crate) mod matching;
pub(crate) mod queue;
mod records;
pub(crate) mod seat;
pub(crate) mod turns;
mod watch;

pub use folder::LockFolder;
