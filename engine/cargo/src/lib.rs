//! Runs Cargo so that it stays incremental, and yet gives what a clean build would.
//!
//! Cargo goes by modification times, and by what macros and build scripts admit to. So each
//! compiler and build script is watched, and its unit rests on the files that it really used.
//!
//! There are two halves. Before an action, the runner locks a lasting [`Folder`] and has it
//! forget the units whose files differ. Inside the sandbox, [`main`] runs one [`Step`] in that
//! folder, or one of the programs that Cargo starts.

mod action;
mod artifacts;
mod fetch;
mod folder;
mod gatherer;
mod layout;
mod leavings;
mod record;
mod retention;
mod route;
mod step;
mod test_log;
mod trace;
mod units;
mod view;
mod watch;
mod wrapper;

pub use action::{Action, Package};
pub use folder::{Folder, PrepareError, Prepared};
pub use step::Step;
pub use test_log::{TestCase, Verdict, test_cases};

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

/// `graph internal cargo`, with a [`Step`] as JSON in pieces, or with what a folder's wrappers pass.
pub fn main(args: &[String]) -> ExitCode {
    let status = match args {
        [json, ..] if json.starts_with('{') => serde_json::from_str(&args.concat())
            .map_err(io::Error::from)
            .and_then(|step| Step::run(&step)),
        _ => wrapper::run(args),
    };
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
