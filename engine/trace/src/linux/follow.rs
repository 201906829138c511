//! The tracer's loop: which threads there are, and what each one's stop means.

use super::affinity::Affinity;
use super::command_line::set_command_line;
use super::inject::Injection;
use super::preload::Preload;
use super::registers::Registers;
use super::stops::{self, Unfinished};
use super::tracee::{Tracee, wait};
use super::waiter::Waiter;
use crate::{CommandEnding, Decision, Observer, Start, Tid, Untraceable};
use libc::c_int;
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;

/// How a stop at a system call's entry or exit is marked.
const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;

/// The signals that end a process from outside, unlike those of its own faults and timers.
const INTERRUPTS: [c_int; 5] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGKILL,
];

/// What the tracer keeps for a thread.
pub(super) struct Thread<C> {
    pub tracee: Tracee,
    pub process: Tid,
    pub context: C,
    /// Where the first watched call of its program came from, which is the dynamic loader's `open`.
    pub loader: Option<u64>,
    /// What is left to do when its present system call returns.
    pub unfinished: Option<Unfinished>,
    pub injection: Option<Box<Injection>>,
}

/// Why a stop could not be dealt with.
pub(super) enum Trouble {
    Io(io::Error),
    Untraceable(Untraceable),
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

struct ProcessTree<'o, O: Observer> {
    observer: &'o mut O,
    preload: &'o Preload,
    affinity: &'o mut Affinity,
    threads: FxHashMap<Tid, Thread<O::Context>>,
    /// New threads that stopped before their creators could tell of them.
    early: FxHashSet<Tid>,
}

pub(super) fn follow<O: Observer>(
    leader: Tid,
    observer: &mut O,
    preload: &Preload,
    affinity: &mut Affinity,
) -> CommandEnding {
    let first = Thread::new(Tracee(leader), leader, O::Context::default());
    let mut tree = ProcessTree {
        observer,
        preload,
        affinity,
        threads: FxHashMap::from_iter([(leader, first)]),
        early: FxHashSet::default(),
    };
    let mut waiter = Waiter::default();
    let ending = loop {
        let Ok((tracee, status)) = waiter.next() else {
            break CommandEnding::Exited(libc::SIGKILL);
        };
        if !tree.read_log() {
            match libc::WIFSTOPPED(status) {
                true => _ = tree.early.insert(tracee.0),
                false => tree.forget(tracee),
            }
            break CommandEnding::Untraceable(Untraceable::ReadUnseen);
        }
        tree.tell_of_interrupt(tracee, status);
        if !libc::WIFSTOPPED(status) {
            tree.forget(tracee);
            if tracee.0 == leader {
                break CommandEnding::Exited(status);
            }
            continue;
        }
        match tree.stopped(tracee, status) {
            Ok(()) => {}
            // It has been killed meanwhile.
            Err(Trouble::Io(error)) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(Trouble::Io(_)) => break CommandEnding::Untraceable(Untraceable::HidesPaths),
            Err(Trouble::Untraceable(why)) => break CommandEnding::Untraceable(why),
        }
    };
    tree.affinity.ended();
    tree.kill_all();
    ending
}

impl<C> Thread<C> {
    fn new(tracee: Tracee, process: Tid, context: C) -> Self {
        Self {
            tracee,
            process,
            context,
            loader: None,
            unfinished: None,
            injection: None,
        }
    }

    fn resume(&self, signal: c_int) -> io::Result<()> {
        match self.unfinished.is_some() || self.injection.is_some() {
            true => self.tracee.request(libc::PTRACE_SYSCALL as _, signal),
            false => self.tracee.resume(signal),
        }
    }
}

