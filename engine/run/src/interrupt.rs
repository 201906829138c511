//! Signals, and the tokio runtime that waits for them and for the network.

use graph_process::Cancel;
use parking_lot::Mutex;
use rustix::process::Signal;
use std::sync::LazyLock;
use std::{process, thread};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};

const SIGNALS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

struct State {
    cancel: Option<Cancel>,
    received: Option<Signal>,
    /// A task has the terminal, and decides for itself what Ctrl-C means.
    lent: bool,
}

static STATE: Mutex<State> = Mutex::new(State {
    cancel: None,
    received: None,
    lent: false,
});

/// Started on first use, so a build with nothing to do has none.
pub(crate) static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("the system allows a runtime");
    for number in SIGNALS {
        let _inside = runtime.enter();
        let mut stream =
            signal(SignalKind::from_raw(number.as_raw())).expect("these signals can be caught");
        runtime.spawn(async move {
            while stream.recv().await.is_some() {
                receive(number);
            }
        });
    }
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

fn receive(signal: Signal) {
    let mut state = STATE.lock();
    if state.lent && [Signal::INT, Signal::QUIT].contains(&signal) {
        return;
    }
    state.received.get_or_insert(signal);
    match &state.cancel {
        Some(cancel) => cancel.cancel(),
        // Nothing is running that would have to be stopped.
        None => process::exit(128 + signal.as_raw()),
    }
}

/// The number of the signal that interrupted the build, if one did.
pub fn received() -> Option<i32> {
    STATE.lock().received.map(Signal::as_raw)
}

/// While it lives, a signal cancels the build and does not end the process.
pub(crate) struct Guard(());

impl Guard {
    pub(crate) fn new(cancel: &Cancel) -> Self {
        STATE.lock().cancel = Some(cancel.clone());
        LazyLock::force(&RUNTIME);
        Self(())
    }

    /// Leaves the keyboard's signals to a child that gets them too.
    pub(crate) fn lend_keyboard(&self) {
        STATE.lock().lent = true;
    }

    /// That child died of such a signal.
    pub(crate) fn interrupt(&self, signal: Signal) {
        STATE.lock().lent = false;
        receive(signal);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let mut state = STATE.lock();
        (state.cancel, state.lent) = (None, false);
    }
}
