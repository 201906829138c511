//! Starts confined processes as fast as Linux allows, and ends them all.
//!
//! A build makes one [`Sandbox`], [`Scratch`], [`Sweeper`] and [`JobSlots`], and a [`Slot`] for
//! each worker thread. For an action, a worker takes a [`Token`], makes a [`Confinement`], runs
//! the action's [`ProcessSpec`]s in its slot, and resets the slot.
//!
//! This crate knows nothing of targets, keys or the cache.

mod acl;
mod cancel;
mod command;
mod descriptors;
mod family;
mod foreground;
pub mod interrupt;
mod jobs;
mod jobserver;
mod landlock;
mod makeflags;
mod mark;
mod monitor;
mod orphans;
pub mod pause;
mod poll;
mod relay;
mod removal;
mod resource_limits;
mod sandbox;
mod scratch;
mod secrets;
mod shutdown;
mod slot;
mod spawn;
mod standby;
mod sweeper;
mod system;

pub use acl::remove_default_acl;
pub use cancel::Cancel;
pub use command::{Exit, Limits, ProcessSpec, Stream};
pub use descriptors::make_room_for_jobs;
pub use family::{ProcessStat, children_of, flock_holder, kill_descendants, processes, threads_of};
pub use foreground::{Foreground, run_in_foreground};
pub use interrupt::is_ignored;
pub use jobs::{JobSlots, Token};
pub use makeflags::{jobserver_address, make_only_pretends};
pub use poll::readable;
pub use removal::{clear_way, refuse_mount_point, remove_output, remove_tree};
pub use resource_limits::{soft_limits, usual_limits};
pub use sandbox::{Confinement, Rules, Sandbox, landlock_is_enforced};
pub use scratch::Scratch;
pub use secrets::{Secrets, masked};
pub use slot::{Slot, can_trace};
pub use sweeper::{Sweeper, sweep_main};
pub use system::SystemFolders;
