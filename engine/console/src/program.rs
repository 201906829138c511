//! A child process that ends with the session.

use crate::failure::{Failure, Result};
use rustix::process::{Pid, PidfdFlags, Signal};
use std::fs;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

pub(crate) struct Program {
    child: Child,
    pidfd: OwnedFd,
    /// It leads a terminal session, whose other members count as part of it.
    leads_session: bool,
}

impl Program {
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
            ErrorKind::NotFound => Failure::new(format!(
                "cannot start {name}: it is not installed, or not among the target's `tools`"
            )),
            _ => Failure::new(format!("cannot start {name}: {error}")),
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
                Err(Failure::new(format!("{name} {}", ending(status))))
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
        for pid in self.members() {
            for thread in fs::read_dir(format!("/proc/{pid}/task"))
                .into_iter()
                .flatten()
                .flatten()
            {
                busy |= matches!(stat_field(&thread.path(), 0).as_deref(), Some("R" | "D"));
                let times = fs::read_to_string(thread.path().join("schedstat")).unwrap_or_default();
                nanoseconds += times
                    .split(' ')
                    .next()
                    .and_then(|n| n.parse().ok())
                    .unwrap_or(0);
            }
        }
        (busy, Duration::from_nanos(nanoseconds))
    }

    fn members(&self) -> Vec<i32> {
        let leader = Pid::from_child(&self.child).as_raw_pid();
        if !self.leads_session {
            return vec![leader];
        }
        let session = leader.to_string();
        (fs::read_dir("/proc").into_iter().flatten().flatten())
            .filter_map(|entry| {
                let pid = entry.file_name().to_str()?.parse().ok()?;
                (stat_field(&entry.path(), 3)? == session).then_some(pid)
            })
            .collect()
    }

    pub(crate) fn kill(&mut self) {
        // An error here means that the process is gone already.
        let _ = self.child.kill();
        if self.leads_session {
            for member in self.members().into_iter().filter_map(Pid::from_raw) {
                let _ = rustix::process::kill_process(member, Signal::KILL);
            }
            self.leads_session = false;
        }
        self.wait();
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn command(argv: &[String]) -> Result<Command> {
    let (program, args) = argv
        .split_first()
        .ok_or_else(|| Failure::new("the command is empty"))?;
    let mut command = Command::new(program);
    command.args(args);
    Ok(command)
}

/// A field of a process's `stat`, counted from the one after its name.
fn stat_field(process: &Path, index: usize) -> Option<String> {
    let stat = fs::read(process.join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    Some(stat.rsplit_once(") ")?.1.split(' ').nth(index)?.to_owned())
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
