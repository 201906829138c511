//! A system call that waits for the watcher, and the paths in it.

use super::calls::{ARCHITECTURE, Call};
use super::{Observer, Verb, checked};
use libc::{c_int, pid_t};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::{fs, io};

/// No page is smaller, so a read that stays within one of these is never cut short.
const PAGE: usize = 4096;

pub(super) struct Request {
    pub(super) thread: pid_t,
    pub(super) architecture: u32,
    pub(super) number: i64,
    pub(super) arguments: [u64; 6],
}

impl Request {
    pub(super) fn tell(&self, calls: &[Call], observer: &mut impl Observer) -> io::Result<()> {
        let is_it = |call: &&Call| (self.architecture, self.number) == (ARCHITECTURE, call.number);
        let mut made = calls.iter().filter(is_it).peekable();
        made.peek().ok_or(io::ErrorKind::Unsupported)?;
        for call in made {
            let path = self.path(call)?;
            let flags = call.flags.map_or(0, |at| self.arguments[at] as c_int);
            if call.verb == Verb::Read && flags & (libc::O_CREAT | libc::O_ACCMODE) != 0 {
                observer.note(Verb::Write, &path)?;
            }
            observer.note(call.verb, &path)?;
        }
        Ok(())
    }

    /// Always absolute.
    fn path(&self, call: &Call) -> io::Result<PathBuf> {
        let path = self.text(self.arguments[call.path] as usize)?;
        let link = |name: &str| fs::read_link(format!("/proc/{}/{name}", self.thread));
        if let Ok(rest) = path.strip_prefix("/proc/self/cwd") {
            return Ok(link("cwd")?.join(rest));
        }
        let start = match call.folder.map(|at| self.arguments[at] as c_int) {
            _ if path.is_absolute() => return Ok(path),
            None | Some(libc::AT_FDCWD) => link("cwd")?,
            Some(descriptor) => link(&format!("fd/{descriptor}"))?,
        };
        Ok(start.join(path))
    }

    fn text(&self, start: usize) -> io::Result<PathBuf> {
        let (mut text, mut page) = (Vec::new(), [0u8; PAGE]);
        while text.len() < libc::PATH_MAX as usize {
            let address = start.wrapping_add(text.len());
            let piece = &mut page[address % PAGE..];
            let [here, there] = [piece.as_mut_ptr() as usize, address].map(|base| libc::iovec {
                iov_base: base as *mut _,
                iov_len: piece.len(),
            });
            // SAFETY: `here` is `piece`, and the kernel checks `there`.
            checked(unsafe { libc::process_vm_readv(self.thread, &here, 1, &there, 1, 0) } as i64)?;
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                break;
            }
        }
        Ok(OsString::from_vec(text).into())
    }
}
