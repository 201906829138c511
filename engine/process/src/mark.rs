//! A number that tells which slot started a process, however far it has strayed.
//!
//! It is kept in the soft `RLIMIT_LOCKS`, which Linux has not enforced since 2.4. Unlike a session
//! or a variable, that survives `setsid`, `env -i` and a rewritten process title, and it can be
//! read with one system call, from a zombie too.

use parking_lot::Mutex;
use std::hash::{BuildHasher, RandomState};
use std::num::ParseIntError;
use std::ptr;
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, io};

use rustix::process::{Pid, Resource, Rlimit, getpid, setrlimit};

/// The top byte, which no limit that a person has set would have.
const SIGNATURE: u64 = 0x67;
const SIGNATURE_SHIFT: u32 = 56;
const SLOT_BITS: u32 = 16;
const SLOT_MASK: u64 = (1 << SLOT_BITS) - 1;

/// The other owners whose marks this process has given.
static BORROWED: Mutex<Vec<Owner>> = Mutex::new(Vec::new());

/// From the top: the signature, the process that owns the slot, and the slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark(u64);

/// The part of a mark that all slots of one process share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner(u64);

impl Owner {
    pub(crate) fn this_process() -> Self {
        static OWNER: LazyLock<Owner> = LazyLock::new(|| {
            let random = RandomState::new().hash_one(getpid()) >> (64 - SIGNATURE_SHIFT);
            Mark(SIGNATURE << SIGNATURE_SHIFT | random).owner()
        });
        *OWNER
    }
}

impl Mark {
    pub(crate) fn for_new_slot() -> Self {
        static SLOTS: AtomicU64 = AtomicU64::new(0);
        Self(Owner::this_process().0 | SLOTS.fetch_add(1, Ordering::Relaxed) & SLOT_MASK)
    }

    /// For a slot whose processes are swept with another process's.
    pub(crate) fn on_trail(trail: &str) -> io::Result<Self> {
        let owner: Owner = trail.parse().map_err(io::Error::other)?;
        BORROWED.lock().push(owner);
        Ok(Self(owner.0 | Self::for_new_slot().0 & SLOT_MASK))
    }

    /// Whether a slot of this process gave it.
    pub(crate) fn is_given_here(self) -> bool {
        self.owner() == Owner::this_process() || BORROWED.lock().contains(&self.owner())
    }

    pub(crate) fn of(pid: Pid) -> Option<Self> {
        let mut limit = libc::rlimit64 {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the call only writes `limit`.
        let result = unsafe {
            libc::prlimit64(
                pid.as_raw_pid(),
                libc::RLIMIT_LOCKS,
                ptr::null(),
                &raw mut limit,
            )
        };
        (result == 0 && limit.rlim_cur >> SIGNATURE_SHIFT == SIGNATURE)
            .then_some(Self(limit.rlim_cur))
    }

    pub(crate) fn owner(self) -> Owner {
        Owner(self.0 & !SLOT_MASK)
    }

    /// Marks the calling process and all that it starts. Does not allocate.
    pub(crate) fn wear(self) {
        // Under a lowered hard limit this fails, and only its session identifies the process.
        let _ = setrlimit(
            Resource::Locks,
            Rlimit {
                current: Some(self.0),
                maximum: None,
            },
        );
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for Owner {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}
