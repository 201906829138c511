//! Moving tasks between CPUs: placement, affinity and load balancing.
//!
//! A move holds the locks of both CPUs. To wait for two, a caller takes the lower CPU's first.

use core::cmp::Reverse;

use super::cpu::Locked;
use super::task::Place;
use super::{Kernel, Scheduler, Task};
use crate::{CpuSet, TaskId};

impl<K: Kernel> Scheduler<K> {
    pub(super) fn best_cpu(&self, affinity: CpuSet, last: usize) -> usize {
        affinity
            .below(self.cpus())
            .min_by_key(|&cpu| (self.cpus[cpu].load(), cpu != last))
            .expect("the affinity holds a CPU")
    }

    /// Queues a task that is [`Place::Moving`] on the best CPU for it.
    pub(super) fn place<'a>(&'a self, mut home: Locked<'a, K>, task: &Task) {
        let id = task.id();
        // Whenever no lock is held, another CPU may put the task to sleep, place it or remove it.
        while let Place::Moving(_) = home.record(id).place {
            let (from, affinity) = (home.index, home.record(id).affinity);
            let to = self.best_cpu(affinity, from);
            // A running task moves only when its own CPU lets go of it.
            if to == from || home.running == Some(id) {
                return home.enqueue(id);
            }
            drop(home);

            let (lower, higher) = (self.lock(from.min(to)), self.lock(from.max(to)));
            let (mut from, mut to) = if from < to {
                (lower, higher)
            } else {
                (higher, lower)
            };
            let moving = |place| matches!(place, Place::Moving(_));
            if from.tasks.get(&id).is_some_and(|it| moving(it.place)) && may_move(&from, &to, id) {
                return transfer(&mut from, &mut to, id);
            }
            drop((from, to));

            match self.lock_home(task) {
                Some(locked) => home = locked,
                None => return,
            }
        }
    }

    /// Moves a task that is queued where it may not run, or has its CPU let go of it.
    pub(super) fn obey_affinity<'a>(&'a self, mut home: Locked<'a, K>, id: TaskId) {
        if !home.is_misplaced(id) {
            return;
        }
        if home.running == Some(id) {
            return home.interrupt();
        }
        home.dequeue(id, Place::Moving);
        let task = home.record(id).task.clone();
        self.place(home, &task);
    }

    /// Pulls over the waiting task that `here` would relieve of the most competition, if any.
    /// It passes over a CPU whose lock is taken.
    pub(super) fn pull(&self, here: &mut Locked<K>) {
        let load = here.queue.load();
        let best = (self.cpus.iter().enumerate())
            .filter(|&(index, cpu)| index != here.index && cpu.length() > 1 && cpu.load() > load)
            .filter_map(|(index, cpu)| cpu.try_lock(index, &self.kernel))
            .filter_map(|there| {
                let (relief, id) = (there.queue.tasks())
                    .map(|id| (there.queue.competition(id).saturating_sub(load), id))
                    .filter(|&(relief, id)| relief > 0 && may_move(&there, here, id))
                    .min_by_key(|&(relief, _)| Reverse(relief))?;
                Some((relief, id, there))
            })
            .min_by_key(|&(relief, ..)| Reverse(relief));
        if let Some((_, id, mut there)) = best {
            there.dequeue(id, Place::Moving);
            transfer(&mut there, here, id);
        }
    }
}

fn may_move<K: Kernel>(from: &Locked<K>, to: &Locked<K>, id: TaskId) -> bool {
    from.running != Some(id) && from.tasks[&id].affinity.contains(to.index)
}

fn transfer<K: Kernel>(from: &mut Locked<K>, to: &mut Locked<K>, id: TaskId) {
    let mut record = from.tasks.remove(&id).expect("the task is on this CPU");
    record.migrations += 1;
    record.task.set_home(Some(to.index));
    to.tasks.insert(id, record);
    to.enqueue(id);
}
