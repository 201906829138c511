//! Follows a process tree, and tells an [`Observer`] of each path that it names to the kernel.
//!
//! A seccomp filter stops a process at just those system calls, and ptrace reports the stops.
//! seccomp's own notifications cost hardly less, and a signal can make a call fail under them.
//!
//! This crate knows nothing of targets, keys or particular tools.

mod observer;
#[cfg_attr(
    all(
        any(target_arch = "x86_64", target_arch = "aarch64"),
        target_endian = "little",
        target_pointer_width = "64"
    ),
    path = "linux/mod.rs"
)]
mod tracer;

pub use graph_preload::Freedom;
pub use observer::{
    Address, CommandLine, Decision, Observer, Operation, PathRequest, Start, Untraceable,
};
pub use tracer::{Tracer, Unpin};

/// A thread, by the kernel's number for it.
pub type Tid = libc::pid_t;

/// How a traced command ended.
#[derive(Debug, PartialEq, Eq)]
pub enum CommandEnding {
    /// With this wait status.
    Exited(i32),
    /// It was killed, since its trace could not have been whole.
    Untraceable(Untraceable),
}
