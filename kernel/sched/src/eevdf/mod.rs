//! Earliest eligible virtual deadline first.
//!
//! A task is eligible while its virtual runtime is at most the weighted average, that is, while
//! it has had no more than its share. Each turn is a request for one slice, due when that slice
//! would be served at the task's weight. The eligible task whose request is due first runs.

mod index;
mod time;

use alloc::collections::BTreeMap;

use crate::{Lag, Nice, Params, Pick, Policy, Slice, TaskId};
use index::{Index, Key};
use time::{Average, VirtualTime};

const BASE_WEIGHT: i128 = Nice::BASE_WEIGHT as i128;

/// Twice what scheduling alone can cause. More comes only from what other tasks left behind.
const LAG_LIMIT: Lag = 2 * Slice::MAX.nanos() as Lag;

#[derive(Default)]
pub(crate) struct Eevdf {
    entities: BTreeMap<TaskId, Entity>,
    index: Index,
    average: Average,
}

struct Entity {
    weight: i128,
    slice: Slice,
    slice_left: u64,
    vruntime: VirtualTime,
    /// What the division by the weight left over, so that many short charges add up to one long.
    unconverted: i128,
    key: Key,
}

impl Entity {
    fn start_request(&mut self) {
        self.slice_left = self.slice.nanos();
        let span = i128::from(self.slice_left) * BASE_WEIGHT / self.weight;
        self.key.deadline = self.vruntime.plus(span);
    }
}

impl Eevdf {
    /// The virtual runtime at which a newcomer is owed `lag`.
    fn place(&self, weight: i128, lag: Lag) -> VirtualTime {
        let lag = i128::from(lag.clamp(-LAG_LIMIT, LAG_LIMIT));
        // Joining pulls the average towards the newcomer, so it starts further out by as much.
        // With nobody else there, there is nobody to owe or be owed by.
        let others = self.average.weight;
        let behind = (lag * BASE_WEIGHT * (others + weight)).checked_div_euclid(others * weight);
        self.average.floor.plus(-behind.unwrap_or(0))
    }
}

impl Policy for Eevdf {
    fn join(&mut self, task: TaskId, params: Params, lag: Lag) {
        let weight = params.nice.weight().into();
        let vruntime = self.place(weight, lag);
        let mut entity = Entity {
            weight,
            slice: params.slice,
            slice_left: 0,
            vruntime,
            unconverted: 0,
            key: Key {
                deadline: vruntime,
                task,
            },
        };
        entity.start_request();
        self.index.set(entity.key, vruntime);
        self.average.add(vruntime, weight);
        self.entities.insert(task, entity);
    }

    fn leave(&mut self, task: TaskId) {
        let entity = self.entities.remove(&task).expect("the task has joined");
        self.index.remove(entity.key);
        self.average.remove(entity.vruntime, entity.weight);
    }

    fn lag(&self, task: TaskId) -> Lag {
        let entity = &self.entities[&task];
        let behind = self.average.floor.since(entity.vruntime);
        (behind * entity.weight).div_euclid(BASE_WEIGHT) as Lag
    }

    fn retune(&mut self, task: TaskId, params: Params) {
        let lag = self.lag(task);
        self.leave(task);
        self.join(task, params, lag);
    }

    fn charge(&mut self, task: TaskId, nanos: u64) {
        let entity = self.entities.get_mut(&task).expect("the task has joined");
        entity.slice_left = entity.slice_left.saturating_sub(nanos);
        entity.unconverted += i128::from(nanos) * BASE_WEIGHT;
        let span = entity.unconverted / entity.weight;
        entity.unconverted -= span * entity.weight;
        entity.vruntime = entity.vruntime.plus(span);
        self.average.shift(span * entity.weight);
        self.index.set(entity.key, entity.vruntime);
    }

    fn slice_left(&self, task: TaskId) -> Option<u64> {
        Some(self.entities[&task].slice_left)
    }

    fn requeue(&mut self, task: TaskId) {
        let entity = self.entities.get_mut(&task).expect("the task has joined");
        let old = entity.key;
        entity.start_request();
        self.index.replace(old, entity.key, entity.vruntime);
    }

    fn pick(&self) -> Option<Pick> {
        let eligible = self.index.earliest_up_to(self.average.floor);
        Some(Pick {
            task: eligible.or_else(|| self.index.earliest())?.task,
            fallback: eligible.is_none(),
        })
    }

    fn preempts(&self, running: TaskId) -> bool {
        self.index
            .earliest_up_to(self.average.floor)
            .is_some_and(|best| best.deadline < self.entities[&running].key.deadline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn falls_back_to_the_earliest_deadline() {
        let mut eevdf = Eevdf::default();
        for (task, slice) in [(1, Slice::MAX), (2, Slice::MIN), (3, Slice::default())] {
            let nice = Nice::default();
            eevdf.join(task, Params { nice, slice }, 0);
        }
        // No history gets here, so the average is damaged by hand.
        eevdf.average.shift(-1);
        let expected = Pick {
            task: 2,
            fallback: true,
        };
        assert_eq!(eevdf.pick(), Some(expected));
    }
}
