//! FIFO and round robin: one line of tasks, without and with a limit on each turn.

use alloc::collections::BTreeMap;

use crate::{Lag, Params, Pick, Policy, Slice, TaskId};

#[derive(Default)]
pub(crate) struct InOrder {
    limit_turns: bool,
    /// The line is a ring of links, so a task can change its place without an allocation.
    places: BTreeMap<TaskId, Place>,
    first: Option<TaskId>,
}

struct Place {
    ahead: TaskId,
    behind: TaskId,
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

    fn link_last(&mut self, task: TaskId) {
        let first = *self.first.get_or_insert(task);
        let last = if first == task {
            task
        } else {
            self.places[&first].ahead
        };
        self.connect(last, task);
        self.connect(task, first);
    }

    fn unlink(&mut self, task: TaskId) {
        let Place { ahead, behind, .. } = self.places[&task];
        self.connect(ahead, behind);
        if self.first == Some(task) {
            self.first = Some(behind).filter(|&next| next != task);
        }
    }

    fn connect(&mut self, ahead: TaskId, behind: TaskId) {
        self.place(ahead).behind = behind;
        self.place(behind).ahead = ahead;
    }

    fn place(&mut self, task: TaskId) -> &mut Place {
        self.places.get_mut(&task).expect("the task has joined")
    }
}

impl Policy for InOrder {
    fn join(&mut self, task: TaskId, params: Params, lag: Lag) {
        let place = Place {
            ahead: task,
            behind: task,
            slice: params.slice,
            used: 0,
            lag,
        };
        self.places.insert(task, place);
        self.link_last(task);
    }

    fn leave(&mut self, task: TaskId) {
        self.unlink(task);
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
        self.place(task).used = 0;
        self.unlink(task);
        self.link_last(task);
    }

    fn pick(&self) -> Option<Pick> {
        self.first.map(|task| Pick {
            task,
            fallback: false,
        })
    }

    fn preempts(&self, _running: TaskId) -> bool {
        false
    }
}
