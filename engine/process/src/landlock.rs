//! The three system calls of Landlock.
//!
//! The `landlock` crate checks each rule's file with `fstat` and consumes a ruleset to apply it.
//! Here rules are paid for once an action, and a ruleset is applied many times, in a child that
//! may not allocate.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::LazyLock;

pub(crate) const WRITE_FILE: u64 = 1 << 1;
pub(crate) const READ_FILE: u64 = 1 << 2;
/// Removing files and folders, and making each of the seven kinds.
pub(crate) const CHANGE_FOLDER: u64 = 0x1ff << 4;
/// Moving or linking between folders. Denied wherever a ruleset does not grant it.
pub(crate) const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const BIND_AND_CONNECT_TCP: u64 = 0b11;

const ASK_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;

/// The kernel's Landlock ABI, or -1 if it has none.
pub(crate) static ABI: LazyLock<libc::c_long> = LazyLock::new(|| {
    // SAFETY: with this flag the call reads no memory.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            ptr::null::<u8>(),
            0usize,
            ASK_VERSION,
        )
    }
});

/// All that can be done to a file's contents.
pub(crate) fn change_file() -> u64 {
    READ_FILE | WRITE_FILE | if *ABI >= 3 { TRUNCATE } else { 0 }
}

/// All that can be done beneath a folder.
pub(crate) fn change_tree() -> u64 {
    change_file() | CHANGE_FOLDER | REFER
}

#[repr(C, packed)]
struct PathBeneath {
    rights: u64,
    parent: RawFd,
}

/// One layer of rules. A process may do only what all its layers allow.
#[derive(Debug)]
pub(crate) struct Ruleset(OwnedFd);

impl Ruleset {
    /// A layer that denies `rights` wherever they are not allowed later.
    pub(crate) fn new(rights: u64, deny_tcp: bool) -> io::Result<Self> {
        let network = if deny_tcp && *ABI >= 4 {
            BIND_AND_CONNECT_TCP
        } else {
            0
        };
        let handled = [rights, network];
        // SAFETY: `handled` is laid out as the start of `landlock_ruleset_attr`, and its size
        // goes with it. The call returns a new descriptor, which nothing else owns.
        unsafe {
            let size = size_of_val(&handled);
            let fd = libc::syscall(
                libc::SYS_landlock_create_ruleset,
                &raw const handled,
                size,
                0,
            );
            Ok(Self(OwnedFd::from_raw_fd(check(fd)? as RawFd)))
        }
    }

    /// Allows `rights` on a file, or beneath a folder. A folder's rights on a file are `EINVAL`.
    pub(crate) fn allow(&self, place: impl AsFd, rights: u64) -> io::Result<()> {
        let parent = place.as_fd().as_raw_fd();
        let rule = PathBeneath { rights, parent };
        let ruleset = self.0.as_raw_fd();
        // SAFETY: `rule` is laid out as `landlock_path_beneath_attr`.
        let result = unsafe {
            libc::syscall(
                libc::SYS_landlock_add_rule,
                ruleset,
                RULE_PATH_BENEATH,
                &raw const rule,
                0,
            )
        };
        check(result).map(drop)
    }

    /// Binds the calling thread, and all that it starts, for good. Does not allocate.
    pub(crate) fn enforce(&self) -> io::Result<()> {
        // SAFETY: the call reads no memory.
        let result =
            unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.0.as_raw_fd(), 0) };
        check(result).map(drop)
    }
}

/// The result of a C call that returns -1 and sets `errno` on failure.
pub(crate) fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
