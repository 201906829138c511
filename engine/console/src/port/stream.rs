//! Reading and writing that never block.

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::OwnedFd;

/// The most that one read takes, and the size of a pipe: all that a program can leave behind.
pub(crate) const READ_SIZE: usize = 256 << 10;

pub(super) struct ByteStream {
    reader: OwnedFd,
    writer: OwnedFd,
    /// Bytes that the other side has yet to take.
    pub(super) unsent: Vec<u8>,
    pub(super) hung_up: bool,
}

impl ByteStream {
    pub(super) fn new(reader: OwnedFd, writer: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        Ok(Self {
            reader,
            writer,
            unsent: Vec::new(),
            hung_up: false,
        })
    }

    pub(super) fn both_ways(fd: OwnedFd) -> io::Result<Self> {
        Self::new(fd.try_clone()?, fd)
    }

    pub(super) fn poll_fds(&self) -> Vec<PollFd<'_>> {
        let output = (!self.hung_up).then(|| PollFd::new(&self.reader, PollFlags::IN));
        let input = (!self.unsent.is_empty()).then(|| PollFd::new(&self.writer, PollFlags::OUT));
        output.into_iter().chain(input).collect()
    }

    /// Reads what has arrived, and says how much that is.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len() && !self.hung_up {
            match rustix::io::read(&self.reader, &mut buffer[filled..]) {
                Ok(count @ 1..) => filled += count,
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Ok(0) | Err(_) => self.hung_up = true,
            }
        }
        filled
    }

    /// Sends as much as the other side takes now, and keeps the rest.
    pub(super) fn write(&mut self, bytes: &[u8]) {
        self.unsent.extend_from_slice(bytes);
        while !self.unsent.is_empty() {
            match rustix::io::write(&self.writer, &self.unsent) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                // The other side is gone, which reading will tell.
                Err(_) => self.unsent.clear(),
            }
        }
    }
}
