//! Watching by seccomp's notifications, which cost a fraction of ptrace's stops.
//!
//! A signal can make a watched call fail with `EINTR` before the watcher has taken it up. A
//! compiler and a linker handle none, but a shell does, and expects no such thing of `stat`.

use super::calls::{self, Call};
use super::request::Request;
use super::{Event, cannot_start, checked};
use libc::{SECCOMP_IOCTL_NOTIF_RECV as RECEIVE, SECCOMP_IOCTL_NOTIF_SEND as SEND};
use libc::{c_ulong, seccomp_notif, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, poll};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::process::Command;
use std::sync::mpsc;
use std::{fs, io, mem, thread};

/// The second is from Linux 5.19, and so also turns away the kernels that give a listener but
/// cannot let a call go on, where the program would hang.
const FLAGS: c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the two sides take turns on one core. From Linux 6.6.
const SYNC_WAKE_UP: usize = 1;

/// False, with nothing started, where the kernel gives no listener: a process can have only one.
pub(super) fn follow(
    command: &mut Command,
    calls: &[Call],
    hear: &mut dyn FnMut(Event) -> io::Result<()>,
) -> io::Result<bool> {
    let (give_listener, listener) = mpsc::channel();
    let (give_status, status) = mpsc::channel();
    thread::scope(|scope| {
        // The filter binds this thread alone, and what it starts.
        scope.spawn(move || {
            let Ok(listener) = calls::stop_at(calls, libc::SECCOMP_RET_USER_NOTIF, FLAGS) else {
                return;
            };
            // SAFETY: with those flags, the answer is a new descriptor.
            _ = give_listener.send(unsafe { OwnedFd::from_raw_fd(listener as RawFd) });
            _ = give_status.send(command.status().map_err(|it| cannot_start(it, command)));
            // A watched call wakes the other thread, which spares it a `poll` before each.
            _ = fs::exists("/");
        });
        let Ok(listener) = listener.recv() else {
            return Ok(false);
        };
        _ = control(&listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
        let status = loop {
            match status.try_recv() {
                Ok(status) => break status?,
                Err(_) => answer(&listener, hear)?,
            }
        };
        hear(Event::Ended(status))?;
        while has_callers(&listener)? {
            answer(&listener, hear)?;
        }
        Ok(true)
    })
}

/// Waits for a call, or until no watched process is left.
fn has_callers(listener: &OwnedFd) -> io::Result<bool> {
    let mut source = [PollFd::new(listener, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut source, None))?;
    Ok(!source[0].revents().contains(PollFlags::HUP))
}

/// Waits for a call, tells of it, and lets it go on.
fn answer(listener: &OwnedFd, hear: &mut dyn FnMut(Event) -> io::Result<()>) -> io::Result<()> {
    // SAFETY: it is all integers.
    let mut call: seccomp_notif = unsafe { mem::zeroed() };
    if !control(listener, RECEIVE, &raw mut call as usize)? {
        return Ok(());
    }
    hear(Event::Call(Ok(Request {
        thread: call.pid as libc::pid_t,
        architecture: call.data.arch,
        number: call.data.nr.into(),
        arguments: call.data.args,
    })))?;
    let answer = seccomp_notif_resp {
        id: call.id,
        val: 0,
        error: 0,
        flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
    };
    control(listener, SEND, &raw const answer as usize).map(drop)
}

/// False if the caller was interrupted or killed meanwhile.
fn control(listener: &OwnedFd, request: libc::Ioctl, argument: usize) -> io::Result<bool> {
    // SAFETY: each caller above passes the flags or the address that its request takes.
    match checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, argument) }.into()) {
        Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok(false),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => {
            control(listener, request, argument)
        }
        result => result.map(|_| true),
    }
}
