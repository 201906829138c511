//! The locks by which several builds share one checkout.
//!
//! Each target's output folder has a byte of one file. A build locks it exclusively to change the
//! folder, and shared while an action reads there. Every build also shares the first byte, which
//! `graph clean` takes for itself. A second file says which outputs a task or a program is using.

use crate::checkout::state;
use crate::claims::create_state;
use crate::{Cancel, Event, Sink};
use graph_action::{ActionError, ErrorContext};
use graph_cache::Root;
use graph_exec::BUILDING;
use graph_plan::layout::STATE;
use libc::{F_OFD_SETLK, F_RDLCK, F_SETLK, F_UNLCK, F_WRLCK, c_int};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{env, io, mem};
use xxhash_rust::xxh3::xxh3_64;

/// Names the root to a task or a program, so that a `graph` in it does not wait for its own parent.
pub const IN_TASK: &str = "GRAPH_IN_TASK";
pub(crate) const FILE: &str = "lock";
const IN_USE_FILE: &str = "in-use";
const CHECKOUT: i64 = 0;
const EVERY_BYTE: i64 = -1;
/// A wait for such a lock cannot be cancelled, so it is tried again this often.
const RETRY: Duration = Duration::from_millis(10);

/// Runs a wait, during which another worker takes this one's place. The build that it waits for may
/// itself be waiting for an action in this build's queue.
pub(crate) type Aside<'s> = &'s dyn Fn(&mut dyn FnMut());

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LockMode {
    Shared,
    Exclusive,
}

pub(crate) struct Locks<'a> {
    root: &'a Root,
    file: File,
    /// `None` inside a task, which may rebuild what it uses.
    in_use: Option<File>,
    /// How many of this build's threads have each byte, shared and exclusively.
    held: Mutex<FxHashMap<i64, [usize; 2]>>,
    sink: Sink<'a>,
    cancel: &'a Cancel,
}

/// One target's lock, which ends when this is dropped.
pub(crate) struct TargetLock<'l> {
    locks: &'l Locks<'l>,
    byte: i64,
    mode: LockMode,
}

/// Keeps other builds from changing some outputs, until it is dropped.
#[derive(Debug)]
pub struct InUse {
    file: File,
    bytes: Vec<i64>,
}

fn byte_of(label: &str) -> i64 {
    (xxh3_64(label.as_bytes()) >> 2) as i64 + 1
}

/// Returns false if another process is in the way. For a query, says whether none would be.
fn lock(file: &File, command: c_int, kind: c_int, byte: i64) -> io::Result<bool> {
    // SAFETY: zeroes are a valid `flock`, and the call uses nothing else.
    let (result, answer) = unsafe {
        let mut range: libc::flock = mem::zeroed();
        (range.l_type, range.l_start, range.l_len) =
            (kind as _, byte.max(0), (byte != EVERY_BYTE).into());
        (
            libc::fcntl(file.as_raw_fd(), command, &raw mut range),
            range.l_type,
        )
    };
    match (result, io::Error::last_os_error()) {
        (0, _) => Ok(command != libc::F_GETLK || c_int::from(answer) == F_UNLCK),
        (_, error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        (_, error) => Err(error),
    }
}

fn open(root: &Root, name: &str) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(state(root, name))
}

impl<'a> Locks<'a> {
    pub(crate) fn open(
        root: &'a Root,
        sink: Sink<'a>,
        cancel: &'a Cancel,
    ) -> Result<Self, ActionError> {
        let is_root = |name| env::var_os(name).is_some_and(|outer| root.path() == outer);
        if is_root(BUILDING) {
            let message =
                "an action cannot run `graph` in its own checkout: use `deps`, or make it a `task`";
            return Err(ActionError::Infrastructure(message.to_owned()));
        }
        loop {
            let file =
                open(root, FILE).or_else(|_| create_state(root).and_then(|()| open(root, FILE)));
            let file = file.cannot(format_args!("create `{STATE}`"))?;
            let in_use = (!is_root(IN_TASK))
                .then(|| open(root, IN_USE_FILE).ok())
                .flatten();
            let locks = Self {
                root,
                file,
                in_use,
                held: Mutex::default(),
                sink,
                cancel,
            };
            locks.wait("`graph clean` in this checkout", || {
                lock(&locks.file, F_OFD_SETLK, F_RDLCK, CHECKOUT)
            })?;
            // `graph clean` may have removed the file in the meantime.
            if locks.file.metadata().cannot("lock the checkout")?.nlink() > 0 {
                return Ok(locks);
            }
        }
    }

    /// The locks last for as long as any process has this open.
    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Before a task, which may run `graph clean`.
    pub(crate) fn let_clean(&self) {
        _ = lock(&self.file, F_OFD_SETLK, F_UNLCK, CHECKOUT);
    }

