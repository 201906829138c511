//! `graph`'s side of a guardian.

use super::protocol::{Order, Process, Report};
use crate::error::Error;
use crate::frames::{receive, send};
use crate::history::Verdict;
use crate::request::{Notice, Request};
use graph_kdl::resources::Resource;
use graph_process::{Cancel, Exit, readable};
use rustix::io::{FdFlags, fcntl_setfd};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// Boards, held by a process of their own until all that ran on them is dead.
///
/// Dropping it cancels, and waits until they are free.
pub struct Guardian {
    child: Child,
    stream: UnixStream,
    cancel: Cancel,
    boards: Vec<String>,
    resources: Vec<Resource>,
    temp: PathBuf,
}

impl Guardian {
    /// Waits for the boards and resets them.
    ///
    /// `command` must pass the arguments added here to [`guard_main`](crate::guard_main). The
    /// guardian keeps `also_hold` open, so that a lock on it outlasts what it starts. `give_up`
    /// ends only the wait.
    pub fn acquire(
        mut command: Command,
        request: &Request,
        also_hold: Option<BorrowedFd>,
        cancel: &Cancel,
        give_up: &Cancel,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Self, Error> {
        let (stream, far_end) = UnixStream::pair()?;
        let passed = [Some(far_end.as_fd()), also_hold].into_iter().flatten();
        let passed = passed.map(|fd| fd.try_clone_to_owned());
        let passed = passed.collect::<io::Result<Vec<_>>>()?;
        command.args(passed.iter().map(|fd| fd.as_raw_fd().to_string()));
        let on_terminal = request.on_terminal;
        if !on_terminal {
            command.stdin(Stdio::null());
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        // It must outlive a signal to this process's group. A terminal belongs to one session.
        let detach = move || {
            match on_terminal {
                true => rustix::process::setpgid(None, None)?,
                false => drop(rustix::process::setsid()?),
            }
            Ok((passed.iter()).try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
        };
        // SAFETY: it makes only system calls, and does not allocate.
        let child = unsafe { command.pre_exec(detach) }.spawn();
        drop((command, far_end));
        let mut guardian = Self {
            child: child
                .map_err(|it| io::Error::other(format!("cannot start a guardian: {it}")))?,
            stream,
            cancel: cancel.clone(),
            boards: Vec::new(),
            resources: Vec::new(),
            temp: PathBuf::new(),
        };
        let group = rustix::process::getpgrp().as_raw_pid();
        send(&guardian.stream, &(request, group)).map_err(|_| guardian.lost())?;
        loop {
            match guardian.next(give_up)? {
                Report::Notice(notice) => notify(notice),
                Report::Granted { boards, temp } => {
                    guardian.boards = boards.iter().map(|it| it.name.clone()).collect();
                    (guardian.resources, guardian.temp) = (boards, temp);
                    return Ok(guardian);
                }
                _ => {}
            }
        }
    }

    /// The board that each need got.
    pub fn boards(&self) -> &[String] {
        &self.boards
    }

    /// Those boards as the holder must use them. The `attrs` and `paths` of one on another machine
    /// lead to it from here, so they are not the declared ones.
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// A private folder that every process run here may change.
    pub fn temp_dir(&self) -> &Path {
        &self.temp
    }

    /// Runs a process, and hands `log` its output as it comes.
    pub fn run(&mut self, process: Process, log: &mut dyn FnMut(&[u8])) -> Result<Exit, Error> {
        // If the hold has ended, the reason is there to read.
        let _ = send(&self.stream, &Order::Run(Box::new(process)));
        loop {
            match self.next(&self.cancel)? {
                Report::Output(bytes) => log(&bytes),
                Report::Ended(ending) => return Ok(ending.into()),
                _ => {}
            }
        }
    }

    /// Runs `release`, records the verdict, and waits until the boards are free.
    pub fn finish(self, verdict: Verdict, notify: &mut dyn FnMut(Notice)) {
        let _ = self.try_finish(verdict, notify);
    }

    /// [`Self::finish`], which fails if the hold did not last until now. No result counts then.
    pub fn try_finish(self, verdict: Verdict, notify: &mut dyn FnMut(Notice)) -> Result<(), Error> {
        let _ = send(&self.stream, &Order::Finish(verdict));
        let mut outcome = Ok(());
        while let Some(report) = receive(&self.stream) {
            match report {
                Report::Notice(notice) => notify(notice),
                Report::Failed(error) => outcome = Err(error),
                _ => {}
            }
        }
        outcome
    }

    fn next(&self, give_up: &Cancel) -> Result<Report, Error> {
        let events = [self.stream.as_fd(), self.cancel.as_fd(), give_up.as_fd()];
        while readable(events, None)? == [false; 3] {}
        if self.cancel.is_cancelled() || give_up.is_cancelled() {
            let _ = self.stream.shutdown(Shutdown::Write);
        }
        match receive(&self.stream) {
            Some(Report::Failed(error)) => Err(error),
            Some(report) => Ok(report),
            None => Err(self.lost()),
        }
    }

    fn lost(&self) -> Error {
        match self.cancel.is_cancelled() {
            true => Error::Cancelled,
            false => Error::Surroundings("the guardian of its board was killed".into()),
        }
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
        let _ = io::copy(&mut self.stream, &mut io::sink());
        let _ = self.child.wait();
    }
}
