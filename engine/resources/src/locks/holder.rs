//! Who holds a resource. Only the lock is the truth: all else here is read while it is taken.

use super::folder::{FileLock, LockFolder};
use super::shared_dir;
use super::slot::{LockName, key_of, resource_of};
use crate::history::now;
use crate::user::{Requester, printable};
use graph_process::{Sweeper, flock_holder};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::Duration;

/// The pauses grow by a millisecond, so they add up to about two seconds.
const DYING_TRIES: u64 = 64;
/// The runner's name in the lines that `graph` writes. No job takes them for its hook's.
const NOT_A_RUNNER: &str = "graph:";

/// A resource that is taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub resource: String,
    /// Safe to print.
    pub who: String,
    /// In Unix seconds, where it is known.
    pub since: Option<f64>,
}

/// `SLOT.held`. Its supervisor keeps it locked, so one that is not locked was left by a crash.
#[derive(Serialize, Deserialize)]
pub(crate) struct HolderRecord {
    asker: Requester,
    since: f64,
    /// Finds the supervisor's processes, and tells this hold from any other.
    #[serde(rename = "trail")]
    pub(crate) owner: String,
}

impl HolderRecord {
    /// For a hold that this process begins now.
    pub(crate) fn new(asker: &Requester) -> Self {
        Self {
            asker: asker.clone(),
            since: now(),
            owner: Sweeper::trail(),
        }
    }
}

impl LockFolder {
    /// Makes it known who has the slot. Needs the state lock.
    pub(crate) fn record_holder(&self, slot: &str, record: &HolderRecord) -> io::Result<FileLock> {
        let file = self.state.write(&record_file(slot), record)?;
        file.lock()?;
        if resource_of(slot) == slot
            && let Ok(mut file) = (self.shared).open_or_create(&line_file(slot), OFlags::WRONLY)
        {
            // The hooks show this line. Another user's file may refuse it, which does no harm.
            let Requester { pid, user, .. } = &record.asker;
            let text = format!("{pid} {NOT_A_RUNNER}{user} - -\n");
            let _ = (file.set_len(0)).and_then(|()| file.write_all(text.as_bytes()));
        }
        Ok(FileLock(file))
    }

    /// Undoes [`Self::record_holder`]. The slot must still be locked.
    pub(crate) fn erase_holder(&self, slot: &str) {
        self.state.remove(&record_file(slot));
        if resource_of(slot) == slot && !self.shared.remove(&line_file(slot)) {
            let file = self.shared.open_file(&line_file(slot), OFlags::WRONLY);
            let _ = file.and_then(|file| file.set_len(0));
        }
    }

    /// The owner in a record that this user's crashed holder left. Another user's record is no
    /// reason to kill.
    pub(crate) fn crashed_owner(&self, slot: &str) -> Option<String> {
        let file = (self.state.open_file(&record_file(slot), OFlags::RDONLY)).ok()?;
        let is_ours = file.metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
        let record: HolderRecord = shared_dir::parse(&file)?;
        // A dying process lets go of its locks one by one, and the slot's may have gone first.
        let is_free = |tries| {
            thread::sleep(Duration::from_millis(tries));
            !is_locked(&file)
        };
        (is_ours && (0..DYING_TRIES).any(is_free)).then_some(record.owner)
    }

    pub(crate) fn holder_record(&self, slot: &str) -> Option<HolderRecord> {
        let file = (self.state.open_file(&record_file(slot), OFlags::RDONLY)).ok()?;
        shared_dir::parse(&file).filter(|_| is_locked(&file))
    }

    /// The line in `NAME.holder` and its time, if something other than `graph` has the lock.
    pub(crate) fn hook_line(&self, name: &str) -> Option<(String, f64)> {
        let file = (self.shared.open_file(&line_file(name), OFlags::RDONLY)).ok()?;
        let text = shared_dir::text(&file)?;
        let (_pid, job) = text.lines().next()?.trim().split_once(' ')?;
        let is_hook = !job.starts_with(NOT_A_RUNNER) && self.is_held_by_another_program(name, true);
        is_hook.then_some((job.to_owned(), file.metadata().ok()?.mtime() as f64))
    }

    fn is_held_by_another_program(&self, name: &str, shared: bool) -> bool {
        let stem = name.to_owned();
        self.holder_record(name).is_none() && self.is_taken(&LockName { stem, shared })
    }

    /// All that hold a resource, those inside another's hold too.
    pub fn holders(&self, name: &str) -> io::Result<Vec<Holder>> {
        let holder = |who: String, since| Holder {
            resource: name.to_owned(),
            who: printable(&who),
            since,
        };
        let state = self.lock_state()?;
        let mut slots = self.state.stems(".held")?;
        slots.retain(|slot| resource_of(slot) == name);
        slots.sort();
        let (keys, mut holders): (Vec<_>, Vec<_>) = (slots.iter())
            .filter_map(|slot| Some((slot, self.holder_record(slot)?)))
            .map(|(slot, it)| (key_of(slot), holder(it.asker.to_string(), Some(it.since))))
            .unzip();
        if let Some((job, since)) = self.hook_line(name) {
            holders.insert(0, holder(format!("the CI job `{job}`"), Some(since)));
        } else if !keys.contains(&name) && self.is_held_by_another_program(name, false) {
            let (stem, shared) = (name.to_owned(), false);
            let file = self.lock_file(&LockName { stem, shared })?;
            // Listing the kernel's locks is slow.
            drop(state);
            let (who, since) = locker(&file).unzip();
            holders.insert(0, holder(who.unwrap_or("another program".into()), since));
        }
        Ok(holders)
    }
}

pub(super) fn record_file(slot: &str) -> String {
    format!("{slot}.held")
}

fn line_file(name: &str) -> String {
    format!("{name}.holder")
}

fn is_locked(file: &File) -> bool {
    file.try_lock_shared().map(|()| file.unlock()).is_err()
}

/// The process that took a lock and when it started, if it is in sight and still alive.
fn locker(file: &File) -> Option<(String, f64)> {
    let holder = flock_holder(&rustix::fs::fstat(file).ok()?)?;
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    let uptime = Duration::try_from(uptime).ok()?.as_secs_f64();
    let age = uptime - holder.started as f64 / rustix::param::clock_ticks_per_second() as f64;
    Some((format!("{} (pid {})", holder.name, holder.pid), now() - age))
}

/// The time since a moment in Unix seconds, such as `2m 5s`.
pub fn time_since(moment: f64) -> String {
    humantime::format_duration(Duration::from_secs((now() - moment) as u64)).to_string()
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "held by {}", self.who)?;
        (self.since).map_or(Ok(()), |since| write!(f, " for {}", time_since(since)))
    }
}
