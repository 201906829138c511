//! Starts a process without copying the caller's memory map.
//!
//! `posix_spawn` cannot apply Landlock, and `pre_exec` costs a whole `fork`. So the child borrows
//! the caller's memory, as after `vfork`, and until it executes it makes only system calls.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{io, ptr, thread};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, chdir, pidfd_send_signal, setsid, umask, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::is_ignored;
use crate::landlock::check;
use crate::mark::Mark;
use crate::{Confinement, Exit, ProcessSpec, Stream};

const STACK_BYTES: usize = 128 << 10;
/// The pauses between tries double from a millisecond, so they add up to about four seconds.
const RETRIES: u32 = 12;

/// A program with its arguments, environment and folder, as the kernel takes them.
pub(crate) struct ExecArguments {
    program: CString,
    args: Vec<CString>,
    env: Vec<CString>,
    cwd: Option<CString>,
    stdin: Option<CString>,
    stdout: Option<CString>,
}

impl ExecArguments {
    /// With `env` as the whole environment.
    pub(crate) fn new(
        command: &ProcessSpec,
        env: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> io::Result<Self> {
        let path =
            |path: &Option<PathBuf>| path.as_ref().map(|it| c_string(&[it.as_ref()])).transpose();
        let args = command.args.iter().map(|arg| c_string(&[arg.as_ref()]));
        let env = (env.into_iter())
            .map(|(name, value)| c_string(&[name.as_ref(), "=".as_ref(), value.as_ref()]));
        Ok(Self {
            program: c_string(&[command.program.as_ref()])?,
            args: args.collect::<Result<_, _>>()?,
            env: env.collect::<Result<_, _>>()?,
            cwd: path(&command.cwd)?,
            stdin: path(&command.stdin)?,
            stdout: path(&command.stdout)?,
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
    let pointers = strings.iter().map(|string| string.as_ptr());
    pointers.chain([ptr::null()]).collect()
}

/// What the child has and is bound by.
pub(crate) struct Setup<'a> {
    pub(crate) stdin: BorrowedFd<'a>,
    pub(crate) stdout: BorrowedFd<'a>,
    pub(crate) stderr: BorrowedFd<'a>,
    /// The other descriptors that it inherits.
    pub(crate) inherit: &'a [OwnedFd],
    pub(crate) mark: Option<Mark>,
    pub(crate) confinement: Option<&'a Confinement>,
    /// It keeps what a shell's command would: the terminal, the ignored signals and the inherited
    /// descriptors. Any other child gets a session of its own, and none of those.
    pub(crate) in_foreground: bool,
}

/// Why nothing was started.
pub(crate) enum SpawnFailure {
    /// The kernel refused this program or these arguments.
    Program(io::Error),
    Redirection(Stream, io::Error),
    /// No process could be made or set up.
    System(io::Error),
}

impl From<io::Error> for SpawnFailure {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

impl SpawnFailure {
    pub(crate) fn into_error(self) -> io::Error {
        let (Self::Program(error) | Self::Redirection(_, error) | Self::System(error)) = self;
        error
    }

    /// An error only where the machine is at fault.
    pub(crate) fn into_exit(self) -> io::Result<Exit> {
        match self {
            Self::Program(error) => Ok(Exit::NotStarted(error)),
            Self::Redirection(stream, error) => Ok(Exit::NotRedirected(stream, error)),
            // Before the program starts, only Landlock gives this error.
            Self::System(error) if error.kind() == io::ErrorKind::ArgumentListTooLong => Err(
                io::Error::other("sandboxes are nested too deeply: Landlock has 16 layers"),
            ),
            Self::System(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(io::Error::other(
                    "the limit on processes is reached: raise `ulimit -u`, or run fewer jobs with `-j`",
                ))
            }
            Self::System(error) => Err(error),
        }
    }
}

/// Tries again after a failure that soon passes. A program that one thread has just written stays
/// busy while another thread's child, not yet executed, holds a copy of the descriptor. At a limit
/// on processes, other jobs end and make room.
pub(crate) fn patiently<T>(
    mut start: impl FnMut() -> Result<T, SpawnFailure>,
) -> Result<T, SpawnFailure> {
    for retry in 0..RETRIES {
        match start() {
            Err(SpawnFailure::Program(error))
                if error.kind() == io::ErrorKind::ExecutableFileBusy => {}
            Err(SpawnFailure::System(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result,
        }
        thread::sleep(Duration::from_millis(1 << retry));
    }
    start()
}

/// A process that has been started. It must be reaped, as by [`Child::wait`].
pub(crate) struct Child {
    pub(crate) pid: Pid,
    /// Readable once the process has exited.
    pub(crate) exited: OwnedFd,
}

impl Child {
    pub(crate) fn signal(&self, signal: Signal) {
        let _ = pidfd_send_signal(&self.exited, signal);
    }

    pub(crate) fn wait(&self) -> io::Result<Exit> {
        let waited = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()))?;
        let (_, status) = waited.ok_or(io::ErrorKind::WouldBlock)?;
        Ok(Exit::of_status(status.as_raw()))
    }
}

/// All that the child reads, and the one field that it writes.
pub(crate) struct Launch<'a> {
    invocation: &'a ExecArguments,
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    setup: &'a Setup<'a>,
    pub(crate) failure: Option<SpawnFailure>,
}

/// Starts a child that nothing traces.
pub(crate) fn spawn(invocation: &ExecArguments, setup: &Setup) -> Result<Child, SpawnFailure> {
    // In units that give the alignment that a stack needs.
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    patiently(|| spawn_on(&mut stack, Launch::new(invocation, setup)))
}

fn spawn_on(stack: &mut [MaybeUninit<u128>], mut launch: Launch) -> Result<Child, SpawnFailure> {
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
    let (stack_top, mut pidfd): (_, c_int) = (stack.as_mut_ptr_range().end.cast(), -1);
    // SAFETY: this thread is suspended until the child executes or exits, so the child alone uses
    // `launch` and the stack. It starts with every signal blocked, so no handler runs in it. On
    // success the kernel has returned a positive id, and has put a new descriptor in `pidfd`.
    let child = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let argument = (&raw mut launch).cast();
        let pid = check(libc::clone(
            child_main,
            stack_top,
            flags,
            argument,
            &raw mut pidfd,
        ));
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
        Child {
            pid: Pid::from_raw_unchecked(pid.map_err(SpawnFailure::System)?),
            exited: OwnedFd::from_raw_fd(pidfd),
        }
    };
    match launch.failure {
        None => Ok(child),
        Some(failure) => Err(child.wait().map_or_else(SpawnFailure::System, |_| failure)),
    }
}

extern "C" fn child_main(launch: *mut c_void) -> c_int {
    // SAFETY: `spawn_on` passes a `Launch`, and does not touch it until this process is done.
    let launch = unsafe { &mut *launch.cast::<Launch>() };
    for signal in 1..=libc::SIGRTMAX() {
        // Rust ignores SIGPIPE for its own sake.
        if !(launch.setup.in_foreground && signal != libc::SIGPIPE && is_ignored(signal)) {
            restore_default(signal);
        }
    }
    // SAFETY: this is the new process, and it has no handlers left.
    unsafe { launch.become_program() };
    127
}

impl<'a> Launch<'a> {
    pub(crate) fn new(invocation: &'a ExecArguments, setup: &'a Setup<'a>) -> Self {
        Self {
            invocation,
            args: pointers(&invocation.args),
            env: pointers(&invocation.env),
            setup,
            failure: None,
        }
    }

    /// Returns only on failure. It does not allocate, lock or panic.
    ///
    /// # Safety
    ///
    /// Only a new process may call it, whose descriptors are its own and whose signals have no
    /// handlers.
    pub(crate) unsafe fn become_program(&mut self) {
        self.failure = Some(match self.prepare() {
            Ok(()) => self.execute(),
            Err(error) => SpawnFailure::System(error),
        });
    }

    fn prepare(&self) -> io::Result<()> {
        let setup = self.setup;
        if let Some(mark) = setup.mark {
            mark.wear();
        }
        dup2_stdin(setup.stdin)?;
        dup2_stdout(setup.stdout)?;
        dup2_stderr(setup.stderr)?;
        if !setup.in_foreground {
            setsid()?;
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
        }
        for fd in setup.inherit {
            fcntl_setfd(fd, FdFlags::empty())?;
        }
        // SAFETY: a set of zeroes is the empty set.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
        setup.confinement.map_or(Ok(()), |confinement| {
            // The caller's are in no key, and would reach results and verdicts.
            umask(Mode::WGRP | Mode::WOTH);
            crate::resource_limits::set_usual()?;
            confinement.enforce()
        })
    }

    /// The child opens its own redirections, so that the sandbox and the tracer see them.
    fn execute(&self) -> SpawnFailure {
        let ExecArguments {
            cwd, stdin, stdout, ..
        } = self.invocation;
        if let Some(Err(errno)) = cwd.as_deref().map(chdir) {
            return SpawnFailure::Program(errno.into());
        }
        let writing = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
        let input = |path| dup2_stdin(open_without_waiting(path, OFlags::RDONLY)?);
        let output = |path| dup2_stdout(open_without_waiting(path, writing)?);
        if let Some(Err(errno)) = stdin.as_deref().map(input) {
            return SpawnFailure::Redirection(Stream::Input, errno.into());
        } else if let Some(Err(errno)) = stdout.as_deref().map(output) {
            return SpawnFailure::Redirection(Stream::Output, errno.into());
        }
        // SAFETY: both lists end in a null pointer, and point into strings that outlive the call.
        unsafe {
            libc::execve(
                self.invocation.program.as_ptr(),
                self.args.as_ptr(),
                self.env.as_ptr(),
            )
        };
        SpawnFailure::Program(io::Error::last_os_error())
    }
}

/// A FIFO must not keep the child, and with it its parent, from going on.
fn open_without_waiting(path: &CStr, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let file = rustix::fs::open(
        path,
        flags | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::from(0o666),
    )?;
    rustix::fs::fcntl_setfl(&file, OFlags::empty()).map(|()| file)
}

/// Whoever started this process may have left SIGCHLD ignored, and then no child can be waited for.
pub(crate) fn keep_children() {
    if is_ignored(libc::SIGCHLD) {
        restore_default(libc::SIGCHLD);
    }
}

fn restore_default(signal: c_int) {
    // SAFETY: the default action runs no code of this program.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
