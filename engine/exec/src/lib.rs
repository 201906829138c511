//! Runs one action, and finds out what it used.
//!
//! [`Executor::execute`] is the one way to run an action. A [`Machine`] does it here: in the
//! sandbox, on a board or on the terminal. It traces the action, and the result names its
//! [`Access`]es. A compiler, linker, archiver, build script or configure step inside the action is
//! a *call*, which a [`CallCache`] may answer.

mod access;
mod call_cache;
mod cargo;
mod commands;
mod depfile;
mod environment;
mod executor;
mod exit;
mod known_files;
mod leftovers;
mod machine;
pub mod outputs;
mod private_copy;
mod record;
mod toolchain;

pub use access::{
    Access, Base, Host, HostTrace, HostView, Trace, Use, input_state, inputs_behind,
    stamp_by_content,
};
pub use call_cache::{CallCache, Hit, States};
pub use environment::BUILDING;
pub use executor::{
    ActionResult, Board, CallReport, Compile, Denial, Executor, Job, Listener, Tracing,
    Uncacheable, Used, Worker,
};
pub use machine::{Machine, Visit, Visitor};
pub use private_copy::ages_state;
pub use toolchain::{OWN_PROGRAM, SYSTEM_PATH, Toolchain};
