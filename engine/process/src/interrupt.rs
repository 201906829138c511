//! Signals that end a build. Their handlers touch only atomics and a [`Cancel`].

use crate::Cancel;
use rustix::process::Signal;
use signal_hook::SigId;
use signal_hook::low_level::{exit, register, unregister};
use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::{mem, ptr};

const SIGNALS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static HEARD: AtomicUsize = AtomicUsize::new(0);
static GUARDS: AtomicUsize = AtomicUsize::new(0);
/// A task has the terminal, and decides for itself what Ctrl-C means.
static LENT: AtomicBool = AtomicBool::new(false);

/// The number of the signal that interrupted the build, if one did.
pub fn received() -> Option<i32> {
    Some(RECEIVED.load(SeqCst)).filter(|&signal| signal != 0)
}

/// Grows with each signal, also if it was left to a task.
pub(crate) fn heard() -> usize {
    HEARD.load(SeqCst)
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

fn note(signal: Signal) {
    _ = RECEIVED.compare_exchange(0, signal.as_raw(), SeqCst, SeqCst);
}

/// # Safety
///
/// `react` must be safe in a signal handler.
unsafe fn on_signals(react: impl Fn(Signal) + Clone + Send + Sync + 'static) -> Vec<SigId> {
    let under_nohup = |signal: &Signal| *signal == Signal::HUP && is_ignored(signal.as_raw());
    let handle = |signal: Signal| {
        let (react, is_a_key) = (react.clone(), [Signal::INT, Signal::QUIT].contains(&signal));
        let handler = move || {
            HEARD.fetch_add(1, SeqCst);
            if !(is_a_key && LENT.load(SeqCst)) {
                note(signal);
                react(signal);
            }
        };
        // SAFETY: all else that the handler does is to use atomics.
        unsafe { register(signal.as_raw(), handler) }.expect("these signals can be caught")
    };
    SIGNALS
        .into_iter()
        .filter(|it| !under_nohup(it))
        .map(handle)
        .collect()
}

/// While it lives, a signal cancels the build and does not end the process.
pub struct InterruptGuard {
    cancel: Cancel,
    handlers: Vec<SigId>,
}

impl InterruptGuard {
    pub fn new(cancel: &Cancel) -> Self {
        // A handler that has been installed stays, so it has to do what the default did.
        static DEFAULT: Once = Once::new();
        let end_if_idle = |signal: Signal| {
            if GUARDS.load(SeqCst) == 0 {
                exit(128 + signal.as_raw());
            }
        };
        // SAFETY: this `exit` is the bare system call.
        DEFAULT.call_once(|| drop(unsafe { on_signals(end_if_idle) }));
        let own = cancel.clone();
        // SAFETY: cancelling is safe in a handler.
        let handlers = unsafe { on_signals(move |_| own.cancel()) };
        GUARDS.fetch_add(1, SeqCst);
        Self {
            cancel: cancel.clone(),
            handlers,
        }
    }

    /// Leaves the keyboard's signals to a child that gets them too.
    pub(crate) fn lend_keyboard(&self) {
        LENT.store(true, SeqCst);
    }

    /// Such a signal has ended that child.
    pub(crate) fn interrupt(&self, signal: Signal) {
        LENT.store(false, SeqCst);
        note(signal);
        self.cancel.cancel();
    }
}

impl Drop for InterruptGuard {
    fn drop(&mut self) {
        LENT.store(false, SeqCst);
        GUARDS.fetch_sub(1, SeqCst);
        self.handlers
            .iter()
            .for_each(|&handler| _ = unregister(handler));
    }
}
