//! Finds and ends the processes that a command leaves behind.
//!
//! This process is a subreaper, so the kernel makes each orphan a child of its main thread. When
//! there are none, finding that out takes one read of that thread's list of children.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, waitpid};

use crate::family::{children_of, kill_and_reap, parse_pid};
use crate::mark::Mark;

/// The orphans of one slot.
pub(crate) struct Orphans {
    mark: Mark,
    /// The mark that this process wears itself, if an action of another build started it.
    inherited: Option<Mark>,
    /// Missing on a kernel without `CONFIG_PROC_CHILDREN`.
    children: Option<File>,
}

impl Orphans {
    pub(crate) fn adopt(mark: Mark) -> io::Result<Self> {
        let me = getpid();
        set_child_subreaper(Some(me))?;
        let children = File::open(format!("/proc/self/task/{me}/children")).ok();
        Ok(Self {
            mark,
            inherited: Mark::of(me),
            children,
        })
    }

    /// Reaps those that have exited, so that the command does not mistake them for running.
    pub(crate) fn reap_exited(&self, leader: Pid) {
        for pid in self.list(leader) {
            let _ = waitpid(Some(pid), WaitOptions::NOHANG);
        }
    }

    /// Kills and reaps them all. The leader must have exited, and not yet be reaped.
    pub(crate) fn end_all(&self, leader: Pid) {
        // Each death makes orphans of the next generation.
        while kill_and_reap(self.list(leader)) {}
    }

    fn list(&self, leader: Pid) -> Vec<Pid> {
        let mut children = self.children();
        children.retain(|&pid| pid != leader && self.owns(pid, leader));
        children
    }

    fn owns(&self, pid: Pid, leader: Pid) -> bool {
        match Mark::of(pid) {
            Some(mark) if mark.is_given_here() => mark == self.mark,
            // It was started by a build inside an action, and that build has died.
            mark @ Some(_) if mark != self.inherited => true,
            // SAFETY: it only asks. rustix cannot tell of a leader outside this namespace.
            _ => leader.as_raw_pid() == unsafe { libc::getsid(pid.as_raw_pid()) },
        }
    }

    fn children(&self) -> Vec<Pid> {
        if let Some(Ok(list)) = self.children.as_ref().map(read_until_steady) {
            return String::from_utf8_lossy(&list)
                .split(' ')
                .filter_map(parse_pid)
                .collect();
        }
        children_of(getpid())
    }
}

/// The kernel may skip an entry when another thread reaps the one before it, and then the next
/// reading differs.
fn read_until_steady(children: &File) -> io::Result<Vec<u8>> {
    let mut last = Vec::new();
    loop {
        let list = read_list(children)?;
        if list == last {
            return Ok(list);
        }
        last = list;
    }
}

fn read_list(children: &File) -> io::Result<Vec<u8>> {
    let mut list = Vec::new();
    let mut chunk = [0; 512];
    loop {
        let length = children.read_at(&mut chunk, list.len() as u64)?;
        list.extend_from_slice(&chunk[..length]);
        if length < chunk.len() {
            return Ok(list);
        }
    }
}
