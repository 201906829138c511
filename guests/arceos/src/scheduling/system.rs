//! ArceOS, as the measurements see it.

use core::fmt;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use axstd::os::arceos::modules::axtask::{self, AxCpuMask, AxTaskRef, TaskInner};
use axstd::os::arceos::modules::{axconfig, axhal};
use axstd::sync::Arc;
use axstd::{io, println};
use workloads::{System, Worker};

pub(crate) fn pin(cpu: usize) {
    assert!(axtask::set_current_affinity(AxCpuMask::one_shot(cpu)));
}

/// ArceOS loses a wake-up that comes after a task has decided to block, and before it has. Here
/// all wake-ups come from the task's own CPU, so that cannot happen while its interrupts are off.
fn uninterrupted<R>(block: impl FnOnce() -> R) -> R {
    axhal::asm::disable_irqs();
    let result = block();
    axhal::asm::enable_irqs();
    result
}

pub(crate) struct ArceOs;

pub(crate) struct Child {
    task: AxTaskRef,
    stopped: Arc<AtomicBool>,
}

impl System for ArceOs {
    type Child = Child;
    type Error = io::Error;

    fn now() -> u64 {
        axhal::time::wall_time_nanos()
    }

    fn sleep_until(time: u64) {
        uninterrupted(|| axtask::sleep_until(Duration::from_nanos(time)));
    }

    fn start(worker: Worker, nice: i8) -> io::Result<Child> {
        let stopped = Arc::new(AtomicBool::new(false));
        let flag = stopped.clone();
        let body = move || {
            // ArceOS's round robin refuses, and the shares then show that.
            axtask::set_priority(nice.into());
            let rounds = worker.run::<Self>(|| flag.load(Relaxed));
            axtask::exit(rounds.cast_signed());
        };
        let task = TaskInner::new(body, "worker".into(), axconfig::TASK_STACK_SIZE);
        task.set_cpumask(AxCpuMask::one_shot(axhal::percpu::this_cpu_id()));
        let task = axtask::spawn_task(task);
        Ok(Child { task, stopped })
    }

    fn wait(child: Child) -> io::Result<u32> {
        Ok(uninterrupted(|| child.task.join()).cast_unsigned())
    }

    fn stop(child: Child) -> io::Result<()> {
        child.stopped.store(true, Relaxed);
        Self::wait(child).map(drop)
    }

    fn print_line(line: fmt::Arguments) {
        println!("{line}");
    }
}
