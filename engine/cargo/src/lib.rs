//! Runs Cargo so that it gives what a clean build would.
//!
//! Cargo goes by modification times, and by what macros and build scripts admit to. So it is never
//! left to judge: each action starts with an empty target folder, and the compilers and build
//! scripts that Cargo then starts are answered from the cache.
//!
//! There are two halves. Before an action, the executor locks a [`Folder`] and prepares it. Inside
//! the sandbox, [`main`] runs one [`Step`] there.

mod artifacts;
mod fetch;
mod folder;
mod layout;
mod step;
mod test_log;

pub use folder::{Folder, PrepareError, Prepared, Usage};
pub use step::Step;
pub use test_log::{TestCase, Verdict, test_cases};

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

/// `graph internal cargo`, with a [`Step`] as JSON in pieces.
pub fn main(args: &[String]) -> ExitCode {
    let step = serde_json::from_str(&args.concat()).map_err(io::Error::from);
    let status = step.and_then(|step| Step::run(&step));
    match status {
        Ok(status) => exit_code(status),
        Err(error) => {
            eprintln!("error: the cargo step failed: {error}");
            ExitCode::FAILURE
        }
    }
}

/// As a shell would give it.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.unwrap_or(1) as u8)
}