    pub(crate) fn exclude_all(&self) -> Result<(), ActionError> {
        self.let_clean();
        self.wait("another graph in this checkout", || {
            lock(&self.file, F_OFD_SETLK, F_WRLCK, CHECKOUT)
        })?;
        let is_free = |file| lock(file, libc::F_GETLK, F_WRLCK, EVERY_BYTE);
        self.wait("a task in this checkout", || {
            self.in_use.as_ref().map_or(Ok(true), is_free)
        })
    }

    /// Tries until `attempt` succeeds, and tells the user if that is not at once.
    pub(crate) fn wait(
        &self,
        what: &str,
        mut attempt: impl FnMut() -> io::Result<bool>,
    ) -> Result<(), ActionError> {
        let mut has_told = false;
        while !attempt().cannot("lock the checkout")? {
            if !mem::replace(&mut has_told, true) {
                (self.sink)(&Event::Blocked(what));
            }
            if graph_process::readable([self.cancel.as_fd()], Some(Instant::now() + RETRY))
                .is_ok_and(|it| it[0])
            {
                return Err(ActionError::Cancelled);
            }
        }
        Ok(())
    }

    /// `None` if another build is in the way.
    pub(crate) fn try_take(
        &'a self,
        label: &str,
        mode: LockMode,
    ) -> io::Result<Option<TargetLock<'a>>> {
        let (byte, mut held) = (byte_of(label), self.held.lock());
        let [shared, exclusive] = held.get(&byte).copied().unwrap_or_default();
        let is_free = match mode {
            LockMode::Shared => {
                shared + exclusive > 0 || lock(&self.file, F_OFD_SETLK, F_RDLCK, byte)?
            }
            LockMode::Exclusive => exclusive > 0 || lock(&self.file, F_OFD_SETLK, F_WRLCK, byte)?,
        };
        if !is_free {
            return Ok(None);
        }
        held.entry(byte).or_default()[mode as usize] += 1;
        drop(held);
        // A task says what it uses while it shares this lock, so none can begin from here on.
        let guard = TargetLock {
            locks: self,
            byte,
            mode,
        };
        let in_use = self.in_use.as_ref().filter(|_| mode == LockMode::Exclusive);
        Ok(in_use
            .map_or(Ok(true), |file| lock(file, libc::F_GETLK, F_WRLCK, byte))?
            .then_some(guard))
    }

    /// All or none: whoever builds one of them may need to change another first.
    pub(crate) fn share_all(
        &'a self,
        labels: &[&str],
        aside: Aside<'_>,
    ) -> Result<Vec<TargetLock<'a>>, ActionError> {
        let share = |label| self.try_take(label, LockMode::Shared);
        loop {
            let mut guards = Vec::new();
            while let Some(label) = labels.get(guards.len())
                && let Some(guard) = share(label).cannot("lock the checkout")?
            {
                guards.push(guard);
            }
            let Some(busy) = labels.get(guards.len()) else {
                return Ok(guards);
            };
            drop(guards);
            let (what, mut waited) = (format!("another graph that is building {busy}"), Ok(()));
            aside(&mut || waited = self.wait(&what, || Ok(share(busy)?.is_some())));
            waited?;
        }
    }

    pub(crate) fn begin_use(&self) -> io::Result<InUse> {
        Ok(InUse {
            file: open(self.root, IN_USE_FILE)?,
            bytes: Vec::new(),
        })
    }
}

impl InUse {
    /// The caller shares the target's lock.
    pub(crate) fn add(&mut self, label: &str) -> io::Result<()> {
        self.bytes.push(byte_of(label));
        lock(&self.file, F_OFD_SETLK, F_RDLCK, byte_of(label)).map(drop)
    }

    /// For a program that takes this process's place. The locks become the kind that belongs to a
    /// process, so that a daemon which it starts does not keep them.
    pub fn keep_across_exec(self) -> io::Result<()> {
        for &byte in &self.bytes {
            lock(&self.file, F_SETLK, F_RDLCK, byte)?;
            lock(&self.file, F_OFD_SETLK, F_UNLCK, byte)?;
        }
        rustix::io::fcntl_setfd(&self.file, rustix::io::FdFlags::empty())?;
        mem::forget(self.file);
        Ok(())
    }
}

impl Drop for TargetLock<'_> {
    fn drop(&mut self) {
        let mut held = self.locks.held.lock();
        let counts = held.get_mut(&self.byte).expect("it was counted");
        counts[self.mode as usize] -= 1;
        let kind = match *counts {
            [0, 0] => {
                held.remove(&self.byte);
                F_UNLCK
            }
            [_, 0] if self.mode == LockMode::Exclusive => F_RDLCK,
            _ => return,
        };
        _ = lock(&self.locks.file, F_OFD_SETLK, kind, self.byte);
    }
}

impl Drop for Locks<'_> {
    fn drop(&mut self) {
        // The sweeper has a copy of the descriptor, and may not have ended yet.
        self.let_clean();
    }
}
