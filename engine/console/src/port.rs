//! The two directions of a console: pipes, a pseudo-terminal or a serial device.

use crate::failure::{Context, Result};
use crate::program::{self, Program};
use crate::qemu::Monitor;
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::OpenptFlags;
use rustix::termios::{self, ControlModes, LocalModes, OptionalActions, Winsize};
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, ExitStatus};
use std::time::Duration;

/// The most that one read takes, and the size of a pipe: all that a program can leave behind.
pub(crate) const BURST: usize = 256 << 10;

/// Wide, so that line editors do not wrap or scroll the echo of a long command.
const SCRIPT_WINDOW: Winsize = Winsize {
    ws_row: 50,
    ws_col: 1000,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

pub(crate) struct Port {
    reader: OwnedFd,
    writer: OwnedFd,
    /// The program's side of a pseudo-terminal, held so that it never reads as hung up.
    terminal: Option<OwnedFd>,
    pub(crate) program: Option<Program>,
    /// The emulator's command line, to explain a failure.
    pub(crate) command_line: Option<String>,
    monitor: Option<Monitor>,
    /// Bytes that the other side has yet to take.
    pub(crate) outbox: Vec<u8>,
    /// The longest silence within one burst of output.
    pub(crate) gap: Duration,
    hung_up: bool,
    pub(crate) status: Option<ExitStatus>,
}

impl Port {
    fn new(reader: OwnedFd, writer: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        Ok(Self {
            reader,
            writer,
            terminal: None,
            program: None,
            command_line: None,
            monitor: None,
            outbox: Vec::new(),
            gap: Duration::from_millis(100),
            hung_up: false,
            status: None,
        })
    }

    /// An emulator's standard input and output. What it says on standard error goes to the log.
    pub(crate) fn piped(mut command: Command, monitor: Option<Monitor>) -> Result<Self> {
        let mut connect = || {
            let ((reader, stdout), (stdin, writer)) = (io::pipe()?, io::pipe()?);
            // Only speed depends on it, and a user's allowance of large pipes can run out.
            let _ = rustix::pipe::fcntl_setpipe_size(&reader, BURST);
            command.stdin(stdin).stdout(stdout);
            Self::new(reader.into(), writer.into())
        };
        let port = connect().or_cannot("make a pipe")?;
        Ok(Self {
            program: Some(Program::start(&mut command, false)?),
            command_line: Some(program::command_line(&command)),
            monitor,
            gap: Duration::from_millis(10),
            ..port
        })
    }

    pub(crate) fn pty(mut command: Command, window: Option<Winsize>) -> Result<Self> {
        let mut connect = || -> io::Result<Self> {
            let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
            let master = rustix::pty::openpt(flags)?;
            rustix::pty::unlockpt(&master)?;
            let terminal = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
            termios::tcsetwinsize(&master, window.unwrap_or(SCRIPT_WINDOW))?;
            command.stdin(terminal.try_clone()?);
            command
                .stdout(terminal.try_clone()?)
                .stderr(terminal.try_clone()?);
            Ok(Self {
                terminal: Some(terminal),
                ..Self::new(master.try_clone()?, master)?
            })
        };
        let port = connect().or_cannot("open a pseudo-terminal")?;
        Ok(Self {
            program: Some(Program::start(&mut command, true)?),
            ..port
        })
    }

    /// Eight bits, no parity, one stop bit and no flow control.
    pub(crate) fn serial(path: &str, baud: u32) -> Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let device = rustix::fs::open(path, flags, Mode::empty()).map_err(|error| match error {
            Errno::ACCESS => format!("{error}; the target needs a resource that has it in `paths`"),
            _ => error.to_string(),
        });
        let device = device
            .or_cannot(format_args!("open the serial device {path}"))
            .map_err(crate::Failure::of_the_host)?;
        let set_up = || {
            let mut settings = termios::tcgetattr(&device)?;
            settings.make_raw();
            settings.input_modes -= termios::InputModes::IXOFF;
            settings.control_modes -= ControlModes::CRTSCTS | ControlModes::CSTOPB;
            settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
            settings.set_speed(baud)?;
            termios::tcsetattr(&device, OptionalActions::Now, &settings)?;
            Self::new(device.try_clone()?, device)
        };
        set_up().or_cannot(format_args!("use {path} as a serial line at {baud} baud"))
    }

    /// Whether a program reads whole lines with the echo off, as for a password.
    pub(crate) fn hides_input(&self) -> bool {
        let settings = self
            .terminal
            .as_ref()
            .and_then(|terminal| termios::tcgetattr(terminal).ok());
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

    /// What to wait for.
    pub(crate) fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let output = (!self.hung_up).then(|| PollFd::new(&self.reader, PollFlags::IN));
        let input = (!self.outbox.is_empty()).then(|| PollFd::new(&self.writer, PollFlags::OUT));
        let exit = (self.program.as_ref())
            .map(|program| PollFd::from_borrowed_fd(program.exit_fd(), PollFlags::IN));
        [output, input, exit].into_iter().flatten()
    }

    /// Reads what has arrived, and says how much that is and whether it was the last.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> (usize, bool) {
        // Asked first, so that all it wrote before its exit is read below.
        self.status = self.program.as_mut().and_then(Program::status);
        self.monitor.iter_mut().for_each(Monitor::listen);
        let mut filled = 0;
        while filled < buffer.len() && !self.hung_up {
            match rustix::io::read(&self.reader, &mut buffer[filled..]) {
                Ok(count @ 1..) => filled += count,
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Ok(0) | Err(_) => self.hung_up = true,
            }
        }
        let unplugged = self.hung_up && self.program.is_none();
        (filled, self.status.is_some() || unplugged)
    }

    /// How the program ended, where its exit code would mislead.
    pub(crate) fn mishap(&self) -> Option<&'static str> {
        self.monitor.as_ref()?.mishap()
    }

    pub(crate) fn flush(&mut self) {
        while !self.outbox.is_empty() {
            match rustix::io::write(&self.writer, &self.outbox) {
                Ok(count) => drop(self.outbox.drain(..count)),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                // The other side is gone, which reading will tell.
                Err(_) => self.outbox.clear(),
            }
        }
    }
}
