//! Waits for the next stop.
//!
//! Waking a core that has gone idle takes longer than all the rest of a stop, most of all in a
//! virtual machine. So while stops come quickly and a core is free, the tracer stays awake on it.

use super::tracee::{Tracee, wait, wait_with};
use libc::c_int;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

/// About what it costs to sleep and be woken, a few times over.
const LONGEST_SPIN: Duration = Duration::from_micros(150);
/// How long a reading of the machine's load is used.
const RECHECK: Duration = Duration::from_millis(3);

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

pub(super) struct Waiter {
    has_free_core: bool,
    /// The first one is put off, which spares the shortest commands.
    next_check: Instant,
}

impl Default for Waiter {
    fn default() -> Self {
        Self {
            has_free_core: false,
            next_check: Instant::now() + RECHECK,
        }
    }
}

/// How many threads the whole machine has that could run now.
fn runnable() -> Option<usize> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split(' ').nth(3)?.split('/').next()?.parse().ok()
}

impl Waiter {
    pub(super) fn next(&mut self) -> io::Result<(Tracee, c_int)> {
        let began = Instant::now();
        if began > self.next_check {
            // This thread is one of them, and the one that it has just resumed another.
            self.has_free_core = *CORES > 1 && runnable().is_some_and(|it| it <= *CORES);
            self.next_check = began + RECHECK;
        }
        while self.has_free_core && began.elapsed() < LONGEST_SPIN {
            match wait_with(None, libc::WNOHANG)? {
                (Tracee(0), _) => thread::yield_now(),
                stop => return Ok(stop),
            }
        }
        wait(None)
    }
}
