//! A console that is a child process: QEMU on pipes, or any program on a pseudo-terminal.

use super::stream::{ByteStream, READ_SIZE};
use crate::failure::{OrCannot, Result};
use crate::program::{self, ConsoleProgram};
use crate::qmp::QemuMonitor;
use rustix::event::{PollFd, PollFlags};
use rustix::pty::OpenptFlags;
use rustix::termios::{self, LocalModes, Winsize};
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, ExitStatus};

/// Wide, so that long lines reach patterns and the log in one piece.
const SCRIPT_WINDOW: Winsize = Winsize {
    ws_row: 50,
    ws_col: 1000,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

pub(crate) struct ProcessPort {
    pub(super) stream: ByteStream,
    /// The program's side of a pseudo-terminal, held so that it never reads as hung up.
    pub(super) terminal: Option<OwnedFd>,
    pub(crate) program: ConsoleProgram,
    /// The emulator's command line, to explain a failure.
    pub(crate) command_line: Option<String>,
    monitor: Option<QemuMonitor>,
    /// As of the last read.
    pub(crate) status: Option<ExitStatus>,
}

impl ProcessPort {
    /// An emulator's standard input and output. What it says on standard error goes to the log.
    pub(crate) fn piped(mut command: Command, monitor: Option<QemuMonitor>) -> Result<Self> {
        let mut connect = || {
            let ((reader, stdout), (stdin, writer)) = (io::pipe()?, io::pipe()?);
            // Only speed depends on it, and a user's allowance of large pipes can run out.
            let _ = rustix::pipe::fcntl_setpipe_size(&reader, READ_SIZE);
            command.stdin(stdin).stdout(stdout);
            ByteStream::new(reader.into(), writer.into())
        };
        Ok(Self {
            stream: connect().or_cannot("make a pipe")?,
            terminal: None,
            program: ConsoleProgram::start(&mut command, false)?,
            command_line: Some(program::command_line(&command)),
            monitor,
            status: None,
        })
    }

    pub(crate) fn pty(mut command: Command, window: Option<Winsize>) -> Result<Self> {
        let mut connect = || -> io::Result<_> {
            let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
            let master = rustix::pty::openpt(flags)?;
            rustix::pty::unlockpt(&master)?;
            let terminal = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
            termios::tcsetwinsize(&master, window.unwrap_or(SCRIPT_WINDOW))?;
            command.stdin(terminal.try_clone()?);
            command.stdout(terminal.try_clone()?);
            command.stderr(terminal.try_clone()?);
            Ok((ByteStream::both_ways(master)?, terminal))
        };
        let (stream, terminal) = connect().or_cannot("open a pseudo-terminal")?;
        Ok(Self {
            stream,
            terminal: Some(terminal),
            program: ConsoleProgram::start(&mut command, true)?,
            command_line: None,
            monitor: None,
            status: None,
        })
    }

    pub(crate) fn is_pty(&self) -> bool {
        self.terminal.is_some()
    }

    /// Whether the program reads whole lines with the echo off, as for a password.
    pub(crate) fn hides_input(&self) -> bool {
        let settings = (self.terminal.as_ref()).and_then(|it| termios::tcgetattr(it).ok());
        settings.is_some_and(|settings| {
            settings.local_modes & (LocalModes::ICANON | LocalModes::ECHO) == LocalModes::ICANON
        })
    }

    pub(crate) fn resize(&self, window: Winsize) {
        if let Some(terminal) = &self.terminal {
            // The size is cosmetic.
            let _ = termios::tcsetwinsize(terminal, window);
        }
    }

    pub(super) fn poll_fds(&self) -> Vec<PollFd<'_>> {
        let events = self.monitor.as_ref().and_then(QemuMonitor::fd);
        let others = events.into_iter().chain([self.program.exit_fd()]);
        let mut fds = self.stream.poll_fds();
        fds.extend(others.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        fds
    }

    pub(super) fn read(&mut self, buffer: &mut [u8]) -> usize {
        // Asked first, so that all it wrote before its exit is read below.
        self.status = self.program.status();
        self.monitor.iter_mut().for_each(QemuMonitor::read_events);
        self.stream.read(buffer)
    }

    /// How the guest ended, where QEMU's exit code would mislead.
    pub(crate) fn abnormal_end(&self) -> Option<&'static str> {
        self.monitor.as_ref()?.abnormal_end
    }

    /// The guest has stopped for good, though its arguments may keep QEMU running.
    pub(crate) fn guest_has_stopped(&self) -> bool {
        self.monitor.as_ref().is_some_and(|it| it.guest_has_stopped)
    }

    /// As in "exited with 0".
    pub(crate) fn ending(&self) -> String {
        match (self.abnormal_end(), self.status) {
            (Some(how), _) => how.to_owned(),
            (None, Some(status)) => program::ending(status),
            (None, None) => "stopped because the guest shut down".to_owned(),
        }
    }
}
