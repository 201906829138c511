//! The clock by which the kernel dates files.
//!
//! It ticks every few milliseconds, so a file may be dated before the moment at which it was written.

use rustix::time::{ClockId, Timespec, clock_gettime};
use std::thread;
use std::time::Duration;

/// No file that has been written has a later time.
pub fn now() -> Timespec {
    clock_gettime(ClockId::Realtime)
}

/// No file that is written from now on gets an earlier time.
pub fn last_tick() -> Timespec {
    clock_gettime(ClockId::RealtimeCoarse)
}

/// Waits until a file that is written will be newer than `time`.
pub fn wait_past(time: Timespec) {
    // The second test is for a time in the future, or a clock that has been set back.
    while last_tick() <= time && time <= now() {
        thread::sleep(Duration::from_micros(250));
    }
}
