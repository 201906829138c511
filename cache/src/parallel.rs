//! A parallel map over plain scoped threads.
//!
//! A work-stealing pool would not do: it may start one salsa query on a thread that is in the
//! middle of another, which salsa forbids. It also costs more to start than a small build takes.

use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

static CORES: LazyLock<usize> =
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
    let next = AtomicUsize::new(0);
    let work = || {
        let mut state = new_state();
        let mut done: Vec<(usize, Vec<R>)> = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(chunk) = items.chunks(grain).nth(index) else {
                return done;
            };
            done.push((
                index,
                chunk.iter().map(|item| map(&mut state, item)).collect(),
            ));
        }
    };
    let mut done = thread::scope(|scope| {
        let others: Vec<_> = (1..chunks.min(*CORES)).map(|_| scope.spawn(work)).collect();
        let mut done = work();
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    let mut results = Vec::with_capacity(items.len());
    done.into_iter()
        .for_each(|(_, chunk)| results.extend(chunk));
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
