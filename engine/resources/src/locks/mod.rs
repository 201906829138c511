//! What a host's processes share through the lock folder: locks, a queue and the history.

mod deleted;
pub(crate) mod folder;
pub(crate) mod held;
pub(crate) mod holder;
pub(crate) mod inherited;
mod marker;
pub(crate) mod queue;
mod records;
mod shared_dir;
pub(crate) mod slot;
mod turns;
pub(crate) mod waiter;
mod watch;
