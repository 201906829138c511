//! The soft resource limits that a command starts with, and those that it sets for itself.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ptr;

/// The soft limits of a confined command, which differ most from shell to shell.
const USUAL: [(Resource, u64); 2] = [(Resource::Stack, 8 << 20), (Resource::Nofile, 65536)];
/// These are the same on all machines, unless someone has set them.
const ALIKE: [Resource; 5] = [
    Resource::As,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Stack,
];
/// These follow the machine's size or its set-up.
const DIFFERING: [Resource; 8] = [
    Resource::Core,
    Resource::Memlock,
    Resource::Msgqueue,
    Resource::Nice,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Rtprio,
    Resource::Sigpending,
];

fn at_start(resource: Resource, is_confined: bool) -> Rlimit {
    let mut limit = getrlimit(resource);
    if let Some(&(_, usual)) = USUAL.iter().find(|it| is_confined && it.0 == resource) {
        limit.current = Some(limit.maximum.map_or(usual, |it| it.min(usual)));
    }
    limit
}

/// It makes only system calls.
pub(crate) fn set_usual() -> rustix::io::Result<()> {
    (USUAL.iter()).try_for_each(|&(resource, _)| setrlimit(resource, at_start(resource, true)))
}

/// The soft limits on memory, time and files' sizes that a confined command starts with.
pub fn usual_limits() -> [Option<u64>; 5] {
    ALIKE.map(|resource| at_start(resource, true).current)
}

/// The soft limits of a command's process, without those that only tell machines apart.
pub fn soft_limits(process: i32, is_confined: bool) -> Vec<Option<u64>> {
    let now = |resource: Resource| {
        let mut limit = libc::rlimit64 {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: it only writes to `limit`.
        unsafe { libc::prlimit64(process, resource as _, ptr::null(), &raw mut limit) };
        Some(limit.rlim_cur)
    };
    let if_set = |resource| {
        let given = at_start(resource, is_confined).current.unwrap_or(u64::MAX);
        now(resource).filter(|it| *it != given)
    };
    (ALIKE.map(now).into_iter().chain(DIFFERING.map(if_set))).collect()
}
