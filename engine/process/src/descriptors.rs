//! Room for the descriptors that many jobs at once hold open.

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Their tokens must fit in the smallest pipe.
const MOST_JOBS: usize = 4096;
const FOR_THE_BUILD: u64 = 64;
const FOR_EACH_JOB: u64 = 12;

/// Returns how many of these jobs there is room for, and at least one.
///
/// Call it before starting a thread too: from then on, the kernel takes milliseconds to grow the
/// table.
pub fn make_room_for_jobs(jobs: usize) -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wished = FOR_THE_BUILD + FOR_EACH_JOB * jobs.clamp(1, MOST_JOBS) as u64;
    let room = wished.min(maximum.unwrap_or(wished));
    if current.is_some_and(|current| current < room) {
        let current = Some(room);
        _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
    _ = fcntl_dupfd_cloexec(std::io::stderr(), room as i32 - 1);
    (room.saturating_sub(FOR_THE_BUILD) / FOR_EACH_JOB).max(1) as usize
}
