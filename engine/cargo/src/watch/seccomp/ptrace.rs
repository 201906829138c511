//! Watching by ptrace, which a program cannot tell from running alone.

use super::calls::{self, Call};
use super::request::Request;
use super::{Event, cannot_start, checked, fork};
use libc::{c_int, c_uint, pid_t};
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

const PTRACE_GET_SYSCALL_INFO: c_uint = 0x420e;

/// The kernel's `ptrace_syscall_info`, at a seccomp stop.
#[derive(Default)]
#[repr(C)]
struct Stop {
    _kind: u32,
    architecture: u32,
    _pointers: [u64; 2],
    number: i64,
    arguments: [u64; 6],
}

/// Where tracing is refused, as under a debugger, the program runs all the same.
pub(super) fn follow(
    command: &mut Command,
    calls: &[Call],
    hear: &mut dyn FnMut(Event) -> io::Result<()>,
) -> io::Result<()> {
    let (mut gate, mut opener) = io::pipe()?;
    let child = fork(|| {
        let mut is_traced = [0];
        gate.read_exact(&mut is_traced)?;
        if is_traced == [1] {
            _ = calls::stop_at(calls, libc::SECCOMP_RET_TRACE, 0);
        }
        Err(cannot_start(command.exec(), command))
    })?;
    opener.write_all(&[seize(child).is_ok().into()])?;
    while let Some((thread, status)) = wait() {
        if status >> 16 == libc::PTRACE_EVENT_SECCOMP {
            hear(Event::Call(request(thread)))?;
        }
        if libc::WIFSTOPPED(status) {
            // It may have been killed meanwhile.
            _ = resume(thread, status);
        } else if thread == child {
            hear(Event::Ended(ExitStatus::from_raw(status)))?;
        }
    }
    Ok(())
}

/// Traces it and all that it starts. They die with the tracer.
fn seize(child: pid_t) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_EXITKILL;
    order(libc::PTRACE_SEIZE as c_uint, child, options)
}

/// The next thread to stop or end, with its wait status. Nothing once all are gone.
fn wait() -> Option<(pid_t, c_int)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the answer.
    let thread = unsafe { libc::waitpid(-1, &mut status, libc::__WALL) };
    (thread > 0).then_some((thread, status))
}

/// Lets it do what it would have done untraced.
fn resume(thread: pid_t, status: c_int) -> io::Result<()> {
    let (how, signal) = match (status >> 16, libc::WSTOPSIG(status)) {
        (0, signal) => (libc::PTRACE_CONT, signal),
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => (libc::PTRACE_LISTEN, 0),
        _ => (libc::PTRACE_CONT, 0),
    };
    order(how as c_uint, thread, signal)
}

fn order(request: c_uint, thread: pid_t, data: c_int) -> io::Result<()> {
    // SAFETY: none of the requests above takes a pointer.
    checked(unsafe { libc::ptrace(request as _, thread, 0usize, data as usize) }).map(drop)
}

fn request(thread: pid_t) -> io::Result<Request> {
    let (mut stop, size) = (Stop::default(), size_of::<Stop>());
    // SAFETY: the kernel writes at most `size` bytes, and any bytes are a `Stop`.
    checked(unsafe { libc::ptrace(PTRACE_GET_SYSCALL_INFO as _, thread, size, &raw mut stop) })?;
    Ok(Request {
        thread,
        architecture: stop.architecture,
        number: stop.number,
        arguments: stop.arguments,
    })
}
