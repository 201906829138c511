//! The times of replayed files, which a make compares.
//!
//! The kernel dates files by a clock that ticks every few milliseconds. A call that really runs
//! takes longer than that, but a replay may end in the tick in which it began.

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;
use std::{io, thread};

pub(super) fn now() -> Timespec {
    clock_gettime(ClockId::Realtime)
}

/// Waits until a file that is written will be newer than `time`.
pub(super) fn wait_past(time: Timespec) {
    // The second test is for a clock that has been set back.
    while clock_gettime(ClockId::RealtimeCoarse) <= time && time <= now() {
        thread::sleep(Duration::from_micros(250));
    }
}

/// Dates each file `steps` microseconds after `start`, so that they have the order that a real run
/// gave them, and lie between what was written before and what will be written next.
pub(super) fn put_in_order(
    start: Timespec,
    files: impl Iterator<Item = (String, u32)>,
) -> io::Result<()> {
    for (path, steps) in files {
        let later = Timespec::try_from(Duration::from_micros(steps.into()));
        let time = start + later.map_err(io::Error::other)?;
        let times = Timestamps {
            last_access: time,
            last_modification: time,
        };
        utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    }
    wait_past(now());
    Ok(())
}
