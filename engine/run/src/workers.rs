//! The threads that take jobs from the schedule.
//!
//! A worker starts a process, waits for it and takes the next job itself, so that no action
//! waits for a hand-over between threads.

use crate::schedule::{Job, Schedule};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::thread;

pub(crate) struct Workers<A> {
    state: Mutex<State<A>>,
    limit: usize,
    /// Wakes idle workers.
    has_jobs: Condvar,
    /// Wakes the thread that starts workers.
    needs_attention: Condvar,
}

struct State<A> {
    schedule: Schedule<A>,
    /// Workers that count towards the limit, and those of them that have no job.
    counted: usize,
    idle: usize,
    /// Jobs that were taken and have not ended.
    unfinished: usize,
}

impl<A> State<A> {
    fn is_over(&self) -> bool {
        self.unfinished == 0 && self.schedule.ready() == 0
    }
}

impl<A: Send> Workers<A> {
    pub(crate) fn new(schedule: Schedule<A>, limit: usize) -> Self {
        let state = State {
            schedule,
            counted: 0,
            idle: 0,
            unfinished: 0,
        };
        Self {
            state: Mutex::new(state),
            limit,
            has_jobs: Condvar::new(),
            needs_attention: Condvar::new(),
        }
    }

    /// Does every job, those that jobs add too. Each worker keeps a `W` between its jobs.
    pub(crate) fn run<W: Default>(&self, work: impl Fn(&mut W, Job<A>) + Sync) {
        thread::scope(|scope| {
            let mut state = self.state.lock();
            while !state.is_over() {
                while state.counted < self.limit && state.idle < state.schedule.ready() {
                    state.counted += 1;
                    state.idle += 1;
                    scope.spawn(|| self.work(&work));
                }
                self.needs_attention.wait(&mut state);
            }
        });
    }

    fn work<W: Default>(&self, work: &impl Fn(&mut W, Job<A>)) {
        let mut own = W::default();
        let mut state = self.state.lock();
        while !state.is_over() && state.counted <= self.limit {
            let Some(job) = state.schedule.next() else {
                self.has_jobs.wait(&mut state);
                continue;
            };
            state.idle -= 1;
            state.unfinished += 1;
            self.call_for_help(&state);
            // A panic has been reported, and the others would wait for this job for ever.
            let job = std::panic::AssertUnwindSafe(|| work(&mut own, job));
            MutexGuard::unlocked(&mut state, || {
                std::panic::catch_unwind(job).unwrap_or_else(|_| std::process::exit(101))
            });
            state.idle += 1;
            state.unfinished -= 1;
        }
        state.idle -= 1;
        state.counted -= 1;
        self.has_jobs.notify_all();
        self.needs_attention.notify_one();
    }

    fn call_for_help(&self, state: &State<A>) {
        if state.schedule.ready() > 0 && !self.has_jobs.notify_one() && state.counted < self.limit {
            self.needs_attention.notify_one();
        }
    }

    /// For the end of a job: its worker takes the first of the jobs that this makes ready.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Schedule<A>)) {
        change(&mut self.state.lock().schedule);
    }

    /// For a thread that is not one of these workers.
    pub(crate) fn submit(&self, change: impl FnOnce(&mut Schedule<A>)) {
        let mut state = self.state.lock();
        change(&mut state.schedule);
        self.call_for_help(&state);
    }

    /// Counts a job that is done elsewhere, so that [`Self::run`] waits for its [`Self::release`].
    pub(crate) fn hold<T>(&self, read: impl FnOnce(&Schedule<A>) -> T) -> T {
        let mut state = self.state.lock();
        state.unfinished += 1;
        read(&state.schedule)
    }

    pub(crate) fn release(&self, change: impl FnOnce(&mut Schedule<A>)) {
        let mut state = self.state.lock();
        change(&mut state.schedule);
        state.unfinished -= 1;
        self.call_for_help(&state);
        if state.is_over() {
            self.has_jobs.notify_all();
            self.needs_attention.notify_one();
        }
    }

    /// Lets another worker take this one's place while it waits for something outside the build.
    pub(crate) fn step_aside<T>(&self, wait: impl FnOnce() -> T) -> T {
        let mut state = self.state.lock();
        state.counted -= 1;
        self.call_for_help(&state);
        let result = MutexGuard::unlocked(&mut state, wait);
        state.counted += 1;
        result
    }
}
