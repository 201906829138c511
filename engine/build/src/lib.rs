//! Decides what has to run, and runs it.
//!
//! [`build`] is the one entry point. It checks the saved state of each target, resolves those that
//! are dirty, and looks up or runs each of their actions.

mod action;
pub mod boards;
mod build;
mod cache;
mod checkout;
mod claims;
mod clean;
mod commands;
mod context;
mod dirty;
mod error;
mod event;
mod folders;
mod history;
mod locks;
mod once;
mod outcome;
mod outputs;
mod pass;
mod prefetch;
mod remote;
mod request;
mod schedule;
mod shard;
mod state;
mod status;
mod target;
#[cfg(test)]
mod tests;
mod tools;
mod tracing;
mod withdrawn;

pub use build::build;
pub use checkout::{offer_database, open_database};
pub use clean::clean;
pub use commands::{PlannedCommands, planned_commands};
pub use error::BuildError;
pub use event::{ActionName, Commands, Event, Sink};
pub use graph_exec::{CallReport, Compile, Visit};
pub use graph_process::{Cancel, interrupt};
pub use history::{History, PastAction};
pub use locks::{IN_TASK, InUse};
pub use outcome::{Outcome, Tally, TargetOutcome};
pub use remote::worker_main;
pub use request::{Filter, Force, RemoteRequest, Request};
pub use shard::Shard;
pub use state::Verdict;
pub use status::Status;
