//! Keeps a command on the tracer's core for as long as it is young and has one thread.
//!
//! The two take turns, so one core is enough, and a turn is cheapest where no other core has to
//! wake. The command has all its cores back before it can ask about them or use them.

use super::tracee::Tracee;
use crate::Tid;
use parking_lot::Mutex;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The cores that this process's commands are pinned to.
static TAKEN: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// Ends a command's pinning, from any thread.
#[derive(Clone, Default)]
pub struct Unpin(Arc<Mutex<Option<Pinned>>>);

struct Pinned {
    core: usize,
    allowed: CpuSet,
    /// While that number is its own.
    command: Option<Tid>,
}

/// The pinning of one tracer's commands.
#[derive(Default)]
pub(super) struct Affinity {
    pub unpin: Unpin,
    /// What the launcher was last given, which its children inherit.
    launchers: Option<CpuSet>,
    /// The cores of a command that may be passing its pinning on to a new thread.
    inherited: Option<CpuSet>,
}

/// Only speed rests on it, or else the thread is gone.
fn set(thread: Tid, cores: &CpuSet) {
    _ = sched_setaffinity(Pid::from_raw(thread), cores);
}

impl Unpin {
    pub fn now(&self) {
        // The lock is held throughout, so that the command cannot go on in between.
        let mut pinned = self.0.lock();
        if let Some(pinned) = pinned.take() {
            pinned.command.inspect(|&it| set(it, &pinned.allowed));
            TAKEN.lock().remove(&pinned.core);
        }
    }
}

impl Affinity {
    /// Pins the launcher, unless all cores are taken. This thread stays free, and with it all that
    /// it starts.
    pub(super) fn pin(&mut self, launcher: Tracee) {
        let Ok(allowed) = sched_getaffinity(None) else {
            return;
        };
        let is_allowed = |core: &usize| *core < CpuSet::MAX_CPU && allowed.is_set(*core);
        let cores = [sched_getcpu()].into_iter().chain(0..CpuSet::MAX_CPU);
        let core = (cores.filter(is_allowed)).find(|core| TAKEN.lock().insert(*core));
        let mut given = allowed;
        if let Some(core) = core {
            given = CpuSet::new();
            given.set(core);
            *self.unpin.0.lock() = Some(Pinned {
                core,
                allowed,
                command: None,
            });
        }
        self.inherited = core.map(|_| allowed);
        if self.launchers.replace(given) != Some(given) {
            set(launcher.0, &given);
        }
    }

    /// The launcher has made the command's process.
    pub(super) fn started(&self, command: Tid) {
        (self.unpin.0.lock().iter_mut()).for_each(|it| it.command = Some(command));
    }

    /// The command is about to ask for its cores, or to choose them.
    pub(super) fn asks(&mut self) {
        self.inherited = None;
        self.unpin.now();
    }

    /// The command has made a thread or a process, which has yet to run.
    pub(super) fn created(&mut self, new: Tracee) {
        if let Some(allowed) = self.inherited.take() {
            self.unpin.now();
            set(new.0, &allowed);
        }
    }

    /// The command's number is free for another process.
    pub(super) fn ended(&self) {
        (self.unpin.0.lock().iter_mut()).for_each(|it| it.command = None);
        self.unpin.now();
    }
}
