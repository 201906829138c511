//! A child process whose two output streams are read as one.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, ErrorKind, Read};
use std::process::{Command, ExitStatus};

/// How soon the child's end is noticed, if a process that it left behind keeps the pipe open.
const PATIENCE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// Runs `command`, and passes on what it prints as that arrives. Kills it once `is_cancelled`.
pub(crate) fn run(
    mut command: Command,
    printed: &mut dyn FnMut(&[u8]),
    is_cancelled: &dyn Fn() -> bool,
) -> io::Result<ExitStatus> {
    let (mut reader, writer) = io::pipe()?;
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // It holds the pipe's other end.
    drop(command);
    // As large as a pipe, so that one read after the child's end takes all that it printed.
    let mut buffer = vec![0; 1 << 20];
    loop {
        if is_cancelled() {
            child.kill()?;
        }
        let ended = child.try_wait()?;
        let is_ready = match poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&PATIENCE)) {
            Err(rustix::io::Errno::INTR) => continue,
            ready => ready? > 0,
        };
        match is_ready.then(|| reader.read(&mut buffer)) {
            Some(Ok(0)) => return child.wait(),
            Some(Ok(count)) => printed(&buffer[..count]),
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted => continue,
            Some(Err(error)) => return Err(error),
            None => {}
        }
        if let Some(status) = ended {
            return Ok(status);
        }
    }
}
