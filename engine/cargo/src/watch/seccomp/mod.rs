//! Runs a program under a seccomp filter that stops it at each call that names a file.

mod calls;
mod notify;
mod ptrace;
mod request;

use super::{Observer, Verb};
use calls::{HOUSEKEEPING, USUAL};
use request::Request;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, ExitStatus};

enum Event {
    Call(io::Result<Request>),
    Ended(ExitStatus),
}

/// The observer works in a process of its own, which lasts as long as anything that the program
/// leaves running: with no watcher, their calls would fail. The caller must have a single thread.
pub(crate) fn run(command: &mut Command, observer: &mut impl Observer) -> io::Result<ExitStatus> {
    let (mut report, reporter) = io::pipe()?;
    fork(move || watch(command, observer, reporter))?;
    let mut status = [0; 4];
    (report.read_exact(&mut status)).map_err(|_| io::Error::other("a program's watcher ended"))?;
    Ok(ExitStatus::from_raw(i32::from_ne_bytes(status)))
}

fn watch(
    command: &mut Command,
    observer: &mut impl Observer,
    mut reporter: PipeWriter,
) -> io::Result<()> {
    let is_compiler = observer.is_compiler();
    let calls = [USUAL, if is_compiler { &[] } else { HOUSEKEEPING }].concat();
    let (mut saw_any, mut missed_any, mut has_ended) = (false, false, false);
    let mut hear = |event| match event {
        _ if has_ended => Ok(()),
        Event::Call(request) => {
            saw_any = true;
            if let Err(error) = request.and_then(|it| it.tell(&calls, observer)) {
                // With a bad address or descriptor, or once killed, it gets nothing from the call.
                let code = error.raw_os_error();
                missed_any |= !matches!(code, Some(libc::EFAULT | libc::ENOENT | libc::ESRCH));
            }
            Ok(())
        }
        Event::Ended(status) => {
            has_ended = true;
            observer.finish(status, saw_any && !missed_any)?;
            // Cargo reads these to their end.
            let null = File::create("/dev/null")?;
            rustix::stdio::dup2_stdout(&null)?;
            rustix::stdio::dup2_stderr(&null)?;
            reporter.write_all(&status.into_raw().to_ne_bytes())
        }
    };
    if is_compiler && notify::follow(command, &calls, &mut hear)? {
        return Ok(());
    }
    ptrace::follow(command, &calls, &mut hear)
}

fn fork(work: impl FnOnce() -> io::Result<()>) -> io::Result<libc::pid_t> {
    // SAFETY: with no other thread, the child may do whatever its parent could.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            let result = work().inspect_err(|error| eprintln!("error: {error}"));
            process::exit(result.is_err().into())
        }
        child => Ok(child),
    }
}

fn checked(result: i64) -> io::Result<i64> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

fn cannot_start(error: io::Error, command: &Command) -> io::Error {
    let program = command.get_program().display();
    io::Error::other(format!("cannot start {program}: {error}"))
}
