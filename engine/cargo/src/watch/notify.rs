//! Watching by seccomp's notifications, which cost a fraction of ptrace's stops.
//!
//! A signal can make a watched call fail with `EINTR`. A compiler and a linker handle none, but a
//! shell does, and expects no such thing of `stat`.

use super::calls::{self, Call};
use super::request::{Request, checked};
use super::{Event, cannot_start};
use libc::{seccomp_notif, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, poll};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::process::Command;
use std::sync::mpsc;
use std::{io, mem, thread};

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the two sides take turns on one core. From Linux 6.6.
const SYNC_WAKE_UP: usize = 1;

/// False, with nothing started, where the kernel gives no listener: a process can have only one.
pub(super) fn follow(
    command: &mut Command,
    calls: &[Call],
    hear: &mut dyn FnMut(Event) -> io::Result<()>,
) -> io::Result<bool> {
    let (sender, receiver) = mpsc::channel();
    let (ended, running) = io::pipe()?;
    thread::scope(|scope| {
        // The filter binds this thread alone, and what it starts.
        let starter = scope.spawn(move || {
            let _running = running;
            let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            let listener = calls::stop_at(calls, libc::SECCOMP_RET_USER_NOTIF, flags)?;
            // SAFETY: with that flag, the answer is a new descriptor.
            _ = sender.send(unsafe { OwnedFd::from_raw_fd(listener as RawFd) });
            command.status().map_err(|it| cannot_start(it, command))
        });
        let Ok(listener) = receiver.recv() else {
            return Ok(false);
        };
        _ = control(&listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
        serve(&listener, Some(&ended), hear)?;
        hear(Event::Ended(starter.join().expect("it does not panic")?))?;
        serve(&listener, None, hear).map(|()| true)
    })
}

/// Until the pipe closes, or no watched process is left.
fn serve(
    listener: &OwnedFd,
    pipe: Option<&io::PipeReader>,
    hear: &mut dyn FnMut(Event) -> io::Result<()>,
) -> io::Result<()> {
    let mut sources = vec![PollFd::new(listener, PollFlags::IN)];
    sources.extend(pipe.map(|pipe| PollFd::new(pipe, PollFlags::IN)));
    loop {
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        if sources
            .iter()
            .any(|it| it.revents().contains(PollFlags::HUP))
        {
            return Ok(());
        }
        // SAFETY: it is all integers.
        let mut call: seccomp_notif = unsafe { mem::zeroed() };
        // Either of these fails if the thread was interrupted meanwhile.
        if control(
            listener,
            libc::SECCOMP_IOCTL_NOTIF_RECV,
            &raw mut call as usize,
        )
        .is_ok()
        {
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
            _ = control(
                listener,
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw const answer as usize,
            );
        }
    }
}

fn control(listener: &OwnedFd, request: libc::Ioctl, argument: usize) -> io::Result<i64> {
    // SAFETY: each caller above passes the flags or the address that its request takes.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, argument) }.into())
}
