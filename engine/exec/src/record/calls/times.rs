//! The times of replayed files, which a make compares.
//!
//! A call that really runs takes longer than a tick of the [`clock`], but a replay may end in the
//! tick in which it began.

use super::Call;
use crate::access::FileInfo;
use graph_cache::clock;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Gives a file the present time, as a write would.
pub(super) fn touch(path: &str) -> io::Result<()> {
    let present = Timespec {
        tv_sec: 0,
        tv_nsec: UTIME_NOW,
    };
    set(path, present)
}

fn set(path: &str, time: Timespec) -> io::Result<()> {
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Makes a file newer than all that was written before `time`, as a real run would have.
pub(super) fn put_after(path: &str, time: Timespec) -> io::Result<()> {
    let is_newer = || FileInfo::of(path).identity.modified > (time.tv_sec, time.tv_nsec);
    // Since Linux 6.13, a file whose time has been asked for gets its next from the exact clock.
    if !is_newer() {
        touch(path)?;
    }
    if !is_newer() {
        clock::wait_past(time);
        touch(path)?;
    }
    Ok(())
}

/// For each output, how many different times the older ones have.
pub(super) fn ranks(outputs: &[(String, FileInfo)]) -> Vec<u32> {
    let times = outputs.iter().map(|(_, info)| info.identity.modified);
    let sorted = Vec::from_iter(BTreeSet::from_iter(times.clone()));
    let rank = |time| sorted.partition_point(|it| *it < time) as u32;
    times.map(rank).collect()
}

/// Dates each file `steps` microseconds after `start`, so that they have the order that a real run
/// gave them, and lie between what was written before and what will be written next.
pub(super) fn put_in_order(
    start: Timespec,
    files: impl Iterator<Item = (String, u32)>,
) -> io::Result<()> {
    for (path, steps) in files {
        let later = Timespec::try_from(Duration::from_micros(steps.into()));
        set(&path, start + later.map_err(io::Error::other)?)?;
    }
    clock::wait_past(clock::now());
    Ok(())
}

/// A replay makes each output a new file, which a make would tell from these.
pub(super) fn refuse_given<'o>(
    call: &Call,
    outputs: impl Iterator<Item = &'o (String, FileInfo)>,
) -> io::Result<()> {
    // File systems round times down.
    let seconds = |time: SystemTime| {
        time.duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs() as i64
    };
    let (now, slack) = (SystemTime::now(), Duration::from_secs(2));
    let (began, now) = (seconds(now - call.began.elapsed() - slack), seconds(now));
    // Some programs copy a time only to the microsecond, or to the second.
    let roundings =
        |(seconds, nanos): (i64, i64)| [nanos, nanos / 1000 * 1000, 0].map(|it| (seconds, it));
    let earlier = call.files.values().filter_map(|it| it.before.as_ref());
    let times = BTreeSet::from_iter(
        earlier
            .filter(|it| it.is_file())
            .flat_map(|it| roundings(it.identity.modified)),
    );
    let was_set =
        |modified: (i64, i64)| !(began..=now).contains(&modified.0) || times.contains(&modified);
    let mut files = outputs.filter(|(_, info)| info.is_file());
    match files.find(|(_, info)| was_set(info.identity.modified)) {
        Some((path, _)) => Err(io::Error::other(format!("`{path}` has been given a time"))),
        None => Ok(()),
    }
}
