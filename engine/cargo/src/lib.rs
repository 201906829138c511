//! Runs Cargo so that it stays incremental, and yet gives what a clean build would.
//!
//! There are two halves. Before an action, the runner locks a lasting [`Folder`] and has it
//! forget whatever Cargo would wrongly take for fresh. Inside the sandbox, [`main`] runs one
//! [`Step`] in that folder and copies out what it made.

mod action;
mod artifacts;
mod basis;
mod changes;
mod fetch;
mod folder;
mod record;
mod script;
mod step;
mod test_log;
mod units;

pub use action::{Action, Package};
pub use folder::{Folder, PrepareError, Prepared};
pub use step::{Step, main};
pub use test_log::{TestCase, Verdict, test_cases};
