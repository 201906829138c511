//! Deciding when a server costs more than it saves.

use crate::Unavailable;
use parking_lot::Mutex;
use std::time::{Duration, Instant};
use tokio::sync::SetOnce;

/// A round trip across the world, and then some. Waiting this long is no fault of the server's.
const FAIR_WAIT: Duration = Duration::from_millis(300);

pub(crate) struct Health {
    /// Why the server was given up on, unless the build was cancelled.
    down: SetOnce<Option<String>>,
    warning: SetOnce<String>,
    budget: Mutex<Budget>,
}

/// The time that the build may yet spend waiting on a silent server.
struct Budget {
    left: Duration,
    last_answer: Instant,
}

impl Budget {
    /// Calls that wait side by side are charged once. Returns false when the budget is spent.
    fn charge(&mut self, asked: Instant, answered: Instant) -> bool {
        let silence = answered - asked.max(self.last_answer);
        self.last_answer = answered;
        let left = self.left.checked_sub(silence.saturating_sub(FAIR_WAIT));
        self.left = left.unwrap_or_default();
        left.is_some()
    }
}

impl Health {
    pub(crate) fn new(call_timeout: Duration) -> Self {
        Self {
            down: SetOnce::new(),
            warning: SetOnce::new(),
            budget: Mutex::new(Budget {
                left: call_timeout,
                last_answer: Instant::now(),
            }),
        }
    }

    pub(crate) fn give_up(&self, why: impl AsRef<str>) -> Unavailable {
        let why = why.as_ref();
        let _ = self
            .down
            .set(Some(format!("{why}, so the build went on without it")));
        Unavailable::Down
    }

    pub(crate) fn stop(&self) {
        let _ = self.down.set(None);
    }

    pub(crate) fn warn(&self, problem: impl Into<String>) -> Unavailable {
        let _ = self.warning.set(problem.into());
        Unavailable::Missing
    }

    pub(crate) fn damaged(&self) -> Unavailable {
        self.warn("sent damaged data, which was ignored")
    }

    pub(crate) fn is_down(&self) -> bool {
        self.down.initialized()
    }

    /// Runs `work`, and drops it as soon as the server is given up on.
    pub(crate) async fn while_up<T>(&self, work: impl Future<Output = T>) -> crate::Result<T> {
        tokio::select! {
            biased;
            _ = self.down.wait() => Err(Unavailable::Down),
            done = work => Ok(done),
        }
    }

    pub(crate) fn problem(&self) -> Option<String> {
        let gravest = self.down.get().cloned().flatten();
        gravest.or_else(|| self.warning.get().cloned())
    }

    /// Accounts for a small call that was made at `asked`.
    pub(crate) fn answered(&self, asked: Instant) {
        if !self.budget.lock().charge(asked, Instant::now()) {
            self.give_up("is slower than building here ($GRAPH_REMOTE_TIMEOUT allows it longer)");
        }
    }

    /// A hit earns the server the time that the action would have taken.
    pub(crate) fn saved(&self, time: Duration) {
        let mut budget = self.budget.lock();
        budget.left = budget.left.saturating_add(time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many waves of a hundred calls are answered, at `latency` each, before the budget is spent.
    fn waves(latency: u64) -> usize {
        let (start, latency) = (Instant::now(), Duration::from_millis(latency));
        let mut budget = Budget {
            left: Duration::from_secs(3),
            last_answer: start,
        };
        let asked = (0..1000).map(|wave| start + latency * wave);
        asked
            .take_while(|&asked| (0..100).all(|_| budget.charge(asked, asked + latency)))
            .count()
    }

    #[test]
    fn a_distant_server_is_kept_and_a_slow_one_is_not() {
        assert_eq!([waves(250), waves(1000), waves(2500)], [1000, 4, 1]);
    }
}
