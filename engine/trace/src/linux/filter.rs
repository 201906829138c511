//! The seccomp filters that stop a process for the tracer.

use super::registers::ARCHITECTURE;
use super::syscalls::{AFFINITY, Flags, HIDING, LISTING, WRITING, path_arguments};
use crate::Operation;
use graph_preload::UNSEEN;
use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long};
use libc::{seccomp_data, sock_filter};
use std::mem::offset_of;

/// Without it, older kernels turn on mitigations that slow the whole process.
pub(super) const FLAGS: u64 = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
/// What the preloaded library may ask unseen.
const PRELOADED: [c_long; 5] = [
    libc::SYS_faccessat,
    libc::SYS_newfstatat,
    libc::SYS_openat,
    libc::SYS_readlinkat,
    libc::SYS_statx,
];
/// From here on, numbers are those of the x32 ABI.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;

const fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    }
}

const STOP: sock_filter = instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_TRACE, 0, 0);
const PASS: sock_filter = instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0)
}

/// Its low half.
fn argument(index: usize) -> sock_filter {
    load(offset_of!(seccomp_data, args) + index * size_of::<u64>())
}

/// Skips one of two numbers of instructions, by whether the test holds.
fn skip(test: u32, value: u32, then: u8, otherwise: u8) -> sock_filter {
    instruction(BPF_JMP | test | BPF_K, value, then, otherwise)
}

/// Runs each call's instructions, and passes all other calls of this architecture.
fn filter(cases: impl Iterator<Item = (c_long, Vec<sock_filter>)>) -> Vec<sock_filter> {
    let mut filter = vec![
        load(offset_of!(seccomp_data, arch)),
        skip(BPF_JEQ, ARCHITECTURE, 1, 0),
        STOP,
        load(offset_of!(seccomp_data, nr)),
        skip(BPF_JGE, FOREIGN_NUMBERS, 0, 1),
        STOP,
    ];
    for (number, body) in cases {
        filter.push(skip(BPF_JEQ, number as u32, 0, body.len() as u8));
        filter.extend(body);
    }
    filter.push(PASS);
    filter
}

/// For every traced process.
pub(super) fn for_paths() -> Vec<sock_filter> {
    let paths = path_arguments().map(|call| {
        let body = match (call.operation, call.flags) {
            // This is how `fstat` is spelt, of a file that has been opened already.
            (Operation::Stat, Flags::At(flags)) => vec![
                argument(0),
                skip(BPF_JEQ, libc::AT_FDCWD as u32, 3, 0),
                argument(flags),
                skip(BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1),
                PASS,
                STOP,
            ],
            _ => vec![STOP],
        };
        let unseen = [argument(0), skip(BPF_JEQ, UNSEEN as u32, 0, 1), PASS];
        let unseen = unseen
            .into_iter()
            .filter(|_| PRELOADED.contains(&call.number));
        (call.number, unseen.chain(body).collect())
    });
    let always = [
        libc::SYS_connect,
        libc::SYS_io_uring_setup,
        libc::SYS_ptrace,
        libc::SYS_seccomp,
    ];
    let always = (always.iter().chain(AFFINITY).chain(HIDING))
        .chain(LISTING.iter().map(|(number, _)| number));
    let escapes = skip(BPF_JSET, libc::CLONE_UNTRACED as u32, 0, 1);
    let clone = (libc::SYS_clone, vec![argument(0), escapes, STOP, PASS]);
    let adds_a_filter = skip(BPF_JEQ, libc::PR_SET_SECCOMP as u32, 0, 1);
    let prctl = (
        libc::SYS_prctl,
        vec![argument(0), adds_a_filter, STOP, PASS],
    );
    filter(
        paths
            .chain(always.map(|&it| (it, vec![STOP])))
            .chain([clone, prctl]),
    )
}

/// Added for a process whose output and exit are watched too.
pub(super) fn for_output(any_descriptor: bool) -> Vec<sock_filter> {
    let writes = WRITING
        .iter()
        .map(|&(number, descriptor)| match any_descriptor {
            true => (number, vec![STOP]),
            false => (
                number,
                vec![argument(descriptor), skip(BPF_JGE, 3, 1, 0), STOP, PASS],
            ),
        });
    filter(writes.chain([(libc::SYS_exit_group, vec![STOP])]))
}
