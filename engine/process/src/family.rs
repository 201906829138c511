//! Who descends from whom, as `/proc` tells it.

use std::collections::HashSet;
use std::fs;

use rustix::fs::{Stat, major, minor};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};

use crate::mark::Mark;

/// One line of the machine's process table.
pub struct ProcessStat {
    pub pid: Pid,
    /// The first 15 bytes of the program's name.
    pub name: String,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    pub session: Option<Pid>,
    /// It is running, or waits only for a processor or a disk.
    pub is_busy: bool,
    pub is_zombie: bool,
    /// In clock ticks since the boot.
    pub started: u64,
}

impl ProcessStat {
    /// Of a process, or of one of its threads.
    pub fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name comes first, in parentheses, and may hold anything.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_whitespace().collect();
        let [state, parent, group, session, ..] = fields[..] else {
            return None;
        };
        // A main thread that has exited shows as a zombie while the other threads work on.
        let is_zombie = state == "Z" && fields.get(17) == Some(&"1");
        Some(Self {
            pid,
            name: name.to_owned(),
            parent: parse_pid(parent),
            group: parse_pid(group),
            session: parse_pid(session),
            is_busy: matches!(state, "R" | "D"),
            is_zombie,
            started: fields.get(19)?.parse().ok()?,
        })
    }
}

pub(crate) fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&raw| raw > 0)?)
}

/// Every process that can be seen.
pub fn processes() -> Vec<ProcessStat> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| ProcessStat::read(parse_pid(entry.file_name().to_str()?)?))
        .collect()
}

/// The threads of a process.
pub fn threads_of(process: Pid) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter();
    (entries.flatten().flatten()).filter_map(|entry| parse_pid(entry.file_name().to_str()?))
}

/// Faster than [`processes`] where there are many.
pub fn children_of(parent: Pid) -> Vec<Pid> {
    // A kernel without `CONFIG_PROC_CHILDREN` has no such lists.
    if !fs::exists("/proc/thread-self/children").unwrap_or(false) {
        let all = processes().into_iter();
        return (all.filter(|it| it.parent == Some(parent)).map(|it| it.pid)).collect();
    }
    let list = |thread| fs::read_to_string(format!("/proc/{parent}/task/{thread}/children"));
    let lists: String = threads_of(parent).flat_map(list).collect();
    lists.split_whitespace().filter_map(parse_pid).collect()
}

/// The process that took a `flock` on this file, if it is in sight and still alive.
pub fn flock_holder(file: &Stat) -> Option<ProcessStat> {
    let (disk, inode) = (file.st_dev, file.st_ino);
    let place = format!("{:02x}:{:02x}:{inode}", major(disk), minor(disk));
    let locks = fs::read_to_string("/proc/locks").ok()?;
    locks
        .lines()
        .find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
            [_, "FLOCK", _, _, pid, locked, ..] if locked == place => {
                ProcessStat::read(parse_pid(pid)?)
            }
            _ => None,
        })
}

/// The children of this process that wear one of these marks, and all that descend from them.
pub(crate) fn family_of(marks: &[Mark]) -> Vec<ProcessStat> {
    let (mut table, me) = (processes(), Some(getpid()));
    let children = table.iter().filter(|it| it.parent == me).map(|it| it.pid);
    let is_marked = |&pid: &Pid| Mark::of(pid).is_some_and(|mark| marks.contains(&mark));
    let mut family = children.filter(is_marked).collect();
    add_descendants(&mut family, &table);
    table.retain(|process| family.contains(&process.pid));
    table
}

/// Adds to `family` all that descend from its members, or are in a session that one leads.
pub(crate) fn add_descendants(family: &mut HashSet<Pid>, table: &[ProcessStat]) {
    loop {
        let before = family.len();
        for process in table {
            let relatives = [process.parent, process.session];
            if relatives.iter().flatten().any(|pid| family.contains(pid)) {
                family.insert(process.pid);
            }
        }
        if family.len() == before {
            return;
        }
    }
}

/// Kills `victims`, and reaps those that are children of this process.
///
/// Returns whether any was there to kill. Another user's process is out of reach, and waiting for
/// it could last for ever.
pub(crate) fn kill_and_reap(victims: impl IntoIterator<Item = Pid>) -> bool {
    let killed: Vec<Pid> = victims
        .into_iter()
        .filter(|&pid| kill_process(pid, Signal::KILL) != Err(Errno::PERM))
        .collect();
    for &pid in &killed {
        let _ = retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
    }
    !killed.is_empty()
}

/// Kills and reaps a traced child that has yet to run, whose stop may be reported before its end.
pub(crate) fn kill_stopped(child: Pid) {
    let _ = kill_process(child, Signal::KILL);
    while retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).is_ok() {}
}

/// Kills and reaps every descendant of this process, until none is left.
///
/// The caller must have been a child subreaper since before it started them, so that a process
/// whose parent dies stays its descendant.
pub fn kill_descendants() {
    kill_descendants_except(None);
}

pub(crate) fn kill_descendants_except(spared: Option<Pid>) {
    let me = getpid();
    loop {
        let mut table = processes();
        table.retain(|process| Some(process.pid) != spared);
        let mut family = HashSet::from([me]);
        add_descendants(&mut family, &table);
        family.remove(&me);
        // All at once, so that none has the time to react to another's death.
        for &pid in &family {
            let _ = kill_process(pid, Signal::KILL);
        }
        let children = table.iter().filter(|process| process.parent == Some(me));
        if !kill_and_reap(children.map(|process| process.pid)) {
            return;
        }
    }
}
