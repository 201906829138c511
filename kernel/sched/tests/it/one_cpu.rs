//! What each policy promises on one CPU, judged by the time that tasks really get.

use sched::PolicyKind::{Eevdf, Fifo, RoundRobin};
use sched::{CpuSet, Kernel, Nice, Params, PolicyKind, RunQueue, Stats, TaskId};

use crate::common::{MS, params, random_params, seeds};
use crate::machine::Machine;

impl Machine {
    /// Tasks are numbered from 0.
    fn with_one_cpu(policy: PolicyKind, tasks: &[Params]) -> Self {
        let mut machine = Self::new(&[policy]);
        for (id, &params) in tasks.iter().enumerate() {
            machine.add(id, params, CpuSet::ALL);
        }
        machine
    }

    /// Runs the next task to the end of its slice, or for `limit`.
    fn run(&mut self, limit: u64) -> TaskId {
        let task = self.schedule(0).unwrap();
        let left = (self.turn_end).map(|end| end.wrapping_sub(self.kernel().now()));
        self.kernel().pass(left.unwrap_or(limit).min(limit));
        task
    }

    fn turns<const N: usize>(&mut self) -> [TaskId; N] {
        std::array::from_fn(|_| self.run(1000 * MS))
    }

    fn runtime(&self, task: TaskId) -> u64 {
        self.status(task).runtime
    }

    fn stats(&self) -> Stats {
        self.scheduler.with_queue(0, RunQueue::stats)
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

#[test]
fn lag_survives_sleep_and_renice() {
    for mut rng in seeds(200) {
        let tasks: Vec<_> = (0..5).map(|_| random_params(&mut rng)).collect();
        let mut cpu = Machine::with_one_cpu(Eevdf, &tasks);
        cpu.turns::<20>();
        let task = rng.usize(..5);
        let lag = cpu.lag(task);

        cpu.sleep(task);
        cpu.turns::<20>();
        cpu.wake(task);
        assert!(cpu.lag(task).abs_diff(lag) < 200);

        cpu.set_params(task, random_params(&mut rng));
        assert!(cpu.lag(task).abs_diff(lag) < 400);
    }
}

#[test]
fn napping_or_renicing_before_the_slice_ends_gains_nothing() {
    let tricks: [fn(&Machine); 2] = [
        |cpu| {
            cpu.sleep(0);
            cpu.wake(0);
        },
        |cpu| cpu.set_params(0, params(0, MS)),
    ];
    for trick in tricks {
        let mut cpu = Machine::with_one_cpu(Eevdf, &[params(0, MS), params(0, 10 * MS)]);
        for _ in 0..10_000 {
            if cpu.run(MS - 1) == 0 {
                trick(&cpu);
            }
            cpu.scheduler.tick(0);
        }
        assert!(cpu.runtime(0).abs_diff(cpu.runtime(1)) <= 20 * MS);
    }
}

#[test]
fn many_short_charges_add_up_for_the_heaviest_task() {
    let mut cpu = Machine::with_one_cpu(Eevdf, &[params(-20, MS); 2]);
    for _ in 0..10_000 {
        // Less than one nanosecond of virtual time.
        cpu.run(50);
        cpu.lag(0);
    }
    assert!(cpu.lag(1).abs_diff(250_000) < 200);
}

#[test]
fn a_waking_task_preempts_only_with_an_earlier_deadline() {
    for (slice, winner, preempt) in [(MS, 1, 1), (50 * MS, 0, 0)] {
        let mut cpu = Machine::with_one_cpu(Eevdf, &[params(0, 10 * MS), params(0, slice)]);
        cpu.sleep(1);
        cpu.run(MS);
        cpu.kernel().take_interrupt(0);
        cpu.wake(1);
        assert_eq!(cpu.kernel().take_interrupt(0), winner == 1);
        assert_eq!(cpu.schedule(0), Some(winner));
        assert_eq!(cpu.stats().preempt, preempt);
    }
}

#[test]
fn a_task_that_becomes_eligible_preempts_at_the_tick() {
    let mut cpu = Machine::with_one_cpu(Eevdf, &[params(0, MS), params(0, 50 * MS)]);
    assert_eq!(
        [cpu.run(5 * MS), cpu.run(5 * MS), cpu.run(5 * MS)],
        [0, 1, 1]
    );
    cpu.scheduler.tick(0);
    assert_eq!(cpu.schedule(0), Some(0));
    let counts = "picks=3 preempt=1 slice_expired=1 fallback=0";
    assert_eq!(cpu.stats().to_string(), counts);
}

#[test]
fn round_robin_takes_turns_whatever_the_nice_values() {
    let mut cpu = Machine::with_one_cpu(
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
    let mut cpu = Machine::with_one_cpu(Fifo, &[params(19, MS), params(-20, MS), params(0, MS)]);
    cpu.set_params(0, params(18, MS));
    assert_eq!(cpu.turns(), [0, 0]);
    cpu.scheduler.yield_now(0);
    assert_eq!(cpu.turns(), [1, 1]);
    cpu.sleep(1);
    cpu.wake(1);
    assert_eq!(cpu.turns(), [2, 2]);
    cpu.remove(2);
    assert_eq!(cpu.turns(), [0, 0]);
}
