//! Starts a process without copying the caller's memory map.
//!
//! `posix_spawn` cannot apply Landlock, and `pre_exec` costs a whole `fork`. So the child borrows
//! the caller's memory, as after `vfork`, and until it executes it makes only system calls.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use std::{io, ptr, thread};

use rustix::fs::Mode;
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, chdir, kill_process, setsid, umask, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::landlock::check;
use crate::mark::Mark;
use crate::{Confinement, Exit};

const STACK_BYTES: usize = 128 << 10;
/// The pauses between tries double from a millisecond, so they add up to about four seconds.
const BUSY_RETRIES: u32 = 12;

/// A program with its arguments, environment and folder, as the kernel takes them.
pub(crate) struct Invocation {
    program: CString,
    args: Vec<CString>,
    env: Vec<CString>,
    cwd: Option<CString>,
}

impl Invocation {
    pub(crate) fn new(
        program: &Path,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        env: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
        cwd: Option<&Path>,
    ) -> io::Result<Self> {
        let env = env
            .into_iter()
            .map(|(name, value)| c_string(&[name.as_ref(), "=".as_ref(), value.as_ref()]));
        Ok(Self {
            program: c_string(&[program.as_ref()])?,
            args: args
                .into_iter()
                .map(|arg| c_string(&[arg.as_ref()]))
                .collect::<Result<_, _>>()?,
            env: env.collect::<Result<_, _>>()?,
            cwd: cwd.map(|cwd| c_string(&[cwd.as_ref()])).transpose()?,
        })
    }
}

fn c_string(parts: &[&OsStr]) -> io::Result<CString> {
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    for part in parts {
        bytes.extend_from_slice(part.as_bytes());
    }
    Ok(CString::new(bytes)?)
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings
        .iter()
        .map(|string| string.as_ptr())
        .chain([ptr::null()])
        .collect()
}

/// What the child has and is bound by. It also gets a session of its own.
pub(crate) struct Setup<'a> {
    pub(crate) stdin: BorrowedFd<'a>,
    pub(crate) stdout: BorrowedFd<'a>,
    pub(crate) stderr: BorrowedFd<'a>,
    /// The only other descriptors that it inherits.
    pub(crate) inherit: &'a [OwnedFd],
    pub(crate) mark: Option<Mark>,
    pub(crate) confinement: Option<&'a Confinement>,
}

/// Why nothing was started.
pub(crate) enum Failure {
    /// The kernel refused this program or these arguments.
    Program(io::Error),
    /// No process could be made or set up.
    System(io::Error),
}

/// A process that has been started. It must be reaped with [`Child::wait`].
pub(crate) struct Child {
    pub(crate) pid: Pid,
    /// Readable once the process has exited.
    pub(crate) exited: OwnedFd,
}

impl Child {
    pub(crate) fn kill(&self) {
        let _ = kill_process(self.pid, Signal::KILL);
    }

    pub(crate) fn wait(&self) -> io::Result<Exit> {
        let waited = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()))?;
        let (_, status) = waited.ok_or(io::ErrorKind::WouldBlock)?;
        Ok(match status.exit_status() {
            Some(code) => Exit::Code(code),
            None => Exit::Signal(libc::WTERMSIG(status.as_raw())),
        })
    }
}

/// What can be kept from one start to the next.
pub(crate) struct Spawner {
    /// In units that give the alignment that a stack needs.
    stack: Box<[MaybeUninit<u128>]>,
    /// `execve` resets the signals that have handlers, but not these.
    ignored_signals: Vec<c_int>,
}

/// All that the child reads, and the one field that it writes.
struct Launch<'a> {
    program: &'a CStr,
    cwd: Option<&'a CStr>,
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    setup: &'a Setup<'a>,
    ignored_signals: &'a [c_int],
    failure: Option<Failure>,
}

impl Spawner {
    pub(crate) fn new() -> Self {
        // Whoever started this process may have left it so, and then no child can be waited for.
        if is_ignored(libc::SIGCHLD) {
            restore_default(libc::SIGCHLD);
        }
        Self {
            stack: Box::new_uninit_slice(STACK_BYTES / size_of::<u128>()),
            ignored_signals: (1..=libc::SIGRTMAX())
                .filter(|&signal| is_ignored(signal))
                .collect(),
        }
    }

