//! Scripts over QEMU, a PTY or a serial line.

#[expect(dead_code, reason = "the engine reads the other keys")]
mod ostool;
mod qemu_args;

pub use ostool::{ConfigNeeds, config_needs};

use graph_kdl::Hole;
use graph_kdl::console::Session;
use serde::{Deserialize, Serialize};
use std::process::ExitCode;
use std::time::Duration;

/// A session, ready to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub session: Session,
    /// What fills each hole, bar those that the script records.
    pub values: Vec<(Hole, Vec<String>)>,
    /// The folder for `console.log` and `results.json`.
    pub out: String,
    pub timeout: Option<Duration>,
    /// A task: its output is shown as it comes, and with no script the console is the user's.
    pub interactive: bool,
}

/// `graph internal console JSON`, where `JSON` is a [`Job`].
pub fn main(args: &[String]) -> ExitCode {
    eprintln!("error: cannot run the console job {args:?}");
    ExitCode::FAILURE
}
