//! `graph`'s side of a supervisor.

use super::protocol::{Finish, Grant, SupervisorMessage};
use crate::error::BoardError;
use crate::frames::{receive, send};
use crate::history::UseOutcome;
use crate::request::{BoardNotice, BoardRequest};
use graph_process::{Cancel, children_of, readable};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;

/// Boards, held by a process of their own until all that ran on them is dead.
///
/// Dropping it cancels, and waits until they are free.
pub struct Supervisor {
    child: Child,
    stream: UnixStream,
    cancel: Cancel,
    grant: Grant,
    on_terminal: bool,
}

impl Supervisor {
    /// Waits for the boards and resets them.
    ///
    /// `command` must pass the arguments added here to [`supervisor_main`](crate::supervisor_main). The
    /// supervisor keeps `also_hold` open, so that a lock on it outlasts what it starts. `give_up`
    /// ends only the wait.
    pub fn acquire(
        mut command: Command,
        request: &BoardRequest,
        also_hold: Option<BorrowedFd>,
        cancel: &Cancel,
        give_up: &Cancel,
        notify: &mut dyn FnMut(BoardNotice),
    ) -> Result<Self, BoardError> {
        let (stream, far_end) = UnixStream::pair()?;
        let passed = [Some(far_end.as_fd()), also_hold].into_iter().flatten();
        let passed = passed.map(|fd| fd.try_clone_to_owned());
        let passed = passed.collect::<io::Result<Vec<_>>>()?;
        command.args(passed.iter().map(|fd| fd.as_raw_fd().to_string()));
        command.stdin(Stdio::null());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        // It must outlive a signal to this process's group.
        let detach = move || {
            rustix::process::setsid()?;
            Ok((passed.iter()).try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
        };
        // SAFETY: it makes only system calls, and does not allocate.
        let child = unsafe { command.pre_exec(detach) }.spawn();
        drop((command, far_end));
        let mut supervisor = Self {
            child: child
                .map_err(|it| io::Error::other(format!("cannot start a supervisor: {it}")))?,
            stream,
            cancel: cancel.clone(),
            grant: Grant::default(),
            on_terminal: request.on_terminal,
        };

        send(&supervisor.stream, request).map_err(|_| supervisor.lost())?;
        loop {
            match supervisor.next(give_up)? {
                SupervisorMessage::Notice(notice) => notify(notice),
                SupervisorMessage::Granted(grant) => {
                    supervisor.grant = grant;
                    return Ok(supervisor);
                }
                _ => {}
            }
        }
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    /// The board that each need got.
    pub fn boards(&self) -> Vec<&str> {
        self.grant.boards.iter().map(|it| &*it.name).collect()
    }

    /// Gives `work` a signal that is raised if the hold is cancelled or lost.
    pub fn watch<T>(&self, work: impl FnOnce(&Cancel) -> T) -> io::Result<T> {
        let exited = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
        let (stop, is_done) = (Cancel::new(), Cancel::new());
        let events = [
            is_done.as_fd(),
            self.stream.as_fd(),
            exited.as_fd(),
            self.cancel.as_fd(),
        ];
        let watch = || loop {
            match readable(events, None) {
                Ok([false, false, false, false]) => {}
                Ok([true, ..]) => return,
                _ => return stop.cancel(),
            }
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, watch)?;
            let result = work(&stop);
            is_done.cancel();
            Ok(result)
        })
    }

    /// Runs `release`, records the verdict, and waits until the boards are free.
    ///
    /// It fails if the hold did not last until now. No result counts then.
    pub fn finish(
        self,
        verdict: UseOutcome,
        notify: &mut dyn FnMut(BoardNotice),
    ) -> Result<(), BoardError> {
        // What a command on the terminal leaves running becomes a child of this subreaper.
        let has_strays = || children_of(getpid()) != [Pid::from_child(&self.child)];
        let needs_sweep = self.on_terminal && has_strays();
        let _ = send(
            &self.stream,
            &Finish {
                verdict,
                needs_sweep,
            },
        );
        let mut outcome = Err(self.lost());
        while let Some(report) = receive(&self.stream) {
            match report {
                SupervisorMessage::Notice(notice) => notify(notice),
                SupervisorMessage::Failed(error) => outcome = Err(error),
                SupervisorMessage::Freed => outcome = Ok(()),
                SupervisorMessage::Granted(_) => {}
            }
        }
        outcome
    }

    fn next(&self, give_up: &Cancel) -> Result<SupervisorMessage, BoardError> {
        let events = [self.stream.as_fd(), self.cancel.as_fd(), give_up.as_fd()];
        while readable(events, None)? == [false; 3] {}
        if self.cancel.is_cancelled() || give_up.is_cancelled() {
            let _ = self.stream.shutdown(Shutdown::Write);
        }
        match receive(&self.stream) {
            Some(SupervisorMessage::Failed(error)) => Err(error),
            Some(report) => Ok(report),
            None => Err(self.lost()),
        }
    }

    fn lost(&self) -> BoardError {
        match self.cancel.is_cancelled() {
            true => BoardError::Cancelled,
            false => BoardError::Infrastructure("the supervisor of its board was killed".into()),
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
        let _ = io::copy(&mut self.stream, &mut io::sink());
        let _ = self.child.wait();
    }
}
