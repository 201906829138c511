//! A parallel map over plain scoped threads.
//!
//! A work-stealing pool would not do: it may start one salsa query on a thread that is in the
//! middle of another, which salsa forbids. It also costs more to start than a small build takes.

use parking_lot::Mutex;
use std::sync::LazyLock;
use std::thread;

/// How many this process may run on.
pub static CORES: LazyLock<usize> =
    LazyLock::new(|| rustix::thread::sched_getaffinity(None).map_or(1, |set| set.count() as usize));

/// Maps `items` in order. Threads take `grain` items at a time, and each has a state of its own.
pub fn map_with<'a, T: Sync, S, R: Send>(
    items: &'a [T],
    grain: usize,
    new_state: impl Fn() -> S + Sync,
    map: impl Fn(&mut S, &'a T) -> R + Sync,
) -> Vec<R> {
    let chunks = items.len().div_ceil(grain);
    if chunks <= 1 || *CORES == 1 {
        let mut state = new_state();
        return items.iter().map(|item| map(&mut state, item)).collect();
    }
    // Results go straight to their places, since touching fresh memory costs more than most maps.
    let mut results = Vec::with_capacity(items.len());
    let unclaimed = Mutex::new(
        items
            .chunks(grain)
            .zip(results.spare_capacity_mut().chunks_mut(grain)),
    );
    let claim = || unclaimed.lock().next();
    let work = || {
        let mut state = new_state();
        while let Some((chunk, places)) = claim() {
            for (item, place) in chunk.iter().zip(places) {
                place.write(map(&mut state, item));
            }
        }
    };
    thread::scope(|scope| {
        // At a limit on processes, this thread does the work of those that could not start.
        (1..chunks.min(*CORES)).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work));
        work();
    });
    // SAFETY: every chunk has been written, or else a panic has left this function.
    unsafe { results.set_len(items.len()) };
    results
}

/// [`map_with`], with no state.
pub fn map<'a, T: Sync, R: Send>(
    items: &'a [T],
    grain: usize,
    map: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    map_with(items, grain, || (), |(), item| map(item))
}
