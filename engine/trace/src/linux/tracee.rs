//! The requests that ptrace takes for one stopped thread, and that thread's memory.

use crate::Tid;
use libc::{c_int, c_uint, iovec};
use std::io;

const PTRACE_GET_SYSCALL_INFO: c_uint = 0x420e;
/// No page is smaller, so a read that stays within one of these is never cut short.
const PAGE: u64 = 4096;
/// Nearly all paths are shorter.
const FIRST_READ: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tracee(pub Tid);

/// The kernel's `ptrace_syscall_info`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Syscall {
    stage: u8,
    _padding: [u8; 3],
    pub architecture: u32,
    pub instruction: u64,
    pub stack: u64,
    /// Once the call has been made, its result.
    pub number: i64,
    pub arguments: [u64; 6],
}

impl Syscall {
    /// What the call gave, if the thread is leaving it.
    pub(super) fn result(&self) -> Option<i64> {
        const EXIT: u8 = 2;
        (self.stage == EXIT).then_some(self.number)
    }
}

pub(super) fn checked(result: i64) -> io::Result<i64> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

/// The next tracee of this thread to stop or end, with its wait status. `None` waits for any.
pub(super) fn wait(tracee: Option<Tracee>) -> io::Result<(Tracee, c_int)> {
    wait_with(tracee, 0)
}

/// With `WNOHANG`, the tracee is 0 if there is none yet.
pub(super) fn wait_with(tracee: Option<Tracee>, flags: c_int) -> io::Result<(Tracee, c_int)> {
    // Tracees are always reported. These flags keep out the other children of this process.
    let flags = flags | libc::__WCLONE | libc::__WNOTHREAD;
    let mut status = 0;
    loop {
        // SAFETY: `status` is a valid place for the answer.
        let found = unsafe { libc::waitpid(tracee.map_or(-1, |it| it.0), &mut status, flags) };
        match checked(found.into()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(|_| (Tracee(found), status)),
        }
    }
}

impl Tracee {
    /// For the requests that take a number, and no pointer.
    pub(super) fn request(self, request: c_uint, data: c_int) -> io::Result<()> {
        // SAFETY: the address is null, so a request that took a pointer would only fail.
        checked(unsafe { libc::ptrace(request as _, self.0, 0usize, data as usize) }).map(drop)
    }

    pub(super) fn resume(self, signal: c_int) -> io::Result<()> {
        self.request(libc::PTRACE_CONT as _, signal)
    }

    pub(super) fn kill(self) {
        // SAFETY: it reads no memory.
        unsafe { libc::kill(self.0, libc::SIGKILL) };
    }

    /// Whether it has yet to be reaped.
    pub(super) fn exists(self) -> bool {
        // SAFETY: signal 0 only asks.
        unsafe { libc::syscall(libc::SYS_tkill, self.0, 0) == 0 }
    }

    pub(super) fn syscall(self) -> io::Result<Syscall> {
        let (mut call, size) = (Syscall::default(), size_of::<Syscall>());
        // SAFETY: the kernel writes at most `size` bytes, and any bytes are a `Syscall`.
        checked(unsafe {
            libc::ptrace(PTRACE_GET_SYSCALL_INFO as _, self.0, size, &raw mut call)
        })?;
        Ok(call)
    }

    /// The other thread that the present event is about.
    pub(super) fn related(self) -> io::Result<Self> {
        let mut message: libc::c_ulong = 0;
        // SAFETY: the kernel writes one `c_ulong`.
        checked(unsafe {
            libc::ptrace(libc::PTRACE_GETEVENTMSG, self.0, 0usize, &raw mut message)
        })?;
        Ok(Self(message as Tid))
    }

    /// Reads or writes a set of registers. `T` is all integers.
    pub(super) fn register_set<T>(
        self,
        request: c_uint,
        set: usize,
        value: &mut T,
    ) -> io::Result<()> {
        let mut place = iovec {
            iov_base: (&raw mut *value).cast(),
            iov_len: size_of::<T>(),
        };
        // SAFETY: the kernel stays within `place`.
        checked(unsafe { libc::ptrace(request as _, self.0, set, &raw mut place) }).map(drop)
    }

    pub(super) fn read(self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        let [here, there] = vectors(bytes.as_mut_ptr(), address, bytes.len());
        // SAFETY: `here` is `bytes`, and the kernel checks `there`.
        whole(
            unsafe { libc::process_vm_readv(self.0, &here, 1, &there, 1, 0) },
            bytes.len(),
        )
    }

    pub(super) fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let [here, there] = vectors(bytes.as_ptr().cast_mut(), address, bytes.len());
        // SAFETY: `here` is `bytes`, which are only read, and the kernel checks `there`.
        whole(
            unsafe { libc::process_vm_writev(self.0, &here, 1, &there, 1, 0) },
            bytes.len(),
        )
    }

    pub(super) fn words(self, address: u64, count: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; count * size_of::<u64>()];
        self.read(address, &mut bytes)?;
        Ok(bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_ne_bytes)
            .collect())
    }

    /// The C string at `address`, up to the longest that a path can be.
    pub(super) fn text(self, address: u64) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let (start, next) = (text.len(), address.wrapping_add(text.len() as u64));
            let most = if start == 0 { FIRST_READ } else { PAGE };
            text.resize(start + most.min(PAGE - next % PAGE) as usize, 0);
            self.read(next, &mut text[start..])?;
            if let Some(end) = memchr::memchr(0, &text[start..]) {
                text.truncate(start + end);
                return Ok(text);
            }
        }
        Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG))
    }

    /// Puts bytes on the stack, beneath all that a function may be using, and returns where.
    pub(super) fn push(self, stack: u64, bytes: &[u8]) -> io::Result<u64> {
        const RED_ZONE: u64 = 128;
        let address = stack.saturating_sub(RED_ZONE + bytes.len() as u64) & !15;
        self.write(address, bytes).map(|()| address)
    }
}

pub(super) fn bytes_of(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_ne_bytes).collect()
}

fn vectors(here: *mut u8, there: u64, length: usize) -> [iovec; 2] {
    [here.cast(), there as *mut _].map(|iov_base| iovec {
        iov_base,
        iov_len: length,
    })
}

fn whole(moved: isize, wanted: usize) -> io::Result<()> {
    match checked(moved as i64)? as usize == wanted {
        true => Ok(()),
        false => Err(io::Error::from_raw_os_error(libc::EFAULT)),
    }
}
