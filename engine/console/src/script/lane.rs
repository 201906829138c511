//! One lane: where it is in its steps, and what it is waiting for.

use crate::event_loop::{EventLoop, Timer};
use crate::failure::{ConsoleFailure, Result};
use crate::keyboard::InputId;
use crate::placeholders::RecordedValues;
use crate::program::ConsoleProgram;
use crate::records::Records;
use crate::search::OutputSearch;
use crate::transcript::WINDOW;
use graph_kdl::console::{StatCheck, Steps};
use std::collections::VecDeque;
use std::time::Instant;

pub(super) const MAIN: usize = 0;

pub(super) struct ScriptLane {
    /// `main`, `a`, or `a/b` for a lane inside `a`.
    pub(super) name: String,
    pub(super) parent: Option<usize>,
    /// Blocks that were given to this lane while it was busy.
    pub(super) queued: VecDeque<Steps>,
    /// The step lists that it is inside, the innermost last.
    pub(super) frames: Vec<Frame>,
    /// For each console, the end of this lane's last match.
    pub(super) cursors: Vec<usize>,
    pub(super) values: RecordedValues,
    /// The part of `values` that its parent learns by waiting for it.
    pub(super) new_values: RecordedValues,
    pub(super) wait: LaneWait,
    /// The current step, as a script would write it.
    pub(super) step: String,
    /// The current step's `timeout=`.
    pub(super) timer: Option<Timer>,
    /// The patterns of its last [`FailOn`](graph_kdl::console::ConsoleStep::FailOn), each with its console.
    pub(super) fail_on: Vec<(usize, OutputSearch)>,
}

pub(super) struct Frame {
    steps: Steps,
    next: usize,
    round: u64,
    rounds: Option<u64>,
}

pub(super) enum LaneWait {
    Nothing,
    Output {
        on: usize,
        searches: Vec<OutputSearch>,
    },
    Typing {
        on: usize,
        input: InputId,
    },
    Exit {
        on: usize,
        code: i32,
    },
    Sleep(Option<Instant>),
    Host(ConsoleProgram),
    Lanes {
        lanes: Vec<usize>,
        any: bool,
    },
    /// For one turn, in which the other lanes record what has already arrived.
    Check(StatCheck),
    /// A console has ended. That is a failure only if the script needs this lane.
    Blocked(ConsoleFailure),
    Ended,
}

impl LaneWait {
    /// The console that it is waiting on.
    pub(super) fn console(&self) -> Option<usize> {
        match *self {
            Self::Output { on, .. } | Self::Typing { on, .. } | Self::Exit { on, .. } => Some(on),
            Self::Nothing
            | Self::Sleep(_)
            | Self::Host(_)
            | Self::Lanes { .. }
            | Self::Check(_)
            | Self::Blocked(_)
            | Self::Ended => None,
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

impl ScriptLane {
    pub(super) fn new(name: String, parent: Option<usize>, consoles: usize) -> Self {
        Self {
            name,
            parent,
            queued: VecDeque::new(),
            frames: Vec::new(),
            cursors: vec![0; consoles],
            values: RecordedValues::new(),
            new_values: RecordedValues::new(),
            wait: LaneWait::Ended,
            step: String::new(),
            timer: None,
            fail_on: Vec::new(),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.wait, LaneWait::Ended)
    }

    /// When it needs a turn even if nothing happens.
    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.wait {
            LaneWait::Sleep(until) => until,
            LaneWait::Nothing
            | LaneWait::Output { .. }
            | LaneWait::Typing { .. }
            | LaneWait::Exit { .. }
            | LaneWait::Host(_)
            | LaneWait::Lanes { .. }
            | LaneWait::Check(_)
            | LaneWait::Blocked(_)
            | LaneWait::Ended => self.timer?.deadline(),
        }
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
        self.new_values.insert(name, value);
    }

    /// Goes on after the matches of another lane.
    pub(super) fn catch_up(&mut self, cursors: &[usize]) {
        for (own, other) in self.cursors.iter_mut().zip(cursors) {
            *own = (*own).max(*other);
        }
    }

    /// Whether the output that it waits for has come. If so, it moves past the match.
    pub(super) fn has_matched(
        &mut self,
        events: &mut EventLoop<'_>,
        records: &mut Records,
    ) -> Result<bool> {
        let LaneWait::Output { on, searches } = &mut self.wait else {
            return Ok(false);
        };
        let (on, console) = (*on, &events.consoles[*on]);
        let all = searches
            .iter_mut()
            .filter_map(|search| console.look(search));
        let found = all.min_by_key(|found| found.place.end);
        for search in searches.iter().filter(|search| search.fell_behind) {
            records.missed(search.pattern.regex.capture_names().flatten());
        }
        // What follows the match is for the next step to judge, whether it has arrived or not.
        let end = found.as_ref().map_or(usize::MAX, |found| found.place.end);
        for (_, search) in self.fail_on.iter_mut().filter(|(of, _)| *of == on) {
            if let Some(hit) = console.look(search).filter(|hit| hit.place.start < end) {
                return Err(events.fail_on_matched(on, &search.pattern, hit.place.start));
            } else if search.fell_behind {
                return Err(ConsoleFailure::new(format!(
                    "over {} MB arrived before this step began, too much to search for its `fail_regex`",
                    WINDOW >> 20
                )));
            }
        }
        let Some(found) = found else {
            return Ok(false);
        };
        events.consoles[on].was_heard();
        self.cursors[on] = found.place.end;
        for (name, value) in found.groups {
            records.add(&self.name, &name, &value)?;
            self.remember(name, value);
        }
        Ok(true)
    }

    /// Adds the current step to a failure, with anything that explains why it has not matched.
    pub(super) fn locate(&self, failure: ConsoleFailure) -> ConsoleFailure {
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
        if let LaneWait::Output { searches, .. } = &self.wait {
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
        ConsoleFailure {
            message,
            console: failure.console.or(self.wait.console()),
            is_infrastructure: failure.is_infrastructure,
        }
    }
}
