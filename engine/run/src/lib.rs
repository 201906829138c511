//! The runner: keys, the scheduler and the event stream.
//!
//! [`build`] is the one entry point. It surveys the receipts of earlier builds, opens the targets
//! that they do not vouch for, and looks up or runs each of their actions.

mod action;
mod address;
pub mod boards;
mod build;
mod checkout;
mod error;
mod event;
mod files;
mod fitting;
mod history;
pub mod interrupt;
mod machine;
mod once;
mod outcome;
mod receipt;
mod remote;
mod removal;
mod request;
mod round;
mod schedule;
mod survey;
mod target;
mod toolbox;
mod wants;
mod workers;

pub use action::{Foreseen, foresee};
pub use build::build;
pub use checkout::{clean, offer_ledger, open_ledger};
pub use error::RunError;
pub use event::{ActionName, Commands, Event, Sink};
pub use graph_process::Cancel;
pub use history::{History, PastAction};
pub use outcome::{Outcome, Status, Tally, TargetOutcome};
pub use receipt::Verdict;
pub use remote::{RemoteRequest, worker_main};
pub use request::{Filter, Force, Request};
