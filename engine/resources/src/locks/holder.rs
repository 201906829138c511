//! Who holds a resource. Only the lock is the truth: all else here is read while it is taken.

use super::folder::{self, LockFolder, Locked};
use super::seat::{Lock, key_of, resource_of};
use crate::now;
use graph_process::{ProcessStat, Sweeper};
use rustix::fs::OFlags;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::Duration;

/// The pauses grow by a millisecond, so they add up to about two seconds.
const DYING_TRIES: u64 = 64;

/// The one who holds a resource or waits for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Asker {
    /// The target's label, or what a person is doing.
    pub purpose: String,
    pub user: String,
    /// The `graph` process.
    pub pid: u32,
}

/// A resource that is taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub resource: String,
    /// Safe to print.
    pub who: String,
    /// In Unix seconds, where it is known.
    pub since: Option<f64>,
}

/// `SEAT.held`. Its guardian keeps it locked, so one that is not locked was left by a crash.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tenancy {
    asker: Asker,
    since: f64,
    /// Finds the guardian's processes, and tells this tenancy from any other.
    pub(crate) trail: String,
}

/// The runner's name in the lines that `graph` writes. No job takes them for its hook's.
const NOT_A_RUNNER: &str = "graph:";

impl LockFolder {
    /// Makes it known that this process has the seat. Needs a pause.
    pub(crate) fn move_in(&self, seat: &str, asker: &Asker) -> io::Result<Locked> {
        let tenancy = Tenancy {
            asker: asker.clone(),
            since: now(),
            trail: Sweeper::trail(),
        };
        let file = self.state.write(&held(seat), &tenancy)?;
        file.lock()?;
        if resource_of(seat) == seat
            && let Ok(mut file) = (self.shared).open_or_create(&line(seat), OFlags::WRONLY)
        {
            // A courtesy to the hooks, which another user's file may not allow.
            let text = format!("{} {NOT_A_RUNNER}{} - -\n", asker.pid, asker.user);
            let _ = (file.set_len(0)).and_then(|()| file.write_all(text.as_bytes()));
        }
        Ok(Locked(file))
    }

    /// Withdraws what [`Self::move_in`] made known. The seat must still be locked.
    pub(crate) fn move_out(&self, seat: &str) {
        self.state.remove(&held(seat));
        if resource_of(seat) == seat && !self.shared.remove(&line(seat)) {
            let file = self.shared.open_file(&line(seat), OFlags::WRONLY);
            let _ = file.and_then(|file| file.set_len(0));
        }
    }

    /// The trail of a tenant of ours that crashed. Another user's word is no reason to kill.
    pub(crate) fn abandoned_trail(&self, seat: &str) -> Option<String> {
        let file = self.state.open_file(&held(seat), OFlags::RDONLY).ok()?;
        let is_ours = file.metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
        let tenancy: Tenancy = folder::parse(&file)?;
        // A dying process lets go of its locks one by one, and the seat's may have gone first.
        let is_free = |tries| {
            thread::sleep(Duration::from_millis(tries));
            !is_locked(&file)
        };
        (is_ours && (0..DYING_TRIES).any(is_free)).then_some(tenancy.trail)
    }

    pub(crate) fn tenancy(&self, seat: &str) -> Option<Tenancy> {
        let file = self.state.open_file(&held(seat), OFlags::RDONLY).ok()?;
        folder::parse(&file).filter(|_| is_locked(&file))
    }

    /// The line in `NAME.holder` and its time, if something other than `graph` has the lock.
    pub(crate) fn hook_line(&self, name: &str) -> Option<(String, f64)> {
        let file = self.shared.open_file(&line(name), OFlags::RDONLY).ok()?;
        let text = folder::text(&file)?;
        let (_pid, job) = text.lines().next()?.trim().split_once(' ')?;
        let is_hook = !job.starts_with(NOT_A_RUNNER) && self.is_held_by_another_program(name, true);
        is_hook.then_some((job.to_owned(), file.metadata().ok()?.mtime() as f64))
    }

    fn is_held_by_another_program(&self, name: &str, shared: bool) -> bool {
        let stem = name.to_owned();
        self.tenancy(name).is_none() && matches!(self.try_lock(&Lock { stem, shared }), Ok(None))
    }

    /// All that hold a resource, those inside another's hold too.
    pub fn holders(&self, name: &str) -> io::Result<Vec<Holder>> {
        let holder = |who: String, since| Holder {
            resource: name.to_owned(),
            who: printable(&who),
            since,
        };
        let pause = self.pause()?;
        let mut seats = self.state.stems(".held")?;
        seats.retain(|seat| resource_of(seat) == name);
        seats.sort();
        let tenants = seats
            .iter()
            .filter_map(|seat| Some((seat, self.tenancy(seat)?)));
        let (seats, mut holders): (Vec<_>, Vec<_>) = tenants
            .map(|(seat, it)| (key_of(seat), holder(it.asker.to_string(), Some(it.since))))
            .unzip();
        if let Some((job, since)) = self.hook_line(name) {
            holders.insert(0, holder(format!("the CI job `{job}`"), Some(since)));
        } else if !seats.contains(&name) && self.is_held_by_another_program(name, false) {
            // Listing the kernel's locks is slow.
            drop(pause);
            let (who, since) = locker(&self.lock_file(name)?).unzip();
            holders.insert(0, holder(who.unwrap_or("another program".into()), since));
        }
        Ok(holders)
    }
}

/// Another user's text, which must not steer this user's terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

fn held(seat: &str) -> String {
    format!("{seat}.held")
}

fn line(name: &str) -> String {
    format!("{name}.holder")
}

fn is_locked(file: &File) -> bool {
    file.try_lock_shared().map(|()| file.unlock()).is_err()
}

/// The process that took a lock and when it started, if it is in sight and still alive.
fn locker(file: &File) -> Option<(String, f64)> {
    let metadata = file.metadata().ok()?;
    let (major, minor) = (
        rustix::fs::major(metadata.dev()),
        rustix::fs::minor(metadata.dev()),
    );
    let place = format!("{major:02x}:{minor:02x}:{}", metadata.ino());
    let locks = fs::read_to_string("/proc/locks").ok()?;
    locks.lines().find_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, "FLOCK", _, _, pid, file, ..] = fields[..] else {
            return None;
        };
        let pid = Pid::from_raw(pid.parse().ok().filter(|&pid| pid > 0 && file == place)?)?;
        let ProcessStat { name, started, .. } = ProcessStat::read(pid)?;
        let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        let uptime = Duration::try_from(uptime).ok()?.as_secs_f64();
        let age = uptime - started as f64 / rustix::param::clock_ticks_per_second() as f64;
        Some((format!("{name} (pid {pid})"), now() - age))
    })
}

/// The time since a moment in Unix seconds, such as `2m 5s`.
pub fn time_since(moment: f64) -> String {
    humantime::format_duration(Duration::from_secs((now() - moment) as u64)).to_string()
}

impl std::fmt::Display for Asker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = format!("{} ({}, pid {})", self.purpose, self.user, self.pid);
        f.write_str(&printable(&text))
    }
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "held by {}", self.who)?;
        (self.since).map_or(Ok(()), |since| write!(f, " for {}", time_since(since)))
    }
}
