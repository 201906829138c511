//! Which job comes next: the one with the longest chain behind it.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

pub(super) struct Queue<T> {
    jobs: BinaryHeap<Ranked<T>>,
    arrivals: u64,
}

struct Ranked<T> {
    /// The longest chain first, then actions before more targets, then in order of arrival.
    rank: (u64, bool, Reverse<u64>),
    job: T,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self {
            jobs: BinaryHeap::new(),
            arrivals: 0,
        }
    }

    pub(super) fn push(&mut self, chain: u64, is_action: bool, job: T) {
        self.arrivals += 1;
        self.jobs.push(Ranked {
            rank: (chain, is_action, Reverse(self.arrivals)),
            job,
        });
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        self.jobs.pop().map(|ranked| ranked.job)
    }

    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }
}

impl<T> Ord for Ranked<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.cmp(&other.rank)
    }
}

impl<T> PartialOrd for Ranked<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Ranked<T> {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl<T> Eq for Ranked<T> {}
