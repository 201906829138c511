//! A child process that ends with the session.

use crate::failure::{ConsoleFailure, Result};
use graph_process::{ProcessStat, processes};
use rustix::io::FdFlags;
use rustix::process::{Pid, PidfdFlags, Signal};
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

pub(crate) struct ConsoleProgram {
    child: Child,
    pidfd: OwnedFd,
    /// It leads a terminal session, whose other members count as part of it.
    leads_session: bool,
}

impl ConsoleProgram {
    pub(crate) fn start(command: &mut Command, leads_session: bool) -> Result<Self> {
        let prepare = move || {
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if leads_session {
                rustix::process::setsid()?;
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            Ok(())
        };
        // SAFETY: between fork and exec, `prepare` makes only system calls.
        let started = unsafe { command.pre_exec(prepare) }
            .spawn()
            .and_then(|child| {
                Ok(Self {
                    pidfd: rustix::process::pidfd_open(
                        Pid::from_child(&child),
                        PidfdFlags::empty(),
                    )?,
                    child,
                    leads_session,
                })
            });
        let name = command.get_program().display();
        started.map_err(|error| match error.kind() {
            ErrorKind::NotFound if name.to_string().contains('/') && std::path::Path::new(command.get_program()).is_file() => {
                ConsoleFailure::new(format!(
                    "cannot start {name}: the interpreter that it names is missing; if it is a script with CRLF line ends, save it with LF"
                ))
            }
            ErrorKind::NotFound => ConsoleFailure::new(format!(
                "cannot start {name}: it is not installed, or not among the target's `tools`"
            )),
            _ => ConsoleFailure::new(format!("cannot start {name}: {error}")),
        })
    }

    /// Readable once the program has exited.
    pub(crate) fn exit_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    pub(crate) fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// False while it runs, and a failure of `name` if it has ended badly.
    pub(crate) fn has_succeeded(&mut self, name: &str) -> Result<bool> {
        match self.status() {
            Some(status) if !status.success() => {
                Err(ConsoleFailure::new(format!("{name} {}", ending(status))))
            }
            status => Ok(status.is_some()),
        }
    }

    pub(crate) fn wait(&mut self) {
        // `status` tells how it went.
        let _ = self.child.wait();
    }

    /// Whether a thread of it wants a processor, and the processor time that all have had.
    pub(crate) fn activity(&self) -> (bool, Duration) {
        let (mut busy, mut nanoseconds) = (false, 0);
        for thread in self
            .members()
            .into_iter()
            .flat_map(graph_process::threads_of)
        {
            busy |= ProcessStat::read(thread).is_some_and(|stat| stat.is_busy);
            let times = fs::read_to_string(format!("/proc/{thread}/schedstat")).unwrap_or_default();
            let on_processor = times.split(' ').next().and_then(|time| time.parse().ok());
            nanoseconds += on_processor.unwrap_or(0);
        }
        (busy, Duration::from_nanos(nanoseconds))
    }

    fn members(&self) -> Vec<Pid> {
        let leader = Pid::from_child(&self.child);
        if !self.leads_session {
            return vec![leader];
        }
        let members = processes()
            .into_iter()
            .filter(|it| it.session == Some(leader));
        members.map(|process| process.pid).collect()
    }

    pub(crate) fn kill(&mut self) {
        // An error here means that the process is gone already.
        let _ = self.child.kill();
        if self.leads_session {
            for member in self.members() {
                let _ = rustix::process::kill_process(member, Signal::KILL);
            }
            self.leads_session = false;
        }
        self.wait();
    }
}

impl Drop for ConsoleProgram {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn command(argv: &[String]) -> Result<Command> {
    let (program, args) = argv
        .split_first()
        .ok_or_else(|| ConsoleFailure::new("the command is empty"))?;
    let mut command = Command::new(program);
    command.args(args);
    Ok(command)
}

/// Leaves a descriptor open in the program, under the number that this returns.
pub(crate) fn pass_fd(command: &mut Command, fd: OwnedFd) -> RawFd {
    let number = fd.as_raw_fd();
    // SAFETY: between fork and exec, this makes one system call.
    unsafe { command.pre_exec(move || Ok(rustix::io::fcntl_setfd(&fd, FdFlags::empty())?)) };
    number
}

/// As it could be pasted into a shell.
pub(crate) fn command_line(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}

/// "exited with 3", or "was killed by signal 11".
pub(crate) fn ending(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with {code}"),
        None => format!(
            "was killed by signal {}",
            status.signal().unwrap_or_default()
        ),
    }
}

/// As a shell reports it.
pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status
        .code()
        .unwrap_or(128 + status.signal().unwrap_or_default())
}
