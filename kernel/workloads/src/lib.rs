//! Measures a scheduler's shares and delays, with the same code on our kernel, ArceOS and Linux.
//!
//! Everything is judged by the clock and by the work that a task got done, so a kernel's own
//! accounting plays no part. All tasks must be on one CPU. Times are nanoseconds.

#![no_std]
#![forbid(unsafe_code)]

mod delay;
mod numbers;
mod shares;

use core::fmt;
use core::hint::black_box;

pub use delay::{creation, response, uneven_pause};
pub use numbers::{Percentiles, Thousandths};
pub use shares::{MAX_TASKS, shares};

pub const MILLISECOND: u64 = 1_000_000;

/// A kernel, as the measurements see it.
pub trait System {
    type Child;
    type Error;

    fn now() -> u64;
    fn sleep_until(time: u64);
    /// Starts a task that calls [`Worker::run`], on the caller's CPU.
    fn start(worker: Worker, nice: i8) -> Result<Self::Child, Self::Error>;
    /// Returns what [`Worker::run`] returned.
    fn wait(child: Self::Child) -> Result<u32, Self::Error>;
    /// Ends a worker before its time.
    fn stop(child: Self::Child) -> Result<(), Self::Error>;
    fn print_line(line: fmt::Arguments);
}

/// A nice value, and the weight that it should have. That is stated here, and not asked of the
/// scheduler under test.
#[derive(Clone, Copy)]
pub struct Level {
    pub nice: i8,
    pub weight: u32,
}

impl Level {
    pub const HIGH: Self = Self::new(-5, 3121);
    pub const NORMAL: Self = Self::new(0, 1024);
    pub const LOW: Self = Self::new(5, 335);
    pub const LOWEST: Self = Self::new(19, 15);

    pub const fn new(nice: i8, weight: u32) -> Self {
        Self { nice, weight }
    }
}

/// A task that is busy from `start` until `end`.
#[derive(Clone, Copy)]
pub struct Worker {
    pub start: u64,
    pub end: u64,
}

impl Worker {
    /// Returns how much work it got done. `stopped` is for a kernel that cannot kill a task.
    pub fn run<S: System>(self, stopped: impl Fn() -> bool) -> u32 {
        S::sleep_until(self.start);
        let mut rounds = 0_u32;
        while S::now() < self.end && !stopped() {
            // Long, so that the cost of reading the clock does not count.
            (0..8).for_each(|_| work());
            rounds = rounds.saturating_add(1);
        }
        rounds
    }
}

/// A few thousand instructions of work, with no system call.
#[inline(never)]
pub fn work() {
    let mut state = black_box(1_u64);
    for _ in 0..black_box(500) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    black_box(state);
}

/// Every measurement, as `//kernel:versus-linux` compares them.
pub fn all<S: System>() -> Result<(), S::Error> {
    const LENGTH: u64 = 10_000 * MILLISECOND;
    creation::<S>()?;
    shares::<S>(LENGTH, &[Level::NORMAL; 3])?;
    shares::<S>(LENGTH, &[Level::HIGH, Level::NORMAL, Level::LOW])?;
    response::<S, 200>(Level::NORMAL)?;
    response::<S, 200>(Level::LOWEST)
}
