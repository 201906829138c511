//! CPUs do not wait for each other, and may all call the scheduler at once.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::thread;

use fastrand::Rng;
use sched::{CpuSet, Params, PolicyKind, Running, Scheduler, Task, TaskId};

use crate::common::{MIXED, random_params};
use crate::machine::{FakeKernel, Machine};

thread_local!(static HEAP_CALLS: Cell<u64> = const { Cell::new(0) });

struct CountingHeap;

#[global_allocator]
static HEAP: CountingHeap = CountingHeap;

// SAFETY: every call is passed on as it is.
unsafe impl GlobalAlloc for CountingHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_CALLS.set(HEAP_CALLS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_CALLS.set(HEAP_CALLS.get() + 1);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn picks_ticks_and_yields_need_no_other_cpu_and_no_heap() {
    for policy in PolicyKind::ALL {
        for tasks_here in [0, 1, 30] {
            let mut machine = Machine::new(&[policy, PolicyKind::Eevdf]);
            // CPU 1 is crowded with tasks that CPU 0 would like to pull.
            for id in 0..100 {
                let (first, then) = if id < tasks_here { (1, 1) } else { (2, 3) };
                machine.add(id, Params::default(), CpuSet(first));
                assert!(machine.set_affinity(id, CpuSet(then)));
            }
            let (scheduler, mut running) = (&machine.scheduler, None);
            let before = HEAP_CALLS.get();
            scheduler.with_queue(1, |_| {
                for _ in 0..200 {
                    scheduler.kernel().pass(600_000);
                    scheduler.tick(0);
                    scheduler.schedule(0, &mut running);
                    scheduler.yield_now(0);
                    scheduler.schedule(0, &mut running);
                }
            });
            assert_eq!(HEAP_CALLS.get(), before, "{policy:?}");
            let picks = scheduler.with_queue(0, |queue| queue.stats().picks);
            assert_eq!(picks > 200, tasks_here > 0);
        }
    }
}

/// One CPU's part in a storm of calls.
fn storm(
    scheduler: &Scheduler<FakeKernel>,
    tasks: &[Task],
    cpu: usize,
    running: &mut Option<Running<TaskId>>,
) {
    let mut rng = Rng::with_seed(cpu as u64);
    let mut child = None;
    for step in 1..=30_000 {
        let task = &tasks[rng.usize(..tasks.len())];
        let affinity = CpuSet(rng.u64(1..16));
        scheduler.kernel().pass(rng.u64(..100_000));
        match rng.u8(..12) {
            0 => scheduler.sleep(task),
            1..=3 => scheduler.wake(task),
            4..=6 => assert!(scheduler.set_affinity(task, affinity)),
            7 => scheduler.set_params(task, random_params(&mut rng)),
            8 => scheduler.set_policy(rng.usize(..4), PolicyKind::ALL[rng.usize(..3)]),
            9 => scheduler.yield_now(cpu),
            10 => scheduler.tick(cpu),
            _ => match child.take() {
                Some(child) => scheduler.remove(&child),
                None => {
                    let id = 100 * step + cpu;
                    child = Some(scheduler.add(id, Params::default(), affinity, id));
                }
            },
        }
        scheduler.kernel().take_interrupt(cpu);
        scheduler.schedule(cpu, running);
    }
    child.inspect(|child| scheduler.remove(child));
}

#[test]
fn four_threads_lose_no_task_and_no_interrupt() {
    let mut machine = Machine::new(&MIXED);
    for id in 0..8 {
        machine.add(id, Params::default(), CpuSet::ALL);
    }
    let tasks: Vec<_> = machine.tasks.values().cloned().collect();
    thread::scope(|scope| {
        for (cpu, running) in machine.running.iter_mut().enumerate() {
            let (scheduler, tasks) = (&machine.scheduler, &tasks);
            scope.spawn(move || storm(scheduler, tasks, cpu, running));
        }
    });

    while let Some(cpu) = (0..4).find(|&cpu| machine.kernel().take_interrupt(cpu)) {
        machine.schedule(cpu);
    }
    let awake = (0..8).filter(|&id| !machine.status(id).asleep);
    machine.assert_sound(awake.collect(), "after the storm");
}
