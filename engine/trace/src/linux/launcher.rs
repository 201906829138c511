//! A process that wears the filter and makes the children, since a filter is slow to install.
//!
//! It shares this process's memory and descriptors. Between children it rests in a ptrace stop, so
//! resuming it is the whole order to make another.

use super::filter;
use super::tracee::{Tracee, checked, wait};
use crate::Tid;
use libc::{c_int, c_void, sock_filter};
use rustix::process::{
    Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal,
};
use rustix::thread::futex;
use std::cell::Cell;
use std::mem::{self, MaybeUninit};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::{fs, io, ptr};

const STACK_BYTES: usize = 128 << 10;
const OPTIONS: c_int = libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_EXITKILL;

pub(super) struct Launcher {
    pub process: Tracee,
    shared: *mut Shared,
}

struct Shared {
    filter: Vec<sock_filter>,
    parent: Pid,
    is_traced: AtomicU32,
    /// Why the filter or the last child failed.
    errno: AtomicI32,
    /// What the next child calls.
    main: Cell<Option<*mut dyn FnMut()>>,
    /// The tops of the launcher's stack and of the child's.
    tops: [*mut c_void; 2],
    /// In units that give the alignment that a stack needs.
    stacks: [Box<[MaybeUninit<u128>]>; 2],
}

impl Launcher {
    pub(super) fn new() -> io::Result<Self> {
        let shared = Box::into_raw(Box::new(Shared {
            filter: filter::for_paths(),
            parent: getpid(),
            is_traced: AtomicU32::new(0),
            errno: AtomicI32::new(0),
            main: Cell::new(None),
            tops: [ptr::null_mut(); 2],
            stacks: [(); 2].map(|()| Box::new_uninit_slice(STACK_BYTES / size_of::<u128>())),
        }));
        let mut launcher = Self {
            process: Tracee(0),
            shared,
        };
        // SAFETY: `shared` outlives the new process, which makes only system calls. It starts with
        // every signal blocked, so that none of this program's handlers runs in it.
        unsafe {
            (*shared).tops = (*shared)
                .stacks
                .each_mut()
                .map(|it| it.as_mut_ptr_range().end.cast());
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&raw mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
            let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::SIGCHLD;
            let made = checked(libc::clone(serve, (*shared).tops[0], flags, shared.cast()).into());
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
            launcher.process = Tracee(made? as Tid);
        }
        launcher.process.request(libc::PTRACE_SEIZE as _, OPTIONS)?;
        let is_traced = &launcher.shared().is_traced;
        is_traced.store(1, SeqCst);
        futex::wake(is_traced, futex::Flags::PRIVATE, 1)?;
        launcher.next_stop()?;
        // Kernels before 5.3 lack this request, and some containers refuse the memory of a tracee.
        launcher.process.syscall()?;
        // /proc may be missing, or be that of another namespace.
        if fs::read_link("/proc/self")? != Path::new(&getpid().to_string()) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        launcher.process.read(shared as u64, &mut [0])?;
        Ok(launcher)
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it lives as long as `self`, and the launcher changes only its atomics.
        unsafe { &*self.shared }
    }

    /// The status of the launcher's next stop, unless it has failed.
    fn next_stop(&self) -> io::Result<c_int> {
        let (_, status) = wait(Some(self.process))?;
        match self.shared().errno.swap(0, SeqCst) {
            0 if libc::WIFSTOPPED(status) => Ok(status),
            0 => Err(io::Error::other(
                "the process that starts commands was killed",
            )),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    /// # Safety
    ///
    /// As for [`Tracer::start`](super::Tracer::start).
    pub(super) unsafe fn start(&mut self, main: &mut dyn FnMut()) -> io::Result<Tid> {
        // SAFETY: only the lifetime changes, and the caller keeps `main` alive.
        let main =
            unsafe { mem::transmute::<&mut dyn FnMut(), *mut (dyn FnMut() + 'static)>(main) };
        self.shared().main.set(Some(main));
        loop {
            self.process.resume(0)?;
            if self.next_stop()? >> 16 == libc::PTRACE_EVENT_FORK {
                return Ok(self.process.related()?.0);
            }
        }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        if self.process.0 > 0 {
            self.process.kill();
            let mut status = 0;
            // SAFETY: `status` is a valid place for the answer.
            while unsafe { libc::waitpid(self.process.0, &mut status, libc::__WALL) } > 0
                && libc::WIFSTOPPED(status)
            {}
        }
        // SAFETY: it came from a box, and the process that used it is gone.
        drop(unsafe { Box::from_raw(self.shared) });
    }
}

/// The launcher's whole life. It runs beside this process's threads, so it must not allocate, lock
/// or panic.
extern "C" fn serve(shared: *mut c_void) -> c_int {
    // SAFETY: `Launcher::new` passes a `Shared`, which outlives this process.
    let shared = unsafe { &*shared.cast::<Shared>() };
    let rest = |failed: bool| {
        let errno = io::Error::last_os_error().raw_os_error();
        shared
            .errno
            .store(errno.filter(|_| failed).unwrap_or(0), SeqCst);
        _ = kill_process(getpid(), Signal::STOP);
    };
    _ = set_parent_process_death_signal(Some(Signal::KILL));
    // If the parent was killed before that, this process would keep its locks for ever.
    if getppid() != Some(shared.parent) {
        return 1;
    }
    _ = rustix::thread::set_name(c"launcher");
    while shared.is_traced.load(SeqCst) == 0 {
        _ = futex::wait(&shared.is_traced, futex::Flags::PRIVATE, 0, None);
    }
    _ = rustix::thread::set_no_new_privs(true);
    let program = libc::sock_fprog {
        len: shared.filter.len() as u16,
        filter: shared.filter.as_ptr().cast_mut(),
    };
    // SAFETY: the default action runs no code of this program. The kernel only copies the filter.
    // Each child has a stack to itself, since the last one has ended or executed by then.
    unsafe {
        (1..=libc::SIGRTMAX()).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        rest(libc::syscall(libc::SYS_seccomp, mode, filter::FLAGS, &raw const program) == -1);
        let flags = libc::CLONE_VM | libc::CLONE_PARENT | libc::SIGCHLD;
        loop {
            if libc::clone(child, shared.tops[1], flags, shared.main.as_ptr().cast()) == -1 {
                rest(true);
            }
        }
    }
}

extern "C" fn child(main: *mut c_void) -> c_int {
    // SAFETY: `Launcher::start` put a pointer there, and its caller keeps what that points to alive.
    unsafe { (*main.cast::<Option<*mut dyn FnMut()>>()).map(|main| (*main)()) };
    127
}
