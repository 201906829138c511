//! One limit on parallel jobs, shared with any make above and any make or Cargo below.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;
use std::{env, io};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{EventfdFlags, eventfd};

use crate::jobserver::Jobserver;
use crate::makeflags::{jobserver_address, stated_jobs};
use crate::readable;
use crate::{Cancel, make_room_for_jobs};

/// In the order in which Cargo heeds them.
const VARIABLES: [&str; 2] = ["CARGO_MAKEFLAGS", "MAKEFLAGS"];
/// How soon a thread that is not first in line notices that it is cancelled.
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// The right to run jobs. Clones share it.
#[derive(Clone)]
pub struct JobSlots(Arc<SlotPool>);

/// The right to run one job, given back when dropped.
pub struct Token(Arc<SlotPool>);

struct SlotPool {
    server: Jobserver,
    is_own_server: bool,
    /// A make above has a jobserver, but did not pass it on.
    is_cut_off: bool,
    limit: usize,
    state: Mutex<SlotsInUse>,
    line_moved: Condvar,
    gathering: Mutex<()>,
    /// Wakes the first in line, which waits on the pipe, when the implicit token comes free.
    became_idle: OwnedFd,
}

#[derive(Default)]
struct SlotsInUse {
    /// Whether the one job that needs no byte from the pipe is running.
    is_busy: bool,
    /// The bytes taken for the other jobs.
    taken: Vec<u8>,
    line: VecDeque<ThreadId>,
}

impl JobSlots {
    /// Serves `jobs` slots. Without a number, joins a make above, or else serves one for each core.
    pub fn new(jobs: Option<usize>) -> io::Result<Self> {
        let variables = VARIABLES.iter().filter(|_| jobs.is_none());
        let flags: Vec<String> = variables.flat_map(env::var).collect();
        let join = |flags: &String| Some((Jobserver::join(flags)?, stated_jobs(flags)));
        let above = flags.iter().find_map(join);
        let is_own_server = above.is_none();
        let is_cut_off = is_own_server && flags.iter().any(|it| jobserver_address(it).is_some());
        let (server, jobs) = above.map_or((None, jobs), |(server, jobs)| (Some(server), jobs));
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        let limit = make_room_for_jobs(jobs.unwrap_or_else(cores));
        Ok(Self(Arc::new(SlotPool {
            server: server.map_or_else(|| Jobserver::serve(limit - 1), Ok)?,
            is_own_server,
            is_cut_off,
            limit,
            state: Mutex::default(),
            line_moved: Condvar::new(),
            gathering: Mutex::default(),
            became_idle: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        })))
    }

    /// The most jobs that can ever run at once.
    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// Whether these slots come on top of those of a make above, which it could not reach.
    pub fn is_cut_off(&self) -> bool {
        self.0.is_cut_off
    }

    /// Waits for a slot, first come first served. `None` if cancelled.
    pub fn acquire(&self, cancel: &Cancel) -> Option<Token> {
        let shared = &self.0;
        let me = thread::current().id();
        let mut state = shared.state.lock();
        state.line.push_back(me);
        let token = loop {
            if cancel.is_cancelled() {
                break None;
            } else if state.line.front() != Some(&me) {
                shared.line_moved.wait_for(&mut state, CANCEL_CHECK);
            } else if state.try_take(&shared.server) {
                break Some(Token(Arc::clone(shared)));
            } else {
                MutexGuard::unlocked(&mut state, || shared.wait_for_change(cancel));
            }
        };
        state.line.retain(|&waiter| waiter != me);
        shared.line_moved.notify_all();
        token
    }

    /// Waits for `count` slots, or for all that there are. `None` if cancelled.
    pub fn acquire_several(&self, count: usize, cancel: &Cancel) -> Option<Vec<Token>> {
        // Two that each had a part of their slots would wait for each other.
        let _turn = (count > 1).then(|| self.0.gathering.lock());
        (0..count.clamp(1, self.limit()))
            .map(|_| self.acquire(cancel))
            .collect()
    }

