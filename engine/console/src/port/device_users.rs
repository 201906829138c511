//! Finds the program that has a serial device, in `/proc`.

use graph_process::{ProcessStat, flock_holder, processes};
use rustix::fs::{Stat, major, minor};
use rustix::process::{Pid, getpid};
use std::fs;
use std::path::{Path, PathBuf};

/// The major number of the devices in `/dev/pts`.
const PTY_MAJOR: u32 = 136;

/// Fails with the name of a program that has the device open, since two readers would each get a
/// part of the output. Linux shows open files only to their own user and to root, and never to a
/// process that is more confined than their owner.
pub(crate) fn check_unused(path: &str) -> Result<(), String> {
    let (Ok(device), Ok(stat)) = (fs::canonicalize(path), rustix::fs::stat(path)) else {
        return Ok(());
    };
    for process in processes().into_iter().filter(|it| it.pid != getpid()) {
        let pid = process.pid;
        let files: Vec<(PathBuf, PathBuf)> = entries(Path::new(&format!("/proc/{pid}/fd")))
            .filter_map(|fd| Some((fs::read_link(&fd).ok()?, fd)))
            .collect();
        // The program at the far end of a pseudo-terminal often keeps this end open too.
        let is_far_end = |(file, fd): &(PathBuf, PathBuf)| {
            file.ends_with("ptmx") && pty_index(&stat).is_some_and(|it| is_master_of(pid, fd, it))
        };
        if files.iter().any(|(file, _)| *file == device) && !files.iter().any(is_far_end) {
            return Err(format!("{} has it open", program(Some(process))));
        }
    }
    Ok(())
}

/// Says who holds the device's `flock`, which anyone may see.
pub(super) fn locked_by(device: &Stat) -> String {
    let holder = program(flock_holder(device));
    format!("{holder} has locked it")
}

/// The number of a pseudo-terminal.
pub(super) fn pty_index(device: &Stat) -> Option<u32> {
    (major(device.st_rdev) == PTY_MAJOR).then(|| minor(device.st_rdev))
}

fn is_master_of(pid: Pid, fd: &Path, index: u32) -> bool {
    let fd = fd.file_name().unwrap_or_default().display();
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).unwrap_or_default();
    (info
        .lines()
        .filter_map(|line| line.strip_prefix("tty-index:")))
    .any(|number| number.trim().parse() == Ok(index))
}

fn program(process: Option<ProcessStat>) -> String {
    match process {
        Some(ProcessStat { name, pid, .. }) => format!("`{name}` (process {pid})"),
        None => "another program".to_owned(),
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
