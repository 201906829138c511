//! The tasks that went to sleep on one hart. That hart wakes them, so the list needs no lock.

use alloc::collections::BTreeMap;

use abi::Pid;
use sched::Task;

use crate::machine::Scheduler;

#[derive(Default)]
pub(crate) struct Sleepers(BTreeMap<(u64, Pid), Task>);

impl Sleepers {
    pub(crate) fn add(&mut self, task: &Task, until: u64) {
        // A sleeper that was killed may not be due for years.
        self.0.retain(|_, task| !task.is_removed());
        self.0.insert((until, task.id()), task.clone());
    }

    pub(crate) fn next_due(&self) -> Option<u64> {
        self.0.first_key_value().map(|(&(time, _), _)| time)
    }

    pub(crate) fn wake_due(&mut self, now: u64, scheduler: &Scheduler) {
        while let Some(first) = self.0.first_entry().filter(|first| first.key().0 <= now) {
            scheduler.wake(&first.remove());
        }
    }
}
