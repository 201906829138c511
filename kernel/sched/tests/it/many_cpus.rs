//! Placement, affinity, balancing and policy switches.

use std::collections::{BTreeMap, BTreeSet};

use sched::PolicyKind::{Eevdf, Fifo, RoundRobin};
use sched::{CpuSet, Kernel, Params, PolicyKind, TaskId};

use crate::common::{MIXED, random_params, seeds};
use crate::machine::Machine;

/// Like a kernel, each CPU here schedules only on its own events and when it is told to.
#[test]
fn no_history_loses_duplicates_or_misplaces_a_task() {
    for mut rng in seeds(100) {
        let seed = rng.get_seed();
        let mut machine = Machine::new(&MIXED);
        let mut awake = BTreeMap::<TaskId, bool>::new();
        let mut ids: Vec<TaskId> = (0..12).collect();
        for step in 0..2000 {
            let (slot, cpu) = (rng.usize(..ids.len()), rng.usize(..4));
            let (id, affinity) = (ids[slot], CpuSet(rng.u64(1..16)));
            match (awake.contains_key(&id), rng.u8(..12)) {
                (false, _) => {
                    machine.add(id, random_params(&mut rng), affinity);
                    awake.insert(id, true);
                }
                (true, 0) => {
                    machine.remove(id);
                    awake.remove(&id);
                    ids[slot] += ids.len();
                }
                (true, 1) => {
                    machine.sleep(id);
                    awake.insert(id, false);
                }
                (true, 2 | 3) => {
                    machine.wake(id);
                    awake.insert(id, true);
                }
                (true, 4 | 5) => assert!(machine.set_affinity(id, affinity)),
                (true, 6) => machine.set_params(id, random_params(&mut rng)),
                (true, 7) => machine
                    .scheduler
                    .set_policy(cpu, PolicyKind::ALL[rng.usize(..3)]),
                (true, event) => {
                    machine.kernel().pass(rng.u64(..5_000_000));
                    match event {
                        8 => machine.scheduler.yield_now(cpu),
                        _ => machine.scheduler.tick(cpu),
                    }
                    machine.kernel().interrupt(cpu);
                }
            }

            // Interrupts take a while to arrive.
            for cpu in CpuSet(rng.u64(..)).below(4) {
                if machine.kernel().take_interrupt(cpu) {
                    machine.schedule(cpu);
                }
            }
            let awake = awake.keys().copied().filter(|id| awake[id]);
            machine.assert_sound(awake.collect(), &format!("seed {seed}, step {step}"));
        }
    }
}

fn lengths(machine: &Machine) -> [usize; 4] {
    std::array::from_fn(|cpu| machine.queued(cpu).len())
}

#[test]
fn new_tasks_spread_and_do_not_queue_behind_fifo() {
    let mut machine = Machine::new(&MIXED);
    for id in 0..10 {
        machine.add(id, Params::default(), CpuSet::ALL);
    }
    assert_eq!(lengths(&machine), [3, 1, 3, 3]);
}

#[test]
fn the_balancer_spreads_a_crowd_and_then_rests() {
    let mut machine = Machine::new(&MIXED);
    for id in 0..10 {
        machine.add(id, Params::default(), CpuSet(0b10));
        assert!(machine.set_affinity(id, CpuSet::ALL));
    }
    assert_eq!(lengths(&machine), [0, 10, 0, 0]);
    for cpu in (0..4).cycle().take(100) {
        machine.scheduler.tick(cpu);
        machine.schedule(cpu);
    }
    assert_eq!(lengths(&machine), [3, 1, 3, 3]);
    let moves = (0..10).map(|id| machine.status(id).migrations);
    assert_eq!(moves.collect::<BTreeSet<_>>(), BTreeSet::from([0, 1]));
}

#[test]
fn an_affinity_with_no_cpu_is_refused() {
    let mut machine = Machine::new(&MIXED);
    machine.add(0, Params::default(), CpuSet(1));
    assert!(!machine.set_affinity(0, CpuSet(1 << 4)));
    assert_eq!(machine.status(0).affinity, CpuSet(1));
}

#[test]
fn lag_survives_a_journey_through_every_policy() {
    let mut machine = Machine::new(&MIXED);
    for (id, cpu) in [(0, 0), (1, 0), (2, 3)] {
        machine.add(id, Params::default(), CpuSet(1 << cpu));
    }
    assert_eq!(machine.schedule(0), Some(0));
    machine.kernel().pass(600_000);
    for cpu in [1, 2, 3] {
        assert!(machine.set_affinity(0, CpuSet(1 << cpu)));
        machine.schedule(0);
        assert_eq!(machine.status(0).cpu, cpu);
        assert_eq!(machine.lag(0), -300_000);
    }
    for policy in [Fifo, RoundRobin, Eevdf] {
        machine.scheduler.set_policy(3, policy);
        assert_eq!(machine.lag(0), -300_000);
    }
}

#[test]
fn a_removed_task_stays_removed() {
    let mut machine = Machine::new(&MIXED);
    machine.add(0, Params::default(), CpuSet(1));
    let task = machine.tasks[&0].clone();
    assert_eq!(machine.schedule(0), Some(0));
    machine.remove(0);
    machine.scheduler.sleep(&task);
    machine.scheduler.wake(&task);
    assert!(task.is_removed() && machine.scheduler.status(&task).is_none());
    assert_eq!(machine.schedule(0), None);
}
