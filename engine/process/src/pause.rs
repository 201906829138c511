//! Ctrl-Z: stops the commands together with this process, and the clock that times them.
//!
//! Each command has a session of its own, so the terminal's signal does not reach it.

use std::collections::HashSet;
use std::ffi::{c_int, c_void};
use std::io::{self, PipeReader, Read};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use parking_lot::{Mutex, RwLock};
use rustix::process::{Pid, Signal, kill_process};

use crate::family::{ProcessStat, family_of, threads_of};
use crate::is_ignored;
use crate::mark::Mark;

/// How long the commands have to come to rest.
const PATIENCE: Duration = Duration::from_millis(500);
const RECHECK: Duration = Duration::from_millis(2);

/// Held exclusively during a pause, so that no command starts and nobody reads the clock.
static AWAKE: RwLock<()> = RwLock::new(());
static PAUSED_MILLIS: AtomicU64 = AtomicU64::new(0);
static SLOTS: Mutex<Vec<Mark>> = Mutex::new(Vec::new());

/// The time by a clock that stands still during a pause.
pub fn now() -> Instant {
    let _awake = AWAKE.read();
    loop {
        let (before, now) = (paused(), Instant::now());
        if paused() == before {
            return now - before;
        }
    }
}

/// When that clock will show this time, unless there is another pause.
pub fn real(time: Instant) -> Instant {
    time + paused()
}

fn paused() -> Duration {
    Duration::from_millis(PAUSED_MILLIS.load(SeqCst))
}

/// From now on, Ctrl-Z pauses the commands of all slots, and the clock.
pub fn on_ctrl_z() {
    static ONCE: Once = Once::new();
    let listen = || {
        let (requests, wake) = io::pipe()?;
        thread::Builder::new().spawn(move || {
            while (&requests).read(&mut [0; 64]).is_ok_and(|count| count > 0) {
                pause(&requests);
            }
        })?;
        signal_hook::low_level::pipe::register(libc::SIGTSTP, wake)
    };
    // If that fails, Ctrl-Z stops this process alone.
    ONCE.call_once(|| _ = (!is_ignored(libc::SIGTSTP)).then(listen));
}

/// For a helper that runs in a slot: its clock leaves out the pauses that its build makes.
pub fn with_the_build() {
    extern "C" fn note(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the kernel passes a valid `siginfo_t`.
        let millis = unsafe { (*info).si_errno };
        PAUSED_MILLIS.fetch_add(millis.try_into().unwrap_or(0), SeqCst);
    }
    // SAFETY: zeroes are a valid `sigaction`, and the handler only uses an atomic.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = note as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(libc::SIGCONT, &raw const action, ptr::null_mut());
    }
}

/// While it lives, a pause stops the processes that wear its mark.
pub(crate) struct Covered(Mark);

impl Covered {
    pub(crate) fn new(mark: Mark) -> Self {
        SLOTS.lock().push(mark);
        Self(mark)
    }
}

impl Drop for Covered {
    fn drop(&mut self) {
        SLOTS.lock().retain(|&mark| mark != self.0);
    }
}

/// Starts a process, which a pause that begins meanwhile cannot miss.
pub(crate) fn while_awake<T>(start: impl FnOnce() -> T) -> T {
    let _awake = AWAKE.read();
    start()
}

fn pause(mut requests: &PipeReader) {
    let (_asleep, began) = (AWAKE.write(), Instant::now());
    let stopped = stop_commands(began + PATIENCE);
    // This pause also serves a second Ctrl-Z that has come meanwhile.
    if rustix::io::ioctl_fionread(requests).is_ok_and(|count| count > 0) {
        _ = requests.read(&mut [0; 64]);
    }
    stop_this_process();
    let millis = began.elapsed().as_millis();
    PAUSED_MILLIS.fetch_add(millis as u64, SeqCst);
    for pid in stopped {
        resume(pid, millis.try_into().unwrap_or(c_int::MAX));
    }
}

/// A traced process stops only with the help of this one, so this waits until all are at rest.
fn stop_commands(until: Instant) -> HashSet<Pid> {
    let (marks, mut stopped, mut calm_passes) = (SLOTS.lock().clone(), HashSet::new(), 0);
    while calm_passes < 2 && (stopped.is_empty() || Instant::now() < until) {
        calm_passes += 1;
        for process in family_of(&marks) {
            let is_new = stopped.insert(process.pid);
            if is_new {
                _ = kill_process(process.pid, Signal::STOP);
            }
            if is_new || has_busy_thread(process.pid) {
                calm_passes = 0;
            }
        }
        thread::sleep(RECHECK);
    }
    stopped
}

fn has_busy_thread(pid: Pid) -> bool {
    threads_of(pid)
        .filter_map(ProcessStat::read)
        .any(|thread| thread.is_busy)
}

/// By the signal's default action, which does nothing where no shell could continue the process.
fn stop_this_process() {
    // SAFETY: zeroes are a `sigaction` for the default, and the old one is put back unchanged.
    unsafe {
        let (default, mut handler) = (mem::zeroed(), mem::zeroed());
        libc::sigaction(libc::SIGTSTP, &raw const default, &raw mut handler);
        libc::raise(libc::SIGTSTP);
        libc::sigaction(libc::SIGTSTP, &raw const handler, ptr::null_mut());
    }
}

/// The signal tells the length of the pause to the main thread, before that can read its clock.
fn resume(pid: Pid, millis: c_int) {
    let id = pid.as_raw_pid();
    // SAFETY: zeroes are a valid `siginfo_t`, and the call only reads it.
    let result = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        (info.si_signo, info.si_code, info.si_errno) = (libc::SIGCONT, libc::SI_QUEUE, millis);
        libc::syscall(
            libc::SYS_rt_tgsigqueueinfo,
            id,
            id,
            libc::SIGCONT,
            &raw const info,
        )
    };
    if result != 0 {
        _ = kill_process(pid, Signal::CONT);
    }
}
