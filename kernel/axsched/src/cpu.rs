//! Each CPU's run queue. `axtask` keeps its schedulers private, so the queues are here, where an
//! application can reach them.

use axconfig::plat::MAX_CPU_NUM;
use kspin::SpinNoIrq;
use sched::{PolicyKind, RunQueue, Stats};

struct Cpu {
    queue: RunQueue,
    /// The time up to which the running task has been charged.
    now: u64,
}

static CPUS: [SpinNoIrq<Option<Cpu>>; MAX_CPU_NUM] = [const { SpinNoIrq::new(None) }; MAX_CPU_NUM];

pub(crate) fn init(cpu: usize, kind: PolicyKind) {
    let queue = RunQueue::new(kind);
    *CPUS[cpu].lock() = Some(Cpu { queue, now: 0 });
}

/// Charges by the clock. Counting ticks would let a task that blocks before each one run for free.
pub(crate) fn with_queue<R>(cpu: usize, body: impl FnOnce(&mut RunQueue) -> R) -> Option<R> {
    let mut guard = CPUS.get(cpu)?.lock();
    let cpu = guard.as_mut()?;
    let now = axhal::time::monotonic_time_nanos().max(cpu.now);
    cpu.queue
        .charge(now - core::mem::replace(&mut cpu.now, now));
    Some(body(&mut cpu.queue))
}

/// The policy of `cpu`, if there is such a CPU.
pub fn policy(cpu: usize) -> Option<PolicyKind> {
    with_queue(cpu, |queue| queue.kind())
}

/// Changes the policy of `cpu`, from its next tick. Returns `false` if there is no such CPU.
#[must_use]
pub fn set_policy(cpu: usize, kind: PolicyKind) -> bool {
    with_queue(cpu, |queue| queue.set_policy(kind)).is_some()
}

/// What `cpu` has done since boot, if there is such a CPU.
pub fn stats(cpu: usize) -> Option<Stats> {
    with_queue(cpu, |queue| queue.stats())
}
