//! FIFO and round robin: one line of tasks, without and with a limit on each turn.

use alloc::collections::BTreeMap;

use crate::{Lag, Params, Pick, Policy, Slice, TaskId};

#[derive(Default)]
pub(crate) struct InOrder {
    limit_turns: bool,
    /// By ticket, so that a task can leave the middle in O(log n).
    line: BTreeMap<u64, TaskId>,
    places: BTreeMap<TaskId, Place>,
    last_ticket: u64,
}

struct Place {
    ticket: u64,
    slice: Slice,
    used: u64,
    /// Means nothing here. It is kept for when the task returns to EEVDF.
    lag: Lag,
}

impl InOrder {
    pub(crate) fn fifo() -> Self {
        Self::default()
    }

    pub(crate) fn round_robin() -> Self {
        Self {
            limit_turns: true,
            ..Self::default()
        }
    }

    fn push(&mut self, task: TaskId, slice: Slice, lag: Lag) {
        self.last_ticket += 1;
        let place = Place {
            ticket: self.last_ticket,
            slice,
            used: 0,
            lag,
        };
        self.line.insert(place.ticket, task);
        self.places.insert(task, place);
    }

    fn place(&mut self, task: TaskId) -> &mut Place {
        self.places.get_mut(&task).expect("the task has joined")
    }
}

impl Policy for InOrder {
    fn join(&mut self, task: TaskId, params: Params, lag: Lag) {
        self.push(task, params.slice, lag);
    }

    fn leave(&mut self, task: TaskId) {
        self.line.remove(&self.places[&task].ticket);
        self.places.remove(&task);
    }

    fn lag(&self, task: TaskId) -> Lag {
        self.places[&task].lag
    }

    fn retune(&mut self, task: TaskId, params: Params) {
        self.place(task).slice = params.slice;
    }

    fn charge(&mut self, task: TaskId, nanos: u64) {
        let place = self.place(task);
        place.used = place.used.saturating_add(nanos);
    }

    fn slice_left(&self, task: TaskId) -> Option<u64> {
        let place = &self.places[&task];
        self.limit_turns
            .then(|| place.slice.nanos().saturating_sub(place.used))
    }

    fn requeue(&mut self, task: TaskId) {
        let Place { slice, lag, .. } = self.places[&task];
        self.leave(task);
        self.push(task, slice, lag);
    }

    fn pick(&self) -> Option<Pick> {
        self.line.first_key_value().map(|(_, &task)| Pick {
            task,
            fallback: false,
        })
    }

    fn preempts(&self, _running: TaskId) -> bool {
        false
    }
}
