//! The threads that take jobs from the scheduler.
//!
//! A worker starts a process, waits for it and takes the next job itself, so that no action waits
//! for a hand-over between threads.

use super::{JobReport, Lane, ScheduledJob, Scheduler};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, process, thread};

/// How many look-ups and remote actions are under way at once.
const REMOTE_JOBS: usize = 256;
const LANES: [Lane; 2] = [Lane::Local, Lane::Remote];

pub(crate) struct WorkerPool<'p, 'a, A> {
    state: Mutex<PoolState<'p, 'a, A>>,
    /// Wakes each lane's idle workers.
    has_jobs: [Condvar; 2],
    /// Wakes the thread that starts workers.
    needs_attention: Condvar,
}

struct PoolState<'p, 'a, A> {
    scheduler: &'p mut Scheduler<'a, A>,
    lanes: [LaneWorkers; 2],
    /// Jobs that were taken and have not ended.
    unfinished: usize,
}

#[derive(Default)]
struct LaneWorkers {
    limit: usize,
    /// Those that count towards the limit, and those of them that have no job.
    counted: usize,
    idle: usize,
}

impl<A> PoolState<'_, '_, A> {
    fn is_over(&self) -> bool {
        self.unfinished == 0 && LANES.iter().all(|&lane| self.scheduler.queued(lane) == 0)
    }

    fn needs_worker(&self, lane: Lane) -> bool {
        let workers = &self.lanes[lane as usize];
        workers.counted < workers.limit && workers.idle < self.scheduler.queued(lane)
    }
}

impl<'p, 'a, A: Send> WorkerPool<'p, 'a, A> {
    pub(crate) fn new(scheduler: &'p mut Scheduler<'a, A>, jobs: usize) -> Self {
        let lanes = [jobs, REMOTE_JOBS].map(|limit| LaneWorkers {
            limit,
            ..LaneWorkers::default()
        });
        Self {
            state: Mutex::new(PoolState {
                scheduler,
                lanes,
                unfinished: 0,
            }),
            has_jobs: Default::default(),
            needs_attention: Condvar::new(),
        }
    }

    /// Does every job, those that jobs add too. Each worker keeps a `W` between its jobs. Fails only
    /// if a lane can have no thread at all.
    pub(crate) fn run<W: Default>(
        &self,
        work: impl Fn(&mut W, Lane, ScheduledJob<A>) -> JobReport<A> + Sync,
    ) -> io::Result<()> {
        let work = &work;
        thread::scope(|scope| {
            let (mut state, mut result) = (self.state.lock(), Ok(()));
            while !state.is_over() {
                let Some(lane) = LANES.into_iter().find(|&lane| state.needs_worker(lane)) else {
                    self.needs_attention.wait(&mut state);
                    continue;
                };
                let started =
                    thread::Builder::new().spawn_scoped(scope, move || self.work(lane, work));
                let workers = &mut state.lanes[lane as usize];
                match started {
                    Ok(_) => {
                        (workers.counted, workers.idle) = (workers.counted + 1, workers.idle + 1)
                    }
                    // At a limit on processes, the jobs need room too.
                    Err(_) if workers.counted > 0 => workers.limit = workers.counted.div_ceil(8),
                    Err(error) => {
                        while state.scheduler.next(lane).is_some() {}
                        result = Err(error);
                    }
                }
            }
            self.has_jobs.iter().for_each(|it| _ = it.notify_all());
            result
        })
    }

    fn work<W: Default>(
        &self,
        lane: Lane,
        work: &impl Fn(&mut W, Lane, ScheduledJob<A>) -> JobReport<A>,
    ) {
        let (mut own, at) = (W::default(), lane as usize);
        let mut state = self.state.lock();
        while !state.is_over() && state.lanes[at].counted <= state.lanes[at].limit {
            let Some(job) = state.scheduler.next(lane) else {
                self.call_for_help(&state);
                self.has_jobs[at].wait(&mut state);
                continue;
            };
            state.lanes[at].idle -= 1;
            state.unfinished += 1;
            self.call_for_help(&state);
            // A panic has been reported, and the others would wait for this job for ever.
            let job = AssertUnwindSafe(|| work(&mut own, lane, job));
            let report = MutexGuard::unlocked(&mut state, || {
                catch_unwind(job).unwrap_or_else(|_| process::exit(101))
            });
            state.scheduler.report(report);
            state.lanes[at].idle += 1;
            state.unfinished -= 1;
        }
        state.lanes[at].idle -= 1;
        state.lanes[at].counted -= 1;
        self.call_for_help(&state);
        self.needs_attention.notify_one();
    }

    fn call_for_help(&self, state: &PoolState<'_, '_, A>) {
        for lane in LANES
            .into_iter()
            .filter(|&lane| state.scheduler.queued(lane) > 0)
        {
            if !self.has_jobs[lane as usize].notify_one() && state.needs_worker(lane) {
                self.needs_attention.notify_one();
            }
        }
    }

    /// Lets another local worker take this one's place while it waits for something outside the build.
    pub(crate) fn step_aside(&self, wait: &mut dyn FnMut()) {
        let mut state = self.state.lock();
        state.lanes[Lane::Local as usize].counted -= 1;
        self.call_for_help(&state);
        MutexGuard::unlocked(&mut state, wait);
        state.lanes[Lane::Local as usize].counted += 1;
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Scheduler<'a, A>) -> T) -> T {
        read(self.state.lock().scheduler)
    }
}
