//! The life of processes: starting, blocking, waking and ending.

mod image;

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec;

use abi::{Error, FOREGROUND, KILLED, MAX_PROCESSES, MUTED, Pid, Status};
use sched::{CpuSet, Params, Task};

use crate::arch;
use crate::machine::Scheduler;
pub(crate) use image::{Image, PROGRAMS};

pub(crate) const FIRST_PID: Pid = 1;
const CTRL_C: u8 = 3;
/// Typing further ahead than this is dropped.
const INPUT_LIMIT: usize = 1 << 16;

pub(crate) struct Processes {
    pub(crate) scheduler: &'static Scheduler,
    pub(crate) table: BTreeMap<Pid, Process>,
    pub(crate) input: VecDeque<u8>,
    /// The processes blocked on each event.
    blocked: BTreeSet<(Event, Pid)>,
    foreground: Option<Pid>,
    last_pid: Pid,
}

pub(crate) struct Process {
    pub(crate) name: &'static str,
    pub(crate) parent: Pid,
    pub(crate) muted: bool,
    pub(crate) life: Life,
    pub(crate) task: Task,
}

#[derive(Clone, Copy)]
pub(crate) enum Life {
    /// Runnable, or asleep until some time.
    Active,
    Blocked(Event),
    /// Stays in the table until its parent has waited for it.
    Ended(Status),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    End(Pid),
    Input,
}

impl Processes {
    pub(crate) fn new(scheduler: &'static Scheduler, first_command: &str) -> Self {
        let mut processes = Self {
            scheduler,
            table: BTreeMap::new(),
            input: VecDeque::new(),
            blocked: BTreeSet::new(),
            foreground: None,
            last_pid: FIRST_PID - 1,
        };
        processes
            .spawn(0, first_command, 0)
            .expect("the first process starts");
        processes
    }

    /// The process, unless it has ended.
    pub(crate) fn alive(&mut self, pid: Pid) -> Option<&mut Process> {
        (self.table.get_mut(&pid)).filter(|process| !matches!(process.life, Life::Ended(_)))
    }

    /// The scheduler's side of a live process.
    pub(crate) fn status(&self, pid: Pid) -> Option<sched::Status> {
        self.scheduler.status(&self.table.get(&pid)?.task)
    }

    pub(crate) fn spawn(&mut self, parent: Pid, command: &str, flags: usize) -> Result<Pid, Error> {
        if self.table.len() == MAX_PROCESSES {
            return Err(Error::TooManyProcesses);
        }
        let (name, image) = Image::load(command)?;
        self.last_pid += 1;
        let pid = self.last_pid;
        let (params, affinity) = match self.status(parent) {
            Some(parent) => (parent.params, parent.affinity),
            None => (Params::default(), CpuSet::ALL),
        };
        let process = Process {
            name,
            parent,
            muted: flags & MUTED != 0 || self.alive(parent).is_some_and(|parent| parent.muted),
            life: Life::Active,
            task: self.scheduler.add(pid, params, affinity, image),
        };
        self.table.insert(pid, process);
        if flags & FOREGROUND != 0 {
            self.foreground = Some(pid);
        }
        Ok(pid)
    }

    /// Ends a live process and all its descendants, so that there are never orphans.
    pub(crate) fn end(&mut self, pid: Pid, status: Status) {
        if pid == FIRST_PID {
            arch::power_off(status.try_into().unwrap_or(u8::MAX));
        }
        self.stop(pid, status);
        let mut parents = vec![pid];
        while let Some(parent) = parents.pop() {
            while let Some((&child, _)) = self.table.iter().find(|(_, it)| it.parent == parent) {
                self.stop(child, KILLED);
                self.table.remove(&child);
                parents.push(child);
            }
        }
        self.signal(Event::End(pid));
    }

    fn stop(&mut self, pid: Pid, status: Status) {
        let Some(process) = self.alive(pid) else {
            return;
        };
        let task = process.task.clone();
        if let Life::Blocked(event) = core::mem::replace(&mut process.life, Life::Ended(status)) {
            self.blocked.remove(&(event, pid));
        }
        self.scheduler.remove(&task);
        self.foreground.take_if(|foreground| *foreground == pid);
    }

    pub(crate) fn block(&mut self, pid: Pid, event: Event) {
        let process = self.table.get_mut(&pid).expect("a live process");
        process.life = Life::Blocked(event);
        self.blocked.insert((event, pid));
        self.scheduler.sleep(&process.task);
    }

    /// Wakes the processes that are blocked on `event`.
    fn signal(&mut self, event: Event) {
        while let Some(&(_, pid)) = self.blocked.range((event, 0)..(event, Pid::MAX)).next() {
            self.blocked.remove(&(event, pid));
            let process = self.table.get_mut(&pid).expect("a live process");
            process.life = Life::Active;
            self.scheduler.wake(&process.task);
        }
    }

    pub(crate) fn typed(&mut self, byte: u8) {
        match self.foreground {
            Some(pid) if byte == CTRL_C => self.end(pid, KILLED),
            _ if self.input.len() < INPUT_LIMIT => {
                self.input.push_back(byte);
                self.signal(Event::Input);
            }
            _ => {}
        }
    }
}
