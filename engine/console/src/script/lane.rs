//! One lane: where it is in its steps, and what it is waiting for.

use crate::failure::Failure;
use crate::fill::Values;
use crate::keyboard::Ticket;
use crate::program::Program;
use crate::search::Search;
use crate::transcript::WINDOW;
use graph_kdl::console::{Check, Steps};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub(super) const MAIN: usize = 0;

pub(super) struct Lane {
    /// `main`, `a`, or `a/b` for a lane inside `a`.
    pub(super) name: String,
    pub(super) parent: Option<usize>,
    /// Blocks that were given to this lane while it was busy.
    pub(super) queued: VecDeque<Steps>,
    /// The step lists that it is inside, the innermost last.
    pub(super) frames: Vec<Frame>,
    /// For each console, the end of this lane's last match.
    pub(super) cursors: Vec<usize>,
    pub(super) values: Values,
    /// The part of `values` that its parent learns by waiting for it.
    pub(super) news: Values,
    pub(super) wait: Wait,
    /// The current step, as a script would write it.
    pub(super) step: String,
    /// When the current step began, and how long it may take.
    pub(super) limit: Option<(Instant, Duration)>,
}

pub(super) struct Frame {
    steps: Steps,
    next: usize,
    round: u64,
    rounds: Option<u64>,
}

pub(super) enum Wait {
    Nothing,
    Output {
        on: usize,
        searches: Vec<Search>,
    },
    Typing {
        on: usize,
        ticket: Ticket,
    },
    Exit {
        on: usize,
        code: i32,
    },
    Sleep(Option<Instant>),
    Host(Program),
    Lanes {
        lanes: Vec<usize>,
        any: bool,
    },
    /// For one turn, in which the other lanes record what has already arrived.
    Check(Check),
    /// Its console has ended. That is a failure only if the script needs this lane.
    Starved(Failure),
    Ended,
}

impl Wait {
    /// The console that it is waiting on.
    pub(super) fn console(&self) -> Option<usize> {
        match *self {
            Self::Output { on, .. } | Self::Typing { on, .. } | Self::Exit { on, .. } => Some(on),
            _ => None,
        }
    }
}

impl Frame {
    pub(super) fn new(steps: Steps, rounds: Option<u64>) -> Self {
        Self {
            steps,
            next: 0,
            round: 1,
            rounds,
        }
    }
}

impl Lane {
    pub(super) fn new(name: String, parent: Option<usize>, consoles: usize) -> Self {
        Self {
            name,
            parent,
            queued: VecDeque::new(),
            frames: Vec::new(),
            cursors: vec![0; consoles],
            values: Values::new(),
            news: Values::new(),
            wait: Wait::Ended,
            step: String::new(),
            limit: None,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.wait, Wait::Ended)
    }

    /// Moves to the next step, and gives its list and its index there.
    pub(super) fn advance(&mut self) -> Option<(Steps, usize)> {
        loop {
            let Some(frame) = self.frames.last_mut() else {
                self.frames
                    .push(Frame::new(self.queued.pop_front()?, Some(1)));
                continue;
            };
            if frame.steps.is_empty() || frame.rounds.is_some_and(|rounds| frame.round > rounds) {
                self.frames.pop();
            } else if frame.next == frame.steps.len() {
                (frame.next, frame.round) = (0, frame.round + 1);
            } else {
                frame.next += 1;
                return Some((frame.steps.clone(), frame.next - 1));
            }
        }
    }

    pub(super) fn remember(&mut self, name: String, value: String) {
        self.values.insert(name.clone(), value.clone());
        self.news.insert(name, value);
    }

    /// Goes on after the matches of another lane.
    pub(super) fn catch_up(&mut self, cursors: &[usize]) {
        for (own, other) in self.cursors.iter_mut().zip(cursors) {
            *own = (*own).max(*other);
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.limit
            .and_then(|(began, limit)| began.checked_add(limit))
    }

    /// Adds the current step to a failure, with anything that explains why it has not matched.
    pub(super) fn blame(&self, failure: Failure) -> Failure {
        let numbers: Vec<String> = self
            .frames
            .iter()
            .map(|frame| frame.next.to_string())
            .collect();
        let mut message = format!("{}\n  in step {}", failure.message, numbers.join("."));
        if let [_, .., repeat] = self.frames.as_slice() {
            message += &format!(", round {}", repeat.round);
        }
        if self.parent.is_some() {
            message += &format!(" of lane {}", self.name);
        }
        if !self.step.is_empty() {
            message += &format!(": {}", self.step);
        }
        if let Wait::Output { searches, .. } = &self.wait {
            if searches.iter().any(|search| search.undecided) {
                message += "\n  help: the last line matches, but it is unfinished and its rest could change the match";
            }
            if searches.iter().any(|search| search.met_echo) {
                message += "\n  help: only the echo of what was typed matches; if the other side does not echo, add `echo=#false` to `send`";
            }
            if searches.iter().any(|search| search.fell_behind) {
                message += &format!(
                    "\n  help: over {} MB arrived before this step began, and the oldest was not searched",
                    WINDOW >> 20
                );
            }
        }
        Failure {
            message,
            console: failure.console.or(self.wait.console()),
            is_the_hosts: false,
        }
    }
}
