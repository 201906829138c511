//! Which actions are running, and whether it is time to cut one short.

use graph_build::{Event, Verdict};
use graph_kdl::Kind;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

/// A task that ends by itself, such as a formatter, may be what edits the files. So it is left to
/// run for this long, or for twice as long as it last took.
const LEAST_FOR_A_TASK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Running(Mutex<RunningActions>);

#[derive(Default)]
struct RunningActions {
    /// By name: the label, and from when it may be cut short.
    actions: FxHashMap<String, (String, Instant)>,
    /// How long each task took when it last passed.
    tasks: FxHashMap<String, Duration>,
}

impl Running {
    pub(super) fn note(&self, event: &Event<'_>) {
        match *event {
            Event::Started { action, .. } | Event::Waiting { action, .. } => {
                let (mut state, mut from) = (self.0.lock(), Instant::now());
                if action.kind == Kind::Task {
                    let last = state.tasks.get(action.label).copied().unwrap_or_default();
                    from += LEAST_FOR_A_TASK.max(2 * last);
                }
                let label = action.label.to_owned();
                state.actions.insert(action.to_string(), (label, from));
            }
            Event::Finished {
                action,
                verdict,
                duration,
                ..
            } => {
                let mut state = self.0.lock();
                state.actions.remove(&action.to_string());
                if (action.kind, verdict) == (Kind::Task, Verdict::Passed) {
                    state.tasks.insert(action.label.to_owned(), duration);
                }
            }
            _ => {}
        }
    }

    pub(super) fn clear(&self) {
        self.0.lock().actions.clear();
    }

    /// Whether an action that may be cut short has such a label.
    pub(super) fn any(&self, is_outdated: impl Fn(&str) -> bool) -> bool {
        let (state, now) = (self.0.lock(), Instant::now());
        (state.actions.values()).any(|(label, from)| now >= *from && is_outdated(label))
    }
}