impl<O: Observer> ProcessTree<'_, O> {
    /// Before each stop, so that the observer hears of a path before anything can write to it.
    /// Returns false if one cannot be accounted for.
    fn read_log(&mut self) -> bool {
        let mut is_whole = true;
        self.preload.take(|request| {
            let verdict = (self.threads.get_mut(&request.thread))
                .map(|thread| self.observer.access(&mut thread.context, request));
            is_whole &= match verdict {
                Some(Decision::Fail(_)) => request.found_nothing || !request.path.exists(),
                verdict => verdict == Some(Decision::Allow),
            };
        });
        is_whole
    }

    fn tell_of_interrupt(&mut self, tracee: Tracee, status: c_int) {
        let signal = match libc::WIFSIGNALED(status) {
            true => libc::WTERMSIG(status),
            false if libc::WIFSTOPPED(status) => libc::WSTOPSIG(status),
            false => return,
        };
        if INTERRUPTS.contains(&signal)
            && let Some(thread) = self.threads.get(&tracee.0)
        {
            self.observer.interrupted(&thread.context);
        }
    }

    fn forget(&mut self, tracee: Tracee) {
        self.early.remove(&tracee.0);
        let thread = self.threads.remove(&tracee.0);
        if let Some(thread) = thread.filter(|it| it.process == tracee.0) {
            self.observer.ended(&thread.context, thread.process);
        }
    }

    fn stopped(&mut self, tracee: Tracee, status: c_int) -> Result<(), Trouble> {
        let (event, signal) = (status >> 16, libc::WSTOPSIG(status));
        if event == libc::PTRACE_EVENT_EXEC {
            self.take_over(tracee)?;
        }
        let Some(thread) = self.threads.get_mut(&tracee.0) else {
            self.early.insert(tracee.0);
            return Ok(());
        };
        match event {
            0 if signal == SYSCALL_STOP => {
                let call = tracee.syscall()?;
                if let Some(result) = call.result() {
                    stops::finish(thread, result, self.observer)?;
                }
                if let Some(injection) = &mut thread.injection
                    && !injection.advance(tracee, &call)?
                {
                    thread.injection = None;
                }
            }
            0 => {
                Registers::of(tracee)?.restart_if_interrupted(tracee)?;
                return Ok(thread.resume(signal)?);
            }
            libc::PTRACE_EVENT_SECCOMP => {
                let call = tracee.syscall()?;
                if call.number == libc::SYS_exit_group {
                    self.exiting(tracee, call.arguments[0] as i32);
                    return Ok(tracee.resume(0)?);
                }
                stops::begin(thread, &call, self.observer, self.preload, self.affinity)?;
            }
            libc::PTRACE_EVENT_EXEC => {
                (thread.loader, thread.unfinished) = (None, None);
                thread.injection = match self.observer.started(&mut thread.context, tracee.0) {
                    Start::Run => None,
                    Start::Change(line) => set_command_line(tracee, &line).map(|()| None)?,
                    Start::Watch {
                        line,
                        any_descriptor,
                    } => {
                        set_command_line(tracee, &line)?;
                        Some(Injection::watch(any_descriptor))
                    }
                    Start::Replay(printed) => Some(Injection::replay(printed)),
                };
            }
            // The process is stopped, as by Ctrl-Z, and stays so until it is continued.
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                return Ok(tracee.request(libc::PTRACE_LISTEN as _, 0)?);
            }
            libc::PTRACE_EVENT_STOP => {}
            _ => return self.created(tracee, event == libc::PTRACE_EVENT_CLONE),
        }
        Ok(thread.resume(0)?)
    }

    /// A thread that executes a program takes the number of its process.
    fn take_over(&mut self, tracee: Tracee) -> io::Result<()> {
        if let Some(thread) = self.threads.remove(&tracee.related()?.0) {
            self.threads.insert(tracee.0, Thread { tracee, ..thread });
        }
        Ok(())
    }

    fn created(&mut self, creator: Tracee, is_thread: bool) -> Result<(), Trouble> {
        let (new, creator) = (creator.related()?, &self.threads[&creator.0]);
        let process = if is_thread { creator.process } else { new.0 };
        let thread = Thread {
            loader: creator.loader,
            ..Thread::new(new, process, creator.context.clone())
        };
        self.affinity.created(new);
        _ = creator.resume(0);
        // One that is unknown and cannot be signalled was killed and reaped before this event.
        if self.early.remove(&new.0) {
            _ = thread.resume(0);
        } else if !new.exists() {
            return Ok(());
        }
        self.threads.insert(new.0, thread);
        Ok(())
    }

    fn exiting(&mut self, tracee: Tracee, code: i32) {
        let Thread {
            process, context, ..
        } = &self.threads[&tracee.0];
        let others = self.threads.values().filter(|it| it.process != *process);
        (self.observer).exiting(context, *process, code, others.map(|it| &it.context));
    }

    /// A process that is being made just now is not known yet. It cannot get past its first stop,
    /// and is killed with the other orphans.
    fn kill_all(&mut self) {
        let mut left: FxHashSet<Tid> = self.threads.keys().chain(&self.early).copied().collect();
        left.iter().for_each(|&thread| Tracee(thread).kill());

        while !left.is_empty()
            && let Ok((tracee, status)) = wait(None)
        {
            if libc::WIFSTOPPED(status) {
                tracee.kill();
                left.insert(tracee.0);
            } else {
                left.remove(&tracee.0);
            }
        }
    }
}