    /// The variable that leads Cargo here, and a `graph` below. It differs between builds, so it
    /// belongs in no key.
    pub fn variable(&self) -> (String, String) {
        (VARIABLES[0].to_owned(), self.0.server.flags(self.0.limit))
    }

    /// The `MAKEFLAGS` that lead make and ninja here. They also make any make parallel.
    pub fn make_flags(&self) -> String {
        self.0.server.flags_with_path(self.0.limit)
    }

    /// The numbers under which a command inherits the jobserver.
    pub fn descriptor_numbers(&self) -> [i32; 2] {
        self.0.server.ends.each_ref().map(AsRawFd::as_raw_fd)
    }

    pub(crate) fn descriptors(&self) -> &[OwnedFd] {
        &self.0.server.ends
    }
}

impl SlotPool {
    fn wait_for_change(&self, cancel: &Cancel) {
        let events = [
            self.became_idle.as_fd(),
            self.server.as_fd(),
            cancel.as_fd(),
        ];
        if let Ok([true, ..]) = readable(events, None) {
            let _ = rustix::io::read(&self.became_idle, &mut [0; 8]);
        }
    }
}

impl SlotsInUse {
    fn try_take(&mut self, server: &Jobserver) -> bool {
        if !self.is_busy {
            self.is_busy = true;
            return true;
        }
        server
            .try_take()
            .map(|byte| self.taken.push(byte))
            .is_some()
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        let shared = &self.0;
        let mut state = shared.state.lock();
        // Bytes go back first, whichever job took them: other processes cannot use the implicit
        // token.
        if let Some(byte) = state.taken.pop() {
            return shared.server.give_back(byte);
        }
        state.is_busy = false;
        if shared.is_own_server {
            // Nothing runs, so any token that is missing died with a killed make.
            let _ = shared.server.refill(shared.limit - 1);
        }
        if !state.line.is_empty() {
            let _ = rustix::io::write(&shared.became_idle, &1u64.to_ne_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_for_line(slots: &JobSlots, length: usize) {
        while slots.0.state.lock().line.len() != length {
            thread::yield_now();
        }
    }

    #[test]
    fn waiters_are_served_in_order() {
        let (slots, cancel) = (JobSlots::new(Some(1)).unwrap(), Cancel::new());
        let served = Mutex::new(Vec::new());
        thread::scope(|scope| {
            let _held = slots.acquire(&cancel);
            for waiter in 0..5 {
                let (slots, cancel, served) = (&slots, &cancel, &served);
                scope.spawn(move || {
                    let _token = slots.acquire(cancel).unwrap();
                    served.lock().push(waiter);
                });
                wait_for_line(slots, waiter + 1);
            }
        });
        assert_eq!(served.into_inner(), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn a_waiter_can_be_cancelled_anywhere_in_the_line() {
        let slots = JobSlots::new(Some(1)).unwrap();
        let _held = slots.acquire(&Cancel::new());
        let (first, second) = (Cancel::new(), Cancel::new());
        thread::scope(|scope| {
            let front = scope.spawn(|| slots.acquire(&first));
            wait_for_line(&slots, 1);
            let back = scope.spawn(|| slots.acquire(&second));
            wait_for_line(&slots, 2);
            second.cancel();
            assert!(back.join().unwrap().is_none());
            first.cancel();
            assert!(front.join().unwrap().is_none());
        });
    }

    #[test]
    fn tokens_that_died_with_a_child_come_back() {
        let slots = JobSlots::new(Some(3)).unwrap();
        let take_all = || std::iter::from_fn(|| slots.0.server.try_take()).count();
        let token = slots.acquire(&Cancel::new());
        assert_eq!(take_all(), 2);
        drop(token);
        assert_eq!(take_all(), 2);
    }
}