    pub(crate) fn spawn(
        &mut self,
        invocation: &Invocation,
        setup: &Setup,
    ) -> Result<Child, Failure> {
        // A program that one thread has just written stays busy while another thread's child,
        // not yet executed, holds a copy of the descriptor.
        for retry in 0..BUSY_RETRIES {
            match self.spawn_once(invocation, setup) {
                Err(Failure::Program(error))
                    if error.kind() == io::ErrorKind::ExecutableFileBusy =>
                {
                    thread::sleep(Duration::from_millis(1 << retry));
                }
                result => return result,
            }
        }
        self.spawn_once(invocation, setup)
    }

    fn spawn_once(&mut self, invocation: &Invocation, setup: &Setup) -> Result<Child, Failure> {
        let mut launch = Launch {
            program: &invocation.program,
            cwd: invocation.cwd.as_deref(),
            args: pointers(&invocation.args),
            env: pointers(&invocation.env),
            setup,
            ignored_signals: &self.ignored_signals,
            failure: None,
        };
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
        let stack_top = self.stack.as_mut_ptr_range().end.cast();
        let mut pidfd: c_int = -1;
        // SAFETY: this thread is suspended until the child executes or exits, so the child alone
        // uses `launch` and the stack. On success the kernel has returned a positive id, and
        // has put a new descriptor in `pidfd`.
        let child = unsafe {
            let pid = libc::clone(
                child_main,
                stack_top,
                flags,
                (&raw mut launch).cast(),
                &raw mut pidfd,
            );
            Child {
                pid: Pid::from_raw_unchecked(check(pid).map_err(Failure::System)?),
                exited: OwnedFd::from_raw_fd(pidfd),
            }
        };
        match launch.failure {
            None => Ok(child),
            Some(failure) => Err(child.wait().map_or_else(Failure::System, |_| failure)),
        }
    }
}

/// Runs in the caller's memory, beside its other threads: it must not allocate, lock or panic.
extern "C" fn child_main(launch: *mut c_void) -> c_int {
    // SAFETY: `spawn_once` passes a `Launch`, and does not touch it until this process is done.
    let launch = unsafe { &mut *launch.cast::<Launch>() };
    launch.failure = Some(match launch.prepare() {
        Ok(()) => Failure::Program(launch.execute()),
        Err(error) => Failure::System(error),
    });
    127
}

impl Launch<'_> {
    fn prepare(&self) -> io::Result<()> {
        let setup = self.setup;
        setsid()?;
        if let Some(mark) = setup.mark {
            mark.wear();
        }
        dup2_stdin(setup.stdin)?;
        dup2_stdout(setup.stdout)?;
        dup2_stderr(setup.stderr)?;
        // SAFETY: it only sets flags, in this process's own table. Where it is missing (before
        // Linux 5.11), descriptors that were inherited from above are passed on.
        unsafe {
            libc::syscall(
                libc::SYS_close_range,
                3,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            )
        };
        for fd in setup.inherit {
            fcntl_setfd(fd, FdFlags::empty())?;
        }
        self.ignored_signals
            .iter()
            .copied()
            .for_each(restore_default);
        // SAFETY: a set of zeroes is the empty set.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
        setup.confinement.map_or(Ok(()), |confinement| {
            // The caller's is in no key, and would reach results through the modes in an archive.
            umask(Mode::WGRP | Mode::WOTH);
            confinement.enforce()
        })
    }

    /// Returns only on failure.
    fn execute(&self) -> io::Error {
        if let Some(Err(errno)) = self.cwd.map(chdir) {
            return errno.into();
        }
        // SAFETY: both lists end in a null pointer, and point into strings that outlive the call.
        unsafe { libc::execve(self.program.as_ptr(), self.args.as_ptr(), self.env.as_ptr()) };
        io::Error::last_os_error()
    }
}

/// Whether this process ignores a signal.
pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and the call only writes it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn restore_default(signal: c_int) {
    // SAFETY: the default action runs no code of this program.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
