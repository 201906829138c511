//! Runs Cargo so that it gives what a clean build would.
//!
//! Cargo goes by modification times, and by what macros and build scripts admit to. So it is never
//! left to judge: each action starts with an empty target folder, and the compilers and build
//! scripts that Cargo then starts are answered from the cache.
//!
//! There are two halves. Before an action, the executor locks a [`Folder`] and prepares it. Inside
//! the sandbox, [`main`] runs one [`CargoStep`] there.

mod artifacts;
mod error;
mod fetch;
mod folder;
mod layout;
mod lock_file;
mod pipe;
mod share;
mod step;
mod test_log;
mod test_program;
mod test_run;

pub use error::PrepareError;
pub use fetch::{Downloads, Progress};
pub use folder::{Folder, Prepared, Usage};
pub use graph_crates::Subcommand;
pub use layout::CHANNEL_VARIABLE;
pub use lock_file::Locked;
pub use share::Share;
pub use step::{CargoStep, ROOT_MARK, TARGET_FOLDER};
pub use test_log::{TestCase, TestVerdict, test_cases};
pub use test_program::TEST_VARIABLE;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

/// `graph internal cargo`, with a [`CargoStep`] as JSON in pieces.
pub fn main(args: &[String]) -> ExitCode {
    let step = serde_json::from_str(&args.concat()).map_err(io::Error::from);
    let status = step.and_then(|step| CargoStep::run(&step));
    match status {
        Ok(status) => exit_code(status),
        Err(error) => {
            eprintln!("error: the cargo step failed: {error}");
            ExitCode::FAILURE
        }
    }
}

/// `graph internal cargo-runner`, with its job in JSON, a program and that program's arguments.
pub fn runner_main(args: &[String]) -> ExitCode {
    let run = || match args {
        [job, program, args @ ..] => {
            serde_json::from_str::<test_program::Runner>(job)?.run(program.as_ref(), args)
        }
        _ => Err(io::ErrorKind::InvalidInput.into()),
    };
    run().map_or_else(
        |error| {
            eprintln!("error: cannot start a test program: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// As a shell would give it.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.unwrap_or(1) as u8)
}
