//! Carries a foreground command's output to the caller's streams, with its secrets masked.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, OptionalActions, OutputModes};

use crate::{Cancel, Secrets, readable};

const RESIZE_CHECK: Duration = Duration::from_millis(250);
/// More than a pipe holds. A daemon that the command has left may write for ever.
const MOST_AFTER_THE_END: usize = 2 << 20;

/// Dropping it passes on what is left.
pub(crate) struct OutputRelay {
    /// For the command: a terminal if the caller's stream is one, and else a pipe.
    pub(crate) writer: OwnedFd,
    ended: Cancel,
    thread: Option<JoinHandle<()>>,
}

impl OutputRelay {
    pub(crate) fn to(stream: BorrowedFd<'_>, secrets: Secrets) -> io::Result<Self> {
        let (reader, writer) = if termios::isatty(stream) {
            terminal_like(stream)?
        } else {
            io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?
        };
        let (to, ended) = (stream.try_clone_to_owned()?, Cancel::new());
        let end = ended.clone();
        // When nobody reads any more, the command finds its own stream closed.
        let carry = move || _ = carry(reader.into(), to.into(), secrets, &end);
        Ok(Self {
            writer,
            ended,
            thread: Some(thread::Builder::new().spawn(carry)?),
        })
    }
}

impl Drop for OutputRelay {
    fn drop(&mut self) {
        self.ended.cancel();
        self.thread.take().map(JoinHandle::join);
    }
}

fn terminal_like(stream: BorrowedFd<'_>) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = openpt(flags)?;
    unlockpt(&reader)?;
    let (writer, mut settings) = (
        ioctl_tiocgptpeer(&reader, flags)?,
        termios::tcgetattr(stream)?,
    );
    // The caller's terminal converts the ends of lines.
    settings.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &settings)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(stream)?)?;
    Ok((reader, writer))
}

fn carry(mut from: File, mut to: File, mut secrets: Secrets, ended: &Cancel) -> io::Result<()> {
    let (mut buffer, mut after_the_end) = ([0; 16 << 10], 0);
    while after_the_end < MOST_AFTER_THE_END {
        let (has_ended, until) = (ended.is_cancelled(), Instant::now() + RESIZE_CHECK);
        if readable([from.as_fd(), ended.as_fd()], Some(until))?[0] {
            let length = from.read(&mut buffer)?;
            to.write_all(&secrets.mask(&buffer[..length], false))?;
            after_the_end += if has_ended { length.max(1) } else { 0 };
        } else if has_ended {
            break;
        } else if let Ok(size) = termios::tcgetwinsize(&to) {
            _ = termios::tcsetwinsize(&from, size);
        }
    }
    to.write_all(&secrets.mask(&[], true))
}
