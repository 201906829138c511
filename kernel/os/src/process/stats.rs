//! Counts each CPU's ticks, and logs what its run queue did in each window of them.

use abi::MAX_CPUS;
use sched::{RunQueue, Stats};

use crate::console::log;

const WINDOW: u64 = 256;

#[derive(Default)]
pub(crate) struct StatsLog {
    pub(crate) ticks: [u64; MAX_CPUS],
    /// While the log is on: the tick and the counts at which each CPU's window began.
    windows: [Option<(u64, Stats)>; MAX_CPUS],
}

impl StatsLog {
    pub(crate) fn switch(&mut self, on: bool, queues: &[RunQueue]) {
        for (cpu, queue) in queues.iter().enumerate() {
            self.windows[cpu] = on.then(|| (self.ticks[cpu], queue.stats()));
        }
    }

    pub(crate) fn tick(&mut self, cpu: usize, queue: &RunQueue) {
        self.ticks[cpu] += 1;
        if let Some((start, before)) = self.windows[cpu]
            && self.ticks[cpu] - start == WINDOW
        {
            let (policy, total) = (queue.kind().name(), queue.stats());
            let delta = total - before;
            log!("{policy} stats cpu{cpu}: total[{total}] delta[{delta}]");
            self.windows[cpu] = Some((self.ticks[cpu], total));
        }
    }
}
