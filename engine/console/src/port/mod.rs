//! The two directions of a console: a child process, or a serial line.

mod connection;
mod device;
mod device_users;
mod process;
mod serial;
mod stream;
mod telnet;

pub(crate) use device::cannot_open;
pub(crate) use device_users::check_unused;
pub(crate) use process::ProcessPort;
pub(crate) use serial::SerialPort;
pub(crate) use stream::READ_SIZE;

use rustix::event::PollFd;
use std::time::{Duration, Instant};

pub(crate) enum Port {
    Process(ProcessPort),
    Serial(SerialPort),
}

impl Port {
    pub(crate) fn process(&self) -> Option<&ProcessPort> {
        match self {
            Self::Process(port) => Some(port),
            Self::Serial(_) => None,
        }
    }

    pub(crate) fn serial(&self) -> Option<&SerialPort> {
        match self {
            Self::Process(_) => None,
            Self::Serial(port) => Some(port),
        }
    }

    /// The longest silence within one burst of output.
    pub(crate) fn longest_gap(&self) -> Duration {
        match self {
            Self::Process(port) if port.terminal.is_none() => Duration::from_millis(10),
            _ => Duration::from_millis(100),
        }
    }

    pub(crate) fn poll_fds(&self) -> Vec<PollFd<'_>> {
        match self {
            Self::Process(port) => port.poll_fds(),
            Self::Serial(port) => port.poll_fds(),
        }
    }

    /// When it must next be read, even if none of [`Self::poll_fds`] is ready.
    pub(crate) fn next_read(&self) -> Option<Instant> {
        self.serial()?.next_read()
    }

    /// Reads what has arrived, and says how much that is and whether it was the last.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> (usize, bool) {
        match self {
            Self::Process(port) => (port.read(buffer), port.status.is_some()),
            Self::Serial(port) => (port.read(buffer), port.is_closed()),
        }
    }

    pub(crate) fn accepts_input(&self) -> bool {
        self.serial().is_none_or(SerialPort::is_ready)
    }

    /// Sends as much as the other side takes now, and keeps the rest for the next call.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        match self {
            Self::Process(port) => port.stream.write(bytes),
            Self::Serial(port) => port.write(bytes),
        }
    }

    pub(crate) fn has_unsent(&self) -> bool {
        match self {
            Self::Process(port) => !port.stream.unsent.is_empty(),
            Self::Serial(port) => port.has_unsent(),
        }
    }
}
