//! The tracer, for the architectures whose system calls and registers it knows.

mod affinity;
mod command_line;
mod filter;
mod follow;
mod inject;
mod launcher;
mod listing;
mod preload;
mod registers;
mod stops;
mod syscalls;
mod tracee;
mod waiter;

pub use affinity::Unpin;

use crate::{CommandEnding, Observer, Tid};
use affinity::Affinity;
use launcher::Launcher;
use preload::Preload;
use std::io;
use std::marker::PhantomData;
use std::path::Path;

/// Starts and follows one command at a time. ptrace binds it to the thread that made it.
pub struct Tracer {
    launcher: Launcher,
    preload: Preload,
    affinity: Affinity,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Tracer {
    /// Fails where the host refuses ptrace or seccomp, as under a debugger. It keeps some files in
    /// `folder`, which the commands must be allowed to change.
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            launcher: Launcher::new()?,
            preload: Preload::new(folder),
            affinity: Affinity::default(),
            _stays_on_its_thread: PhantomData,
        })
    }

    /// Makes a child of this thread that will call `main` once it is followed. It has every signal
    /// blocked and at its default, and exits with 127 if `main` returns.
    ///
    /// # Safety
    ///
    /// `main` runs in this process's memory, with this thread's thread-local storage. It may only
    /// make system calls, and must stay valid until [`Self::follow`] has returned.
    pub unsafe fn start(&mut self, main: &mut dyn FnMut()) -> io::Result<Tid> {
        self.affinity.pin(self.launcher.process);
        // SAFETY: the caller has promised the same.
        let child = unsafe { self.launcher.start(main) };
        match child {
            Ok(child) => self.affinity.started(child),
            Err(_) => self.affinity.ended(),
        }
        child
    }

    /// A child starts on this thread's core alone. One that takes long should be given the others.
    pub fn unpin(&self) -> Unpin {
        self.affinity.unpin.clone()
    }

    /// Lets a child run until it exits, and then kills all that it has started.
    pub fn follow<O: Observer>(&mut self, child: Tid, observer: &mut O) -> CommandEnding {
        self.preload.begin_command();
        follow::follow(child, observer, &self.preload, &mut self.affinity)
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.affinity.ended();
    }
}
