//! What each policy promises on one CPU, judged by the time that tasks really get.

use sched::PolicyKind::{Eevdf, Fifo, RoundRobin};
use sched::{CpuSet, Nice, Params, PolicyKind, Scheduler, Stats, TaskId};

mod common;
use common::{params, random_params, seeds};

const MS: u64 = 1_000_000;

struct Cpu {
    scheduler: Scheduler,
    now: u64,
}

impl Cpu {
    /// Tasks are numbered from 0. The clock is about to wrap.
    fn new(policy: PolicyKind, tasks: &[Params]) -> Self {
        let now = u64::MAX - 5 * MS;
        let mut scheduler = Scheduler::new(&[policy], now);
        for (id, &params) in tasks.iter().enumerate() {
            scheduler.add(id, params, CpuSet::ALL);
        }
        Self { scheduler, now }
    }

    /// Runs the next task to the end of its slice, or for `limit`.
    fn run(&mut self, limit: u64) -> TaskId {
        let task = self.scheduler.schedule(0).unwrap();
        let nanos = self.scheduler.slice_left(0).unwrap_or(limit).min(limit);
        self.now = self.now.wrapping_add(nanos);
        self.scheduler.advance(self.now);
        task
    }

    fn turns<const N: usize>(&mut self) -> [TaskId; N] {
        std::array::from_fn(|_| self.run(1000 * MS))
    }

    fn runtime(&self, task: TaskId) -> u64 {
        self.scheduler.task(task).unwrap().runtime
    }

    fn stats(&self) -> Stats {
        self.scheduler.queues()[0].stats()
    }
}

#[test]
fn weights_fall_by_a_fifth_with_each_step_of_nice() {
    let weight = |nice| Nice::new(nice).unwrap().weight();
    assert_eq!(
        [-20, -5, 0, 5, 19].map(weight),
        [88761, 3121, 1024, 335, 15]
    );
    for nice in -20..19 {
        let ratio = f64::from(weight(nice)) / f64::from(weight(nice + 1));
        assert!((1.19..1.29).contains(&ratio), "nice {nice}");
    }
}

/// The bound that EEVDF is known for: against an ideal CPU that serves all tasks at once, a task is
/// never ahead by more than its own slice, nor behind by more than the longest slice.
#[test]
fn lag_stays_within_its_bound() {
    const ROUNDING: f64 = 1000.0;
    for mut rng in seeds(200) {
        let seed = rng.get_seed();
        let tasks: Vec<_> = (0..rng.usize(2..12))
            .map(|_| random_params(&mut rng))
            .collect();
        let weights: f64 = tasks.iter().map(|it| f64::from(it.nice.weight())).sum();
        let longest = tasks.iter().map(|it| it.slice.nanos()).max().unwrap() as f64;
        let mut cpu = Cpu::new(Eevdf, &tasks);
        let start = cpu.now;
        for _ in 0..2000 {
            cpu.run(rng.u64(..20 * MS));
            cpu.scheduler.tick(0);
            let elapsed = cpu.now.wrapping_sub(start) as f64;
            for (id, task) in tasks.iter().enumerate() {
                let ideal = elapsed * f64::from(task.nice.weight()) / weights;
                let lag = ideal - cpu.runtime(id) as f64;
                let bound = -(task.slice.nanos() as f64) - ROUNDING..longest + ROUNDING;
                assert!(bound.contains(&lag), "seed {seed}: {lag} {bound:?}");
                let believed = cpu.scheduler.lag(id) as f64;
                assert!((believed - lag).abs() < ROUNDING, "seed {seed}");
            }
        }
        assert_eq!(cpu.stats().fallback, 0);
    }
}

