//! GNU make's jobserver: a pipe that holds a byte for each job that may start, beyond the first.
//!
//! The `jobserver` crate can only wait for a byte without a way to cancel, and passes a FIFO on by
//! its name, which neither make 4.3 nor a confined process can use.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};

use rustix::io::{fcntl_dupfd_cloexec, ioctl_fionread};

use crate::makeflags::jobserver_address;

/// Shell scripts redirect the descriptors below 10, and shells keep their own just above.
const LOWEST_DESCRIPTOR: RawFd = 20;

pub(crate) struct Jobserver {
    /// Opened anew, so that it can be non-blocking without other processes noticing.
    own: File,
    /// The ends to read and to write, for children.
    pub(crate) ends: [OwnedFd; 2],
    /// Landlock lets anyone open a pipe again, but a FIFO is a file like any other.
    is_fifo: bool,
}

impl Jobserver {
    pub(crate) fn serve(tokens: usize) -> io::Result<Self> {
        let (reader, _writer) = io::pipe()?;
        let server = Self::open(&descriptor_path(reader.as_raw_fd()))?;
        server.refill(tokens)?;
        Ok(server)
    }

    /// The jobserver that `flags` names, if it can be reached.
    pub(crate) fn join(flags: &str) -> Option<Self> {
        let address = jobserver_address(flags)?;
        let path = match address.strip_prefix("fifo:") {
            Some(path) => pipe_identity(path).map(|_| path.to_owned())?,
            None => inherited_pipe(&address)?,
        };
        Self::open(&path).ok()
    }

    fn open(path: &str) -> io::Result<Self> {
        let own = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        let reader = fcntl_dupfd_cloexec(File::open(path)?, LOWEST_DESCRIPTOR)?;
        let writer =
            fcntl_dupfd_cloexec(File::options().write(true).open(path)?, LOWEST_DESCRIPTOR)?;
        Ok(Self {
            own,
            ends: [reader, writer],
            is_fifo: fs::canonicalize(path).is_ok(),
        })
    }

    pub(crate) fn try_take(&self) -> Option<u8> {
        let mut token = [0];
        (&self.own).read_exact(&mut token).ok().map(|()| token[0])
    }

    pub(crate) fn give_back(&self, token: u8) {
        // There is room, because the token came out of this pipe.
        let _ = (&self.own).write_all(&[token]);
    }

    /// Adds tokens until the pipe holds this many.
    pub(crate) fn refill(&self, tokens: usize) -> io::Result<()> {
        let missing = tokens.saturating_sub(ioctl_fionread(&self.own)? as usize);
        (&self.own).write_all(&b"+".repeat(missing))
    }

    /// The options that lead make and Cargo here.
    pub(crate) fn flags(&self, jobs: usize) -> String {
        let [reader, writer] = self.ends.each_ref().map(AsRawFd::as_raw_fd);
        format!("-j{jobs} --jobserver-fds={reader},{writer} --jobserver-auth={reader},{writer}")
    }

    /// As [`Self::flags`], for ninja too.
    ///
    /// ninja takes only a path, which stops make 4.3 with an error. Each heeds the last address
    /// that it can read, and only make reads one that follows its option as a separate word.
    pub(crate) fn flags_with_path(&self, jobs: usize) -> String {
        let flags = self.flags(jobs);
        if self.is_fifo {
            return flags;
        }
        let [reader, writer] = self.ends.each_ref().map(AsRawFd::as_raw_fd);
        let path = descriptor_path(reader);
        format!("{flags} --jobserver-auth=fifo:{path} --jobserver-auth {reader},{writer}")
    }
}

impl AsFd for Jobserver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.own.as_fd()
    }
}

/// A path to the pipe that `READ,WRITE` names.
///
/// make closes these for a recipe that it does not think recursive, and leaves `MAKEFLAGS` as it
/// is, so the numbers may since have been given to other files.
fn inherited_pipe(address: &str) -> Option<String> {
    let (reader, writer) = address.split_once(',')?;
    let ends: [RawFd; 2] = [reader.parse().ok()?, writer.parse().ok()?];
    // SAFETY: asking for the flags of any number is harmless. All that this process opens itself
    // is close-on-exec, and nothing that it inherited is.
    let are_inherited = ends
        .iter()
        .all(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0);
    let [reader, writer] = ends.map(descriptor_path);
    (are_inherited && pipe_identity(&reader)? == pipe_identity(&writer)?).then_some(reader)
}

fn pipe_identity(path: &str) -> Option<(u64, u64)> {
    let metadata = fs::metadata(path).ok()?;
    metadata
        .file_type()
        .is_fifo()
        .then(|| (metadata.dev(), metadata.ino()))
}

fn descriptor_path(fd: RawFd) -> String {
    format!("/proc/self/fd/{fd}")
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, Mode, mkfifoat};

    use super::*;

    #[test]
    fn a_fifo_is_joined_and_tokens_go_back_as_they_came() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("the fifo");
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        let mut fifo = File::options().read(true).write(true).open(&path).unwrap();
        fifo.write_all(b"x").unwrap();
        let escaped = path.to_str().unwrap().replace(' ', "\\ ");
        let flags = format!("-j2 --jobserver-auth=fifo:{escaped}");

        let server = Jobserver::join(&flags).unwrap();
        assert!(!server.flags_with_path(2).contains("fifo:"));
        assert_eq!([server.try_take(), server.try_take()], [Some(b'x'), None]);
        server.give_back(b'x');
        assert_eq!(server.try_take(), Some(b'x'));
    }

    #[test]
    fn stale_flags_are_not_followed() {
        let (reader, writer) = io::pipe().unwrap();
        let own_pipe = format!("{},{}", reader.as_raw_fd(), writer.as_raw_fd());
        for address in [
            &own_pipe,
            "900,901",
            "-2,-2",
            "fifo:/dev/null",
            "fifo:/missing",
            "",
        ] {
            assert!(
                Jobserver::join(&format!("--jobserver-auth={address}")).is_none(),
                "{address}"
            );
        }
    }
}
