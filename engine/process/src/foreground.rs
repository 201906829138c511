//! Runs a command as a shell would: on the caller's terminal.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{env, io};

use rustix::fs::fstat;
use rustix::process::{Signal, getpgrp, getpid, set_child_subreaper};
use rustix::stdio::{stderr, stdin};
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp};

use crate::mark::Mark;
use crate::relay::OutputRelay;
use crate::shutdown::{Shutdown, Signals, TICK, Witness};
use crate::spawn::{Child, ExecArguments, Setup, SpawnFailure, keep_children, spawn};
use crate::{
    Confinement, Exit, JobSlots, Limits, ProcessSpec, Secrets, interrupt, pause, readable,
};

/// How long a command has to end when no second signal can be expected, or others need its board.
const GRACE: Duration = Duration::from_secs(10);
/// And when it is past its deadline, or has lost its board.
const SHORT_GRACE: Duration = Duration::from_secs(2);

/// How a command is joined to its caller.
pub struct Foreground<'a> {
    pub stdout: BorrowedFd<'a>,
    /// A sweep of this finds its processes.
    pub trail: Option<&'a str>,
    /// Masked in what it prints.
    pub secrets: Secrets,
    /// It stands in for an action: it has only its own variables, and leaves no process behind.
    /// Otherwise its variables are added to the caller's.
    pub is_isolated: bool,
    pub confinement: Option<&'a Confinement>,
}

/// [`Foreground::run`] with nothing masked or confined.
pub fn run_in_foreground(
    command: &ProcessSpec,
    stdout: BorrowedFd<'_>,
    limits: Limits,
    trail: Option<&str>,
) -> io::Result<Exit> {
    let foreground = Foreground {
        stdout,
        trail,
        secrets: Secrets::default(),
        is_isolated: false,
        confinement: None,
    };
    foreground.run(command, limits)
}

impl Foreground<'_> {
    /// The command decides for itself what one Ctrl-C means. It gets any other signal once, and a
    /// second kills it.
    pub fn run(&self, command: &ProcessSpec, limits: Limits) -> io::Result<Exit> {
        let (interrupts, mut signals) = (
            interrupt::InterruptGuard::new(limits.cancel),
            Signals::new(),
        );
        if has_keyboard() {
            interrupts.lend_keyboard();
        }
        set_child_subreaper(Some(getpid()))?;
        keep_children();
        let added = (command.env.iter()).map(|(name, value)| (name.into(), value.into()));
        let env = BTreeMap::from_iter(env::vars_os().filter(|_| !self.is_isolated).chain(added));
        let mark = (self.trail).map_or_else(|| Ok(Mark::for_new_slot()), Mark::on_trail)?;
        let relays = self.relays()?;
        let setup = Setup {
            stdin: stdin(),
            stdout: relays.first().map_or(self.stdout, |it| it.writer.as_fd()),
            stderr: relays.last().map_or(stderr(), |it| it.writer.as_fd()),
            inherit: limits.jobs.map_or(&[], JobSlots::descriptors),
            mark: Some(mark),
            confinement: self.confinement,
            in_foreground: true,
        };
        // Once the command runs, keys answer it. The witness must not miss their signals, and one
        // that Ctrl-Z stops before it executes would keep this process from stopping.
        let witness = Witness::start();
        if limits.cancel.is_cancelled() {
            return Ok(Exit::Cancelled);
        }
        let invocation = ExecArguments::new(command, env).map_err(SpawnFailure::Program);
        let child = match invocation.and_then(|it| spawn(&it, &setup)) {
            Ok(child) => child,
            Err(failure) => return failure.into_exit(),
        };
        let shutdown = Shutdown {
            child: &child,
            mark,
        };
        let exit = match follow(&child, limits, &mut signals)? {
            Ending::Exited => match child.wait()? {
                _ if limits.cancel.is_cancelled() => Exit::Cancelled,
                Exit::Signal(libc::SIGINT) => {
                    interrupts.interrupt(Signal::INT);
                    Exit::Cancelled
                }
                exit if self.is_isolated => {
                    shutdown.kill();
                    return Ok(exit);
                }
                exit => return Ok(exit),
            },
            Ending::Insisted => {
                interrupts.interrupt(Signal::INT);
                shutdown.kill();
                return Ok(Exit::Cancelled);
            }
            Ending::Interrupted(exit) => exit,
        };
        let signal = interrupt::received().and_then(Signal::from_named_raw);
        let grace = match signal {
            Some(signal) if signal == Signal::HUP || self.trail.is_some() => Some(GRACE),
            Some(_) => None,
            None if self.trail.is_some() || matches!(exit, Exit::TimedOut) => Some(SHORT_GRACE),
            None => Some(GRACE),
        };
        signals.is_new();
        if !signal.is_some_and(|it| witness.has_had(it)) {
            shutdown.signal(signal.unwrap_or(Signal::TERM));
        }
        shutdown.finish(signal == Some(Signal::INT), grace, &mut signals)?;
        Ok(exit)
    }

    /// One for both streams if they lead to one place, which keeps their order.
    fn relays(&self) -> io::Result<Vec<OutputRelay>> {
        if self.secrets.is_empty() {
            return Ok(Vec::new());
        }
        let mut streams = vec![self.stdout, stderr()];
        streams.dedup_by_key(|stream| fstat(stream).map(|it| (it.st_dev, it.st_ino)));
        let relay = |stream| OutputRelay::to(stream, self.secrets.clone());
        streams.into_iter().map(relay).collect()
    }
}

enum Ending {
    Exited,
    /// The user has pressed Ctrl-C twice.
    Insisted,
    Interrupted(Exit),
}

fn follow(child: &Child, limits: Limits, signals: &mut Signals) -> io::Result<Ending> {
    let mut has_had_key = false;
    loop {
        let tick = has_keyboard().then(|| Instant::now() + TICK);
        let until = tick
            .into_iter()
            .chain(limits.deadline.map(pause::real))
            .min();
        if readable([child.exited.as_fd(), limits.cancel.as_fd()], until)?[0] {
            return Ok(Ending::Exited);
        } else if let Some(exit) = limits.interruption() {
            return Ok(Ending::Interrupted(exit));
        } else if is_at_prompt() {
            // To a debugger or an interpreter, Ctrl-C is a key like any other.
            (_, has_had_key) = (signals.is_new(), false);
        } else if signals.is_new() && std::mem::replace(&mut has_had_key, true) {
            return Ok(Ending::Insisted);
        }
    }
}

fn has_keyboard() -> bool {
    tcgetpgrp(stdin()).is_ok_and(|foreground| foreground == getpgrp())
}

/// A line editor has the terminal, or a shell with job control.
fn is_at_prompt() -> bool {
    let edits = tcgetattr(stdin()).is_ok_and(|it| !it.local_modes.contains(LocalModes::ICANON));
    edits || !has_keyboard()
}