#[test]
fn lag_survives_sleep_and_renice() {
    for mut rng in seeds(200) {
        let tasks: Vec<_> = (0..5).map(|_| random_params(&mut rng)).collect();
        let mut cpu = Cpu::new(Eevdf, &tasks);
        cpu.turns::<20>();
        let task = rng.usize(..5);
        let lag = cpu.scheduler.lag(task);

        cpu.scheduler.sleep(task);
        cpu.turns::<20>();
        cpu.scheduler.wake(task);
        assert!(cpu.scheduler.lag(task).abs_diff(lag) < 200);

        cpu.scheduler.set_params(task, random_params(&mut rng));
        assert!(cpu.scheduler.lag(task).abs_diff(lag) < 400);
    }
}

#[test]
fn napping_or_renicing_before_the_slice_ends_gains_nothing() {
    let tricks: [fn(&mut Scheduler); 2] = [
        |scheduler| {
            scheduler.sleep(0);
            scheduler.wake(0);
        },
        |scheduler| scheduler.set_params(0, params(0, MS)),
    ];
    for trick in tricks {
        let mut cpu = Cpu::new(Eevdf, &[params(0, MS), params(0, 10 * MS)]);
        for _ in 0..10_000 {
            if cpu.run(MS - 1) == 0 {
                trick(&mut cpu.scheduler);
            }
            cpu.scheduler.tick(0);
        }
        assert!(cpu.runtime(0).abs_diff(cpu.runtime(1)) <= 20 * MS);
    }
}

#[test]
fn many_short_charges_add_up_for_the_heaviest_task() {
    let mut cpu = Cpu::new(Eevdf, &[params(-20, MS); 2]);
    for _ in 0..10_000 {
        // Less than one nanosecond of virtual time.
        cpu.run(50);
        cpu.scheduler.lag(0);
    }
    assert!(cpu.scheduler.lag(1).abs_diff(250_000) < 200);
}

#[test]
fn a_waking_task_preempts_only_with_an_earlier_deadline() {
    for (slice, winner, preempt) in [(MS, 1, 1), (50 * MS, 0, 0)] {
        let mut cpu = Cpu::new(Eevdf, &[params(0, 10 * MS), params(0, slice)]);
        cpu.scheduler.sleep(1);
        cpu.run(MS);
        cpu.scheduler.take_interrupts();
        cpu.scheduler.wake(1);
        assert_eq!(cpu.scheduler.take_interrupts().contains(0), winner == 1);
        assert_eq!(cpu.scheduler.schedule(0), Some(winner));
        assert_eq!(cpu.stats().preempt, preempt);
    }
}

#[test]
fn a_task_that_becomes_eligible_preempts_at_the_tick() {
    let mut cpu = Cpu::new(Eevdf, &[params(0, MS), params(0, 50 * MS)]);
    assert_eq!(
        [cpu.run(5 * MS), cpu.run(5 * MS), cpu.run(5 * MS)],
        [0, 1, 1]
    );
    cpu.scheduler.tick(0);
    assert_eq!(cpu.scheduler.schedule(0), Some(0));
    let counts = "picks=3 preempt=1 slice_expired=1 fallback=0";
    assert_eq!(cpu.stats().to_string(), counts);
}

#[test]
fn round_robin_takes_turns_whatever_the_nice_values() {
    let mut cpu = Cpu::new(
        RoundRobin,
        &[params(19, MS), params(-20, MS), params(0, 2 * MS)],
    );
    assert_eq!(cpu.turns(), [0, 1, 2, 0, 1, 2]);
    assert_eq!(
        [0, 1, 2].map(|it| cpu.runtime(it)),
        [2 * MS, 2 * MS, 4 * MS]
    );
}

#[test]
fn fifo_switches_only_when_a_task_gives_way() {
    let mut cpu = Cpu::new(Fifo, &[params(19, MS), params(-20, MS), params(0, MS)]);
    cpu.scheduler.set_params(0, params(18, MS));
    assert_eq!(cpu.turns(), [0, 0]);
    cpu.scheduler.yield_now(0);
    assert_eq!(cpu.turns(), [1, 1]);
    cpu.scheduler.sleep(1);
    cpu.scheduler.wake(1);
    assert_eq!(cpu.turns(), [2, 2]);
    cpu.scheduler.remove(2);
    assert_eq!(cpu.turns(), [0, 0]);
}
