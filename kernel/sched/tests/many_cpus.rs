//! Placement, affinity, balancing and policy switches.

use std::collections::{BTreeMap, BTreeSet};

use sched::PolicyKind::{Eevdf, Fifo, RoundRobin};
use sched::{CpuSet, Params, PolicyKind, Scheduler, TaskId};

mod common;
use common::{random_params, seeds};

const MIXED: [PolicyKind; 4] = [Eevdf, Fifo, RoundRobin, Eevdf];

/// Like a kernel, each CPU here schedules only on its own events and when it is told to.
#[test]
fn no_history_loses_duplicates_or_misplaces_a_task() {
    for mut rng in seeds(100) {
        let seed = rng.get_seed();
        let (mut scheduler, mut now) = (Scheduler::new(&MIXED, 0), 0);
        let mut awake = BTreeMap::<TaskId, bool>::new();
        let mut running = [None; 4];
        let mut pending = 0;
        let mut ids: Vec<TaskId> = (0..12).collect();
        for step in 0..2000 {
            let (slot, cpu) = (rng.usize(..ids.len()), rng.usize(..4));
            let (id, affinity) = (ids[slot], CpuSet(rng.u64(1..16)));
            match (awake.contains_key(&id), rng.u8(..12)) {
                (false, _) => {
                    scheduler.add(id, random_params(&mut rng), affinity);
                    awake.insert(id, true);
                }
                (true, 0) => {
                    scheduler.remove(id);
                    awake.remove(&id);
                    ids[slot] += ids.len();
                }
                (true, 1) => {
                    scheduler.sleep(id);
                    awake.insert(id, false);
                }
                (true, 2 | 3) => {
                    scheduler.wake(id);
                    awake.insert(id, true);
                }
                (true, 4 | 5) => assert!(scheduler.set_affinity(id, affinity)),
                (true, 6) => scheduler.set_params(id, random_params(&mut rng)),
                (true, 7) => scheduler.set_policy(cpu, PolicyKind::ALL[rng.usize(..3)]),
                (true, event) => {
                    now += rng.u64(..5_000_000);
                    scheduler.advance(now);
                    match event {
                        8 => scheduler.yield_now(cpu),
                        _ => scheduler.tick(cpu),
                    }
                    pending |= 1 << cpu;
                }
            }

            // Interrupts take a while to arrive.
            let at = format!("seed {seed}, step {step}");
            pending |= scheduler.take_interrupts().0;
            for cpu in CpuSet(pending & rng.u64(..)).below(4) {
                running[cpu] = None;
                let next = scheduler.schedule(cpu);
                assert!(next.is_none() || !running.contains(&next), "{at}");
                running[cpu] = next;
                pending = (pending | scheduler.take_interrupts().0) & !(1 << cpu);
            }

            let mut queued = Vec::new();
            for (cpu, queue) in scheduler.queues().iter().enumerate() {
                queued.extend(queue.tasks());
                assert_eq!(queue.stats().fallback, 0, "{at}");
                if !CpuSet(pending).contains(cpu) {
                    let allowed = |id| scheduler.task(id).unwrap().affinity.contains(cpu);
                    assert!(queue.tasks().all(allowed), "{at}");
                    match running[cpu] {
                        Some(task) => assert!(queue.tasks().any(|id| id == task), "{at}"),
                        None => assert_eq!(queue.tasks().len(), 0, "{at}"),
                    }
                }
            }
            queued.sort();
            let expected = awake.keys().copied().filter(|id| awake[id]);
            assert_eq!(queued, expected.collect::<Vec<_>>(), "{at}");
        }
    }
}

fn lengths(scheduler: &Scheduler) -> Vec<usize> {
    let queues = scheduler.queues().iter();
    queues.map(|queue| queue.tasks().len()).collect()
}

#[test]
fn new_tasks_spread_and_do_not_queue_behind_fifo() {
    let mut scheduler = Scheduler::new(&MIXED, 0);
    for id in 0..10 {
        scheduler.add(id, Params::default(), CpuSet::ALL);
    }
    assert_eq!(lengths(&scheduler), [3, 1, 3, 3]);
}

#[test]
fn the_balancer_spreads_a_crowd_and_then_rests() {
    let mut scheduler = Scheduler::new(&MIXED, 0);
    for id in 0..10 {
        scheduler.add(id, Params::default(), CpuSet(0b10));
        assert!(scheduler.set_affinity(id, CpuSet::ALL));
    }
    assert_eq!(lengths(&scheduler), [0, 10, 0, 0]);
    for cpu in (0..4).cycle().take(100) {
        scheduler.tick(cpu);
        scheduler.schedule(cpu);
    }
    assert_eq!(lengths(&scheduler), [3, 1, 3, 3]);
    let moves = (0..10).map(|id| scheduler.task(id).unwrap().migrations);
    assert_eq!(moves.collect::<BTreeSet<_>>(), BTreeSet::from([0, 1]));
}

#[test]
fn an_affinity_with_no_cpu_is_refused() {
    let mut scheduler = Scheduler::new(&MIXED, 0);
    scheduler.add(0, Params::default(), CpuSet(1));
    assert!(!scheduler.set_affinity(0, CpuSet(1 << 4)));
    assert_eq!(scheduler.task(0).unwrap().affinity, CpuSet(1));
}

#[test]
fn lag_survives_a_journey_through_every_policy() {
    let mut scheduler = Scheduler::new(&MIXED, 0);
    for (id, cpu) in [(0, 0), (1, 0), (2, 3)] {
        scheduler.add(id, Params::default(), CpuSet(1 << cpu));
    }
    assert_eq!(scheduler.schedule(0), Some(0));
    scheduler.advance(600_000);
    for cpu in [1, 2, 3] {
        assert!(scheduler.set_affinity(0, CpuSet(1 << cpu)));
        scheduler.schedule(0);
        assert_eq!(scheduler.task(0).unwrap().cpu, cpu);
        assert_eq!(scheduler.lag(0), -300_000);
    }
    for policy in [Fifo, RoundRobin, Eevdf] {
        scheduler.set_policy(3, policy);
        assert_eq!(scheduler.lag(0), -300_000);
    }
}
