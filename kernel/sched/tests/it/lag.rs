//! The bound that EEVDF is known for. Against an ideal CPU that serves all tasks at once, a task
//! is never ahead by more than its own slice, nor behind by more than the longest slice.
//!
//! That holds while tasks come and go with no lag. A task that takes lag away or brings some back
//! changes what the others are owed, since all lags sum to zero, and the bound is then wider.

use std::collections::BTreeMap;

use fastrand::Rng;
use sched::{Lag, Params, PolicyKind, RunQueue, Slice, TaskId};

use crate::common::{MS, random_params, seeds};

/// Nanoseconds. Virtual time is whole, which costs the heaviest task up to 87 at each change.
const ROUNDING: f64 = 20_000.0;

/// A task as the ideal CPU sees it.
struct Account {
    params: Params,
    lag: f64,
    /// What joining and leaving have taken off its lag, since it was last eligible.
    debt: f64,
}

impl Account {
    fn weight(&self) -> f64 {
        self.params.nice.weight().into()
    }

    fn receive(&mut self, lag: f64) {
        self.lag += lag;
        self.debt += lag.min(0.0);
    }
}

/// A run queue, and beside it the ideal CPU.
struct Pair {
    queue: RunQueue,
    ideal: BTreeMap<TaskId, Account>,
    longest_slice: f64,
}

impl Pair {
    fn new(tasks: usize, mut params: impl FnMut() -> Params) -> Self {
        let mut pair = Self {
            queue: RunQueue::new(PolicyKind::Eevdf),
            ideal: BTreeMap::new(),
            longest_slice: 0.0,
        };
        (0..tasks).for_each(|task| pair.join(task, params(), 0));
        pair
    }

    fn weight(&self) -> f64 {
        self.ideal.values().map(Account::weight).sum()
    }

    fn share_out(&mut self, lag: f64) {
        let weight = self.weight();
        for account in self.ideal.values_mut() {
            account.receive(lag * account.weight() / weight);
        }
    }

    fn open(&mut self, task: TaskId, params: Params, lag: f64) {
        let mut account = Account {
            params,
            lag: 0.0,
            debt: 0.0,
        };
        if !self.ideal.is_empty() {
            self.share_out(-lag);
            account.receive(lag);
        }
        self.ideal.insert(task, account);
        self.longest_slice = self.longest_slice.max(params.slice.nanos() as f64);
    }

    fn close(&mut self, task: TaskId) -> f64 {
        let lag = self.ideal.remove(&task).unwrap().lag;
        self.share_out(lag);
        lag
    }

    fn join(&mut self, task: TaskId, params: Params, lag: Lag) {
        self.queue.join(task, params, lag);
        self.open(task, params, lag as f64);
    }

    fn leave(&mut self, task: TaskId) -> Lag {
        self.close(task);
        self.queue.leave(task).unwrap()
    }

    fn retune(&mut self, task: TaskId, params: Params) {
        self.queue.retune(task, params);
        let lag = self.close(task);
        self.open(task, params, lag);
    }

    /// Runs the next task to the end of its slice, or for `limit`. Then comes a tick.
    fn run(&mut self, limit: u64) {
        let Some(running) = self.queue.schedule() else {
            return;
        };
        let nanos = self.queue.slice_left().unwrap().min(limit);
        self.queue.charge(nanos);
        self.queue.review();
        let weight = self.weight();
        for (&task, account) in &mut self.ideal {
            let served = if task == running { 1.0 } else { 0.0 };
            account.lag += nanos as f64 * (account.weight() / weight - served);
            if account.lag >= 0.0 {
                account.debt = 0.0;
            }
        }
    }

    /// How long the next turn must last for the task's lag to reach zero, if it moves that way.
    fn time_to_zero(&mut self, task: TaskId) -> Option<u64> {
        let account = &self.ideal[&task];
        let served = f64::from(self.queue.schedule() == Some(task));
        let time = account.lag / (served - account.weight() / self.weight());
        (time >= 0.0).then_some(time as u64)
    }

    /// A task may be behind by so many of the longest slice.
    fn check(&mut self, slices: f64, seed: u64) {
        for (&task, account) in &self.ideal {
            let lag = account.lag;
            let believed = self.queue.lag(task).unwrap() as f64;
            assert!(
                (believed - lag).abs() < ROUNDING,
                "seed {seed}: {believed} {lag}"
            );
            let least = account.debt - account.params.slice.nanos() as f64 - ROUNDING;
            let most = slices * self.longest_slice + ROUNDING;
            assert!(
                (least..most).contains(&lag),
                "seed {seed}: {least} {lag} {most}"
            );
        }
        assert_eq!(self.queue.stats().fallback, 0);
    }
}

#[test]
fn the_bound_holds_for_a_fixed_set_of_tasks() {
    for mut rng in seeds(200) {
        let seed = rng.get_seed();
        let mut pair = Pair::new(rng.usize(2..12), || random_params(&mut rng));
        for _ in 0..2000 {
            pair.run(rng.u64(..20 * MS));
            pair.check(1.0, seed);
        }
    }
}

#[test]
fn the_bound_holds_for_tasks_that_join_leave_and_change_weight_at_zero_lag() {
    let mut changes = 0;
    for mut rng in seeds(200) {
        let seed = rng.get_seed();
        let mut pair = Pair::new(3, || random_params(&mut rng));
        for _ in 0..2000 {
            let task = rng.usize(..10);
            if !pair.queue.contains(task) {
                pair.join(task, random_params(&mut rng), 0);
                continue;
            }
            let limit = rng.u64(..20 * MS);
            let until_zero = pair.time_to_zero(task);
            pair.run(until_zero.unwrap_or(limit).min(limit));
            pair.check(1.0, seed);
            if pair.ideal[&task].lag.abs() < 1.0 {
                changes += 1;
                match rng.bool() {
                    true => assert!(pair.leave(task).abs() < ROUNDING as Lag),
                    false => pair.retune(task, random_params(&mut rng)),
                }
            }
        }
    }
    assert!(changes > 10_000, "{changes}");
}

/// Half of the histories have equal slices, where lag is largest beside the longest slice.
#[test]
fn lag_does_not_build_up_when_tasks_sleep_end_and_change_weight_at_any_time() {
    // No theorem gives this number. These histories stay below it.
    const SLICES: f64 = 4.0;
    for mut rng in seeds(400) {
        let seed = rng.get_seed();
        let params = |rng: &mut Rng| match random_params(rng) {
            params if seed % 2 == 0 => params,
            params => Params {
                slice: Slice::default(),
                ..params
            },
        };
        let (tasks, changes_in_100) = (rng.usize(2..12), rng.u8(2..50));
        let mut pair = Pair::new(tasks, || params(&mut rng));
        let mut away = BTreeMap::new();
        for _ in 0..2000 {
            if rng.u8(..100) < changes_in_100 {
                let task = rng.usize(..tasks);
                match (away.remove(&task), rng.u8(..4)) {
                    (Some((params, lag)), _) => pair.join(task, params, lag),
                    (None, 0) => pair.retune(task, params(&mut rng)),
                    (None, 1) => {
                        pair.leave(task);
                        away.insert(task, (params(&mut rng), 0));
                    }
                    (None, _) => {
                        away.insert(task, (pair.ideal[&task].params, pair.leave(task)));
                    }
                }
            }
            pair.run(rng.u64(..20 * MS));
            pair.check(SLICES, seed);
            let ahead = |account: &Account| -account.lag / pair.longest_slice;
            assert!(
                pair.ideal.values().all(|it| ahead(it) < SLICES),
                "seed {seed}"
            );
        }
    }
}
