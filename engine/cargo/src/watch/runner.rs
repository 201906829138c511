//! Runs a program unwatched, on an architecture whose system calls are not known.

use super::Observer;
use std::io;
use std::process::{Command, ExitStatus};

pub(crate) fn run(command: &mut Command, observer: &mut impl Observer) -> io::Result<ExitStatus> {
    let status = command.status()?;
    observer.finish(status, false).map(|()| status)
}
