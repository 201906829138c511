//! Counts each CPU's ticks, and logs what its run queue did in each window of them.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use abi::MAX_CPUS;
use sched::Stats;

use crate::console::log;
use crate::machine::Scheduler;

const WINDOW: usize = 256;

static TICKS: [AtomicUsize; MAX_CPUS] = [const { AtomicUsize::new(0) }; MAX_CPUS];
static LOGGING: AtomicBool = AtomicBool::new(false);

pub(crate) fn ticks(cpu: usize) -> usize {
    TICKS[cpu].load(Relaxed)
}

pub(crate) fn set_logging(on: bool) {
    LOGGING.store(on, Relaxed);
}

/// One CPU's part.
#[derive(Default)]
pub(crate) struct StatsLog {
    /// While the log is on: the tick and the counts at which the window began.
    window: Option<(usize, Stats)>,
}

impl StatsLog {
    pub(crate) fn tick(&mut self, cpu: usize, scheduler: &Scheduler) {
        let tick = TICKS[cpu].fetch_add(1, Relaxed);
        if !LOGGING.load(Relaxed) {
            self.window = None;
        } else if self.window.is_none_or(|(start, _)| tick - start == WINDOW) {
            let (policy, total) = scheduler.with_queue(cpu, |it| (it.kind().name(), it.stats()));
            if let Some((_, before)) = self.window.replace((tick, total)) {
                let delta = total - before;
                log!("{policy} stats cpu{cpu}: total[{total}] delta[{delta}]");
            }
        }
    }
}
