//! Runs a command as a shell would: on the caller's terminal, and with the caller's environment.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{env, io};

use rustix::process::{Signal, getpgrp, getpid, set_child_subreaper};
use rustix::stdio::{stderr, stdin};

use crate::mark::Mark;
use crate::sweeper::kill_all_of;

use crate::spawn::{Child, Failure, Invocation, Setup, keep_children, spawn};
use crate::{Command, Exit, JobSlots, Limits, interrupt, readable};

/// How long the command has to end by itself after a signal.
const GRACE: Duration = Duration::from_secs(2);

/// The command's variables are added to the caller's, and it decides for itself what Ctrl-C means.
/// With a `trail`, a sweep of that finds its processes.
pub fn run_in_foreground(
    command: &Command,
    stdout: BorrowedFd<'_>,
    limits: Limits,
    trail: Option<&str>,
) -> io::Result<Exit> {
    let interrupts = interrupt::Guard::new(limits.cancel);
    if rustix::termios::tcgetpgrp(stdin()).is_ok_and(|foreground| foreground == getpgrp()) {
        interrupts.lend_keyboard();
    }
    set_child_subreaper(Some(getpid()))?;
    keep_children();
    let added = command
        .env
        .iter()
        .map(|(name, value)| (name.into(), value.into()));
    let env = BTreeMap::from_iter(env::vars_os().chain(added));
    let mark = trail.map_or_else(|| Ok(Mark::for_new_slot()), Mark::on_trail)?;
    let setup = Setup {
        stdin: stdin(),
        stdout,
        stderr: stderr(),
        inherit: limits.jobs.map_or(&[], JobSlots::descriptors),
        mark: Some(mark),
        confinement: None,
        in_foreground: true,
    };
    let invocation = Invocation::new(command, env).map_err(Failure::Program);
    let child = match invocation.and_then(|it| spawn(&it, &setup)) {
        Ok(child) => child,
        Err(failure) => return failure.into_exit(),
    };
    while !readable(
        [child.exited.as_fd(), limits.cancel.as_fd()],
        limits.deadline,
    )?[0]
    {
        if let Some(exit) = limits.interruption() {
            return stop(&child, mark).map(|()| exit);
        }
    }
    let exit = child.wait()?;
    if matches!(exit, Exit::Signal(libc::SIGINT)) {
        interrupts.interrupt(Signal::INT);
    }
    if limits.cancel.is_cancelled() {
        kill_all_of(mark.owner());
        return Ok(Exit::Cancelled);
    }
    Ok(exit)
}

fn stop(child: &Child, mark: Mark) -> io::Result<()> {
    let signal = interrupt::received().and_then(Signal::from_named_raw);
    // Alone, a shell would sit out a SIGINT until its own child has ended.
    child.signal(
        signal
            .filter(|&it| it != Signal::INT)
            .unwrap_or(Signal::TERM),
    );
    let until = Instant::now() + GRACE;
    while readable([child.exited.as_fd()], Some(until))? == [false] && Instant::now() < until {}
    child.signal(Signal::KILL);
    kill_all_of(mark.owner());
    child.wait().map(drop)
}
