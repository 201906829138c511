//! The system calls that a traced process is stopped at.

use crate::Operation::{self, Change, Look, Make, Move, Read, Remove, Replace, Run, Stat};
use libc::c_long;

/// One path among a call's arguments, which are counted from 0.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    pub number: c_long,
    pub operation: Operation,
    /// The descriptor that a relative path starts from, unless that is the current folder.
    pub folder: Option<usize>,
    pub path: usize,
    pub flags: Flags,
}

/// What decides whether a symlink at the path's end is followed, and may change the operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flags {
    Follows,
    Stays,
    /// `O_*`, in this argument.
    Open(usize),
    /// A `struct open_how`.
    OpenHow(usize),
    /// `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    At(usize),
    /// `AT_SYMLINK_FOLLOW`.
    Link(usize),
    /// The argument is no path, but an open file.
    Descriptor,
    /// `RENAME_*`.
    Rename(usize),
}

use Flags::{At, Descriptor, Follows, Link, Open, OpenHow, Rename, Stays};

const fn plain(number: c_long, operation: Operation, path: usize, flags: Flags) -> PathArgument {
    PathArgument {
        number,
        operation,
        folder: None,
        path,
        flags,
    }
}

/// The `…at` form, where the descriptor comes just before the path.
const fn at(number: c_long, operation: Operation, path: usize, flags: Flags) -> PathArgument {
    PathArgument {
        folder: Some(path - 1),
        ..plain(number, operation, path, flags)
    }
}

const FCHMODAT2: c_long = 452;

#[rustfmt::skip]
const EVERYWHERE: &[PathArgument] = &[
    at(libc::SYS_openat, Read, 1, Open(2)),
    at(libc::SYS_newfstatat, Stat, 1, At(3)),
    at(libc::SYS_statx, Stat, 1, At(2)),
    at(libc::SYS_readlinkat, Look, 1, Stays),
    at(libc::SYS_faccessat, Look, 1, Follows),
    at(libc::SYS_faccessat2, Look, 1, At(3)),
    at(libc::SYS_openat2, Read, 1, OpenHow(2)),
    plain(libc::SYS_execve, Run, 0, Follows),
    at(libc::SYS_execveat, Run, 1, At(4)),
    plain(libc::SYS_chdir, Look, 0, Follows),
    plain(libc::SYS_statfs, Look, 0, Follows),
    plain(libc::SYS_getxattr, Look, 0, Follows),
    plain(libc::SYS_lgetxattr, Look, 0, Stays),
    plain(libc::SYS_listxattr, Look, 0, Follows),
    plain(libc::SYS_llistxattr, Look, 0, Stays),
    plain(libc::SYS_inotify_add_watch, Look, 1, Follows),
    at(libc::SYS_name_to_handle_at, Look, 1, Link(4)),
    at(libc::SYS_mkdirat, Make, 1, Stays),
    at(libc::SYS_mknodat, Make, 1, Stays),
    at(libc::SYS_symlinkat, Make, 2, Stays),
    at(libc::SYS_linkat, Read, 1, Link(4)),
    at(libc::SYS_linkat, Make, 3, Stays),
    at(libc::SYS_unlinkat, Remove, 1, Stays),
    at(libc::SYS_renameat2, Move, 1, Stays),
    at(libc::SYS_renameat2, Replace, 3, Rename(4)),
    at(RENAMEAT, Move, 1, Stays),
    at(RENAMEAT, Replace, 3, Stays),
    plain(libc::SYS_truncate, Change, 0, Follows),
    plain(libc::SYS_fchmod, Change, 0, Descriptor),
    at(libc::SYS_fchmodat, Change, 1, Follows),
    at(FCHMODAT2, Change, 1, At(3)),
    at(libc::SYS_fchownat, Change, 1, At(4)),
    at(libc::SYS_utimensat, Change, 1, At(3)),
];

#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;
#[cfg(target_arch = "aarch64")]
const OLDER: &[PathArgument] = &[];
#[cfg(target_arch = "aarch64")]
pub(super) const LISTING: &[(c_long, usize)] = &[(libc::SYS_getdents64, 19)];

#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = libc::SYS_renameat;
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER: &[PathArgument] = &[
    plain(libc::SYS_access, Look, 0, Follows),
    plain(libc::SYS_readlink, Look, 0, Stays),
    plain(libc::SYS_open, Read, 0, Open(1)),
    plain(libc::SYS_stat, Stat, 0, Follows),
    plain(libc::SYS_lstat, Stat, 0, Stays),
    plain(libc::SYS_creat, Replace, 0, Follows),
    plain(libc::SYS_mkdir, Make, 0, Stays),
    plain(libc::SYS_mknod, Make, 0, Stays),
    plain(libc::SYS_symlink, Make, 1, Stays),
    plain(libc::SYS_link, Read, 0, Stays),
    plain(libc::SYS_link, Make, 1, Stays),
    plain(libc::SYS_unlink, Remove, 0, Stays),
    plain(libc::SYS_rmdir, Remove, 0, Stays),
    plain(libc::SYS_rename, Move, 0, Stays),
    plain(libc::SYS_rename, Replace, 1, Stays),
    plain(libc::SYS_chmod, Change, 0, Follows),
    plain(libc::SYS_chown, Change, 0, Follows),
    plain(libc::SYS_lchown, Change, 0, Stays),
    plain(libc::SYS_utime, Change, 0, Follows),
    plain(libc::SYS_utimes, Change, 0, Follows),
    at(libc::SYS_futimesat, Change, 1, Follows),
];
/// The calls that list a folder, each with the offset of the name in its entries.
#[cfg(target_arch = "x86_64")]
pub(super) const LISTING: &[(c_long, usize)] =
    &[(libc::SYS_getdents64, 19), (libc::SYS_getdents, 18)];

pub(super) fn path_arguments() -> impl Iterator<Item = &'static PathArgument> + Clone {
    EVERYWHERE.iter().chain(OLDER)
}

pub(super) const AFFINITY: &[c_long] = &[libc::SYS_sched_getaffinity, libc::SYS_sched_setaffinity];

/// After these, a path no longer means to the tracer what it means to the process.
pub(super) const HIDING: &[c_long] = &[
    libc::SYS_chroot,
    libc::SYS_pivot_root,
    libc::SYS_mount,
    libc::SYS_move_mount,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
];

#[cfg(target_arch = "aarch64")]
const SENDFILE: c_long = 71;
#[cfg(target_arch = "x86_64")]
const SENDFILE: c_long = libc::SYS_sendfile;

/// The calls that write to a descriptor, each with the argument that holds it.
pub(super) const WRITING: &[(c_long, usize)] = &[
    (libc::SYS_write, 0),
    (libc::SYS_writev, 0),
    (libc::SYS_pwrite64, 0),
    (libc::SYS_pwritev, 0),
    (libc::SYS_pwritev2, 0),
    (libc::SYS_vmsplice, 0),
    (SENDFILE, 0),
    (libc::SYS_tee, 1),
    (libc::SYS_splice, 2),
    (libc::SYS_copy_file_range, 2),
];
