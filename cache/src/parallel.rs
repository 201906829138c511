//! A parallel map over plain scoped threads.
//!
//! A work-stealing pool would not do: it may start one salsa query on a thread that is in the
//! middle of another, which salsa forbids. It also costs more to start than a small build takes.

use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// How many this process may keep busy, also under a container's quota.
pub static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// How many threads are helping with maps, which all share one budget.
static HELPERS: AtomicUsize = AtomicUsize::new(0);

/// A part of that budget.
struct Permit;

impl Permit {
    fn take() -> Option<Self> {
        let add = |helpers| (helpers + 1 < *CORES).then_some(helpers + 1);
        HELPERS
            .fetch_update(Relaxed, Relaxed, add)
            .ok()
            .map(|_| Self)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        HELPERS.fetch_sub(1, Relaxed);
    }
}

/// A kernel may start a thread on its parent's core, and leave it waiting there for milliseconds.
fn leave_core(parents: usize) -> rustix::io::Result<()> {
    if sched_getcpu() == parents && parents < CpuSet::MAX_CPU {
        let allowed = sched_getaffinity(None)?;
        let mut others = allowed;
        others.unset(parents);
        sched_setaffinity(None, &others)?;
        sched_setaffinity(None, &allowed)?;
    }
    Ok(())
}

/// Maps `items` in order. Threads take `grain` items at a time, and each has a state of its own.
pub fn map_with<'a, T: Sync, S, R: Send>(
    items: &'a [T],
    grain: usize,
    new_state: impl Fn() -> S + Sync,
    map: impl Fn(&mut S, &'a T) -> R + Sync,
) -> Vec<R> {
    map_beside(|| (), items, grain, new_state, map).1
}

/// As [`map_with`], where this thread does `first` before it joins the others.
pub fn map_beside<'a, F, T: Sync, S, R: Send>(
    first: impl FnOnce() -> F,
    items: &'a [T],
    grain: usize,
    new_state: impl Fn() -> S + Sync,
    map: impl Fn(&mut S, &'a T) -> R + Sync,
) -> (F, Vec<R>) {
    let chunks = items.len().div_ceil(grain);
    if chunks <= 1 || *CORES == 1 {
        let (first, mut state) = (first(), new_state());
        return (
            first,
            items.iter().map(|item| map(&mut state, item)).collect(),
        );
    }
    // Results go straight to their places, since touching fresh memory costs more than most maps.
    let mut results = Vec::with_capacity(items.len());
    let unclaimed = Mutex::new(
        items
            .chunks(grain)
            .zip(results.spare_capacity_mut().chunks_mut(grain)),
    );
    let claim = || unclaimed.lock().next();
    // `between` is called before each chunk.
    let work = |between: &mut dyn FnMut()| {
        let mut state = new_state();
        while let Some((chunk, places)) = claim() {
            between();
            for (item, place) in chunk.iter().zip(places) {
                place.write(map(&mut state, item));
            }
        }
    };
    let first = thread::scope(|scope| {
        let mut helpers = 0;
        let mut recruit = || {
            while helpers < unclaimed.lock().len().min(chunks - 1)
                && let Some(place) = Permit::take()
            {
                let core = sched_getcpu();
                let help = move || (leave_core(core), work(&mut || {}), drop(place));
                // At a limit on processes, this thread does the work of those that could not start.
                _ = thread::Builder::new().spawn_scoped(scope, help);
                // It has to run before it can leave.
                thread::yield_now();
                helpers += 1;
            }
        };
        recruit();
        let first = first();
        // Another map may give a place back at any time.
        work(&mut recruit);
        first
    });
    // SAFETY: every chunk has been written, or else a panic has left this function.
    unsafe { results.set_len(items.len()) };
    (first, results)
}

/// [`map_with`], with no state.
pub fn map<'a, T: Sync, R: Send>(
    items: &'a [T],
    grain: usize,
    map: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    map_with(items, grain, || (), |(), item| map(item))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_maps_keep_their_order_and_share_the_cores() {
        let (busy, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let numbers = Vec::from_iter(0..40);
        let inner = |outer: &usize| {
            map(&numbers, 1, |inner| {
                most.fetch_max(busy.fetch_add(1, Relaxed) + 1, Relaxed);
                thread::yield_now();
                busy.fetch_sub(1, Relaxed);
                outer * 40 + inner
            })
        };
        assert!(map(&numbers, 1, inner).concat().into_iter().eq(0..1600));
        assert!(most.into_inner() <= *CORES);
    }
}
