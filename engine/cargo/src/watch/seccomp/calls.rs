//! The system calls that name a file, and the seccomp filter that stops a process at them.

use super::Verb::{self, Look, Read, Run, Write};
use super::checked;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, c_ulong};
use libc::{seccomp_data, sock_filter};
use std::io;
use std::mem::offset_of;

/// `AUDIT_ARCH_*`: the ELF machine, with the bits for 64-bit and little-endian.
pub(super) const ARCHITECTURE: u32 = 0xc000_0000
    | cfg_select! {
        target_arch = "x86_64" => 62,
        target_arch = "aarch64" => 183,
        target_arch = "riscv64" => 243,
    };

/// One path among a call's arguments, which are counted from 0.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) number: c_long,
    pub(super) verb: Verb,
    /// The descriptor that a relative path starts from, unless that is the current folder.
    pub(super) folder: Option<usize>,
    pub(super) path: usize,
    /// The `O_*` flags of a [`Read`], or the `AT_*` flags of a [`Look`].
    pub(super) flags: Option<usize>,
}

const fn plain(number: c_long, verb: Verb, path: usize) -> Call {
    Call {
        number,
        verb,
        folder: None,
        path,
        flags: None,
    }
}

/// The `…at` form, where the descriptor comes just before the path.
const fn at(number: c_long, verb: Verb, path: usize) -> Call {
    let mut call = plain(number, verb, path);
    call.folder = Some(path - 1);
    call
}

impl Call {
    const fn flags(mut self, argument: usize) -> Self {
        self.flags = Some(argument);
        self
    }
}

/// The ways to a file's content, or to whether it is there.
pub(super) const USUAL: &[Call] = &[
    at(libc::SYS_openat, Read, 1).flags(2),
    at(libc::SYS_openat2, Read, 1),
    plain(libc::SYS_execve, Run, 0),
    at(libc::SYS_execveat, Run, 1),
    at(libc::SYS_statx, Look, 1).flags(2),
    at(libc::SYS_newfstatat, Look, 1).flags(3),
    at(libc::SYS_faccessat, Look, 1),
    at(libc::SYS_faccessat2, Look, 1),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_open, Read, 0).flags(1),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_stat, Look, 0),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_lstat, Look, 0),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_access, Look, 0),
];

/// What a compiler does hundreds of times to its own files, and a build script to any.
pub(super) const HOUSEKEEPING: &[Call] = &[
    at(libc::SYS_readlinkat, Look, 1),
    at(libc::SYS_mkdirat, Verb::MakeFolder, 1),
    at(libc::SYS_symlinkat, Write, 2),
    at(libc::SYS_linkat, Look, 1),
    at(libc::SYS_linkat, Write, 3),
    at(libc::SYS_renameat2, Look, 1),
    at(libc::SYS_renameat2, Write, 3),
    #[cfg(not(target_arch = "riscv64"))]
    at(libc::SYS_renameat, Look, 1),
    #[cfg(not(target_arch = "riscv64"))]
    at(libc::SYS_renameat, Write, 3),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_readlink, Look, 0),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_creat, Write, 0),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_mkdir, Verb::MakeFolder, 0),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_symlink, Write, 1),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_link, Look, 0),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_link, Write, 1),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_rename, Look, 0),
    #[cfg(target_arch = "x86_64")]
    plain(libc::SYS_rename, Write, 1),
];

/// Makes this thread and all that it starts stop, in the way `how`, at `calls`, and at those whose
/// paths cannot be seen: io_uring's and another architecture's.
pub(super) fn stop_at(calls: &[Call], how: u32, flags: c_ulong) -> io::Result<i64> {
    let instruction = |code: u32, k: u32, jt: u8, jf: u8| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip =
        |test, value, then, otherwise| instruction(BPF_JMP | test | BPF_K, value, then, otherwise);
    let [stop, pass] =
        [how, libc::SECCOMP_RET_ALLOW].map(|verdict| instruction(BPF_RET | BPF_K, verdict, 0, 0));

    let mut filter = vec![
        load(offset_of!(seccomp_data, arch)),
        skip(BPF_JEQ, ARCHITECTURE, 1, 0),
        stop,
        load(offset_of!(seccomp_data, nr)),
        skip(BPF_JEQ, libc::SYS_io_uring_setup as u32, 0, 1),
        stop,
    ];
    for call in calls {
        let body = match (call.verb, call.flags) {
            // This is how `fstat` is spelt, of a file that has been opened already.
            (Look, Some(flags)) => &[
                load(offset_of!(seccomp_data, args) + flags * size_of::<u64>()),
                skip(BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1),
                pass,
                stop,
            ][..],
            _ => &[stop],
        };
        filter.push(skip(BPF_JEQ, call.number as u32, 0, body.len() as u8));
        filter.extend(body);
    }
    filter.push(pass);

    rustix::thread::set_no_new_privs(true)?;
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only copies `program` and `filter`, which outlive the call.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })
}
