//! Keeps a thousand actions that need one board from starting a thousand supervisors.

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;

/// How many of a build's equal requests stand in the host's queue at once.
const QUEUED: usize = 16;

/// Counts the waiting requests by the boards that they ask for.
#[derive(Default)]
pub(crate) struct Gate {
    waiting: Mutex<FxHashMap<Vec<Vec<String>>, usize>>,
    has_room: Condvar,
}

impl Gate {
    pub(crate) fn pass<T>(&self, boards: &[Vec<String>], wait: impl FnOnce() -> T) -> T {
        let mut waiting = self.waiting.lock();
        self.has_room
            .wait_while(&mut waiting, |waiting| waiting.get(boards) == Some(&QUEUED));
        *waiting.entry(boards.to_vec()).or_default() += 1;
        drop(waiting);
        let result = wait();
        *self.waiting.lock().entry(boards.to_vec()).or_default() -= 1;
        self.has_room.notify_all();
        result
    }
}
