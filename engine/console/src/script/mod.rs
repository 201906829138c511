//! Runs a script: its lanes take turns between reads of the consoles.

mod begin;
mod lane;

use crate::event_loop::{EventLoop, Timer};
use crate::failure::{ConsoleFailure, Result};
use crate::pattern::{OutputPattern, PatternSource};
use crate::placeholders::RecordedValues;
use crate::records::Records;
use graph_kdl::Placeholder;
use graph_kdl::console::{ConsoleStep, Steps, all_steps};
use lane::{LaneWait, MAIN, ScriptLane};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

/// More steps than one read can satisfy. A loop that never waits still meets the timeout.
const STEPS_PER_TURN: usize = 1 << 18;

pub(crate) struct Script<'a> {
    placeholders: &'a [(Placeholder, Vec<String>)],
    records: &'a mut Records,
    /// A lane comes after its parent.
    lanes: Vec<ScriptLane>,
    patterns: HashMap<PatternSource, Rc<OutputPattern>>,
    /// For each console, the codes of the `expect-exit` steps on it.
    exit_codes: Vec<Vec<i32>>,
    /// For each console, an end that a lane has waited through and no `expect-exit` has met yet.
    pending_ends: Vec<Option<ConsoleFailure>>,
    /// A lane can go on without any new event.
    ready: bool,
}

impl<'a> Script<'a> {
    /// `cursors` says where each console's output begins to count.
    pub(crate) fn new(
        steps: Steps,
        cursors: Vec<usize>,
        values: RecordedValues,
        placeholders: &'a [(Placeholder, Vec<String>)],
        records: &'a mut Records,
    ) -> Self {
        let mut exit_codes = vec![Vec::new(); cursors.len()];
        for step in all_steps(&steps) {
            if let ConsoleStep::ExpectExit { on, code, .. } = *step {
                exit_codes[on].push(code);
            }
        }
        let pending_ends = vec![None; cursors.len()];
        let main = ScriptLane {
            queued: [steps].into(),
            cursors,
            values,
            wait: LaneWait::Nothing,
            ..ScriptLane::new("main".to_owned(), None, 0)
        };
        Self {
            placeholders,
            records,
            lanes: vec![main],
            patterns: HashMap::new(),
            exit_codes,
            pending_ends,
            ready: false,
        }
    }

    pub(crate) fn run(mut self, events: &mut EventLoop<'_>) -> Result<()> {
        loop {
            self.ready = false;
            // Inner lanes first, so that they have judged all that their parent acts on.
            for _ in 0..STEPS_PER_TURN {
                if !self.turns(MAIN + 1..self.lanes.len(), events)? {
                    break;
                }
            }
            self.turns(MAIN..MAIN + 1, events)?;
            if self.lanes[MAIN].has_ended() {
                for (on, search) in self.lanes.swap_remove(MAIN).fail_on {
                    events.consoles[on].fail_on.push(search);
                }
                // One that is about to end as another lane expects has not crashed.
                for (console, codes) in events.consoles.iter_mut().zip(self.exit_codes) {
                    console.good_codes.extend(codes);
                }
                return self
                    .pending_ends
                    .into_iter()
                    .flatten()
                    .next()
                    .map_or(Ok(()), Err);
            }
            if let Some(failure) = self.blocked_by(MAIN) {
                return Err(failure.clone());
            }
            let wakes = self.lanes.iter().filter_map(ScriptLane::deadline);
            let hosts: Vec<_> = (self.lanes.iter())
                .filter_map(|lane| match &lane.wait {
                    LaneWait::Host(program) => Some(program.exit_fd()),
                    _ => None,
                })
                .collect();
            events
                .wait(wakes.chain(self.ready.then(Instant::now)).min(), &hosts)
                .map_err(|failure| self.locate_in_all_lanes(failure))?;
        }
    }

    fn locate_in_all_lanes(&self, failure: ConsoleFailure) -> ConsoleFailure {
        let is_at_work = |lane: &&ScriptLane| {
            !matches!(lane.wait, LaneWait::Ended | LaneWait::Lanes { .. })
                && !lane.frames.is_empty()
        };
        (self.lanes.iter().filter(is_at_work)).fold(failure, |failure, lane| lane.locate(failure))
    }

    /// Gives each a turn, the last first, and says whether one stopped only to give way.
    fn turns(&mut self, lanes: Range<usize>, events: &mut EventLoop<'_>) -> Result<bool> {
        lanes.rev().try_fold(false, |any, lane| {
            let gave_way = self.turn(lane, events);
            Ok(any | gave_way.map_err(|failure| self.lanes[lane].locate(failure))?)
        })
    }

    /// Takes a lane as far as it can go now, or until it gives way to the others.
    fn turn(&mut self, id: usize, events: &mut EventLoop<'_>) -> Result<bool> {
        for _ in 0..STEPS_PER_TURN {
            if !self.is_over(id, events)? {
                self.lanes[id].timer.iter().try_for_each(Timer::check)?;
                return Ok(false);
            }
            let lane = &mut self.lanes[id];
            lane.timer = None;
            let Some((steps, index)) = lane.advance() else {
                lane.wait = LaneWait::Ended;
                return Ok(false);
            };
            lane.wait = LaneWait::Nothing;
            let wait = self.begin(id, &steps[index], events)?;
            let gives_way = matches!(wait, LaneWait::Lanes { .. } | LaneWait::Check(_));
            self.lanes[id].wait = wait;
            if gives_way {
                self.ready = true;
                return Ok(true);
            }
        }
        self.ready = true;
        Ok(false)
    }

    /// Whether a lane's current step is over.
    fn is_over(&mut self, id: usize, events: &mut EventLoop<'_>) -> Result<bool> {
        let lane = &mut self.lanes[id];
        let over = match &mut lane.wait {
            LaneWait::Nothing => return Ok(true),
            LaneWait::Blocked(_) | LaneWait::Ended => return Ok(false),
            LaneWait::Check(check) => return self.records.check(check).map(|()| true),
            LaneWait::Lanes { lanes, any } => {
                let (lanes, any) = (lanes.clone(), *any);
                return Ok(self.join(id, &lanes, any));
            }
            LaneWait::Sleep(until) => until.is_some_and(|until| Instant::now() >= until),
            LaneWait::Host(program) => program.has_succeeded("the command")?,
            LaneWait::Typing { on, input } => events.consoles[*on].has_sent(*input),
            LaneWait::Output { .. } => lane.has_matched(events, self.records)?,
            &mut LaneWait::Exit { on, code } => {
                let over = events.consoles[on].accept_end(code, &mut lane.cursors[on])?;
                self.pending_ends[on].take_if(|_| over);
                over
            }
        };
        if over && lane.wait.console().is_some() {
            return Ok(true);
        }
        let Some(failure) = self.ended_console(id, events) else {
            return Ok(over);
        };
        let lane = &mut self.lanes[id];
        (lane.wait, lane.timer) = (LaneWait::Blocked(failure), None);
        Ok(false)
    }

    /// The failure of a waiting lane whose own console has ended, or any other that should not have.
    fn ended_console(&mut self, id: usize, events: &EventLoop<'_>) -> Option<ConsoleFailure> {
        let lane = &self.lanes[id];
        for (on, console) in events.consoles.iter().enumerate() {
            if lane.wait.console() == Some(on) {
                if let Err(failure) = console.still_connected() {
                    return Some(lane.locate(failure));
                }
            } else if let Some(end) = console.unexpected_end() {
                let mut failure = lane.locate(end.on(on));
                if !console.has_crashed() {
                    failure.message +=
                        "\n  help: if it is meant to end, wait for that with `expect-exit`";
                }
                if self.exit_codes[on].is_empty() || console.has_crashed() {
                    return Some(failure);
                }
                self.pending_ends[on].get_or_insert(failure);
            }
        }
        None
    }

    /// Once enough of `lanes` have ended, their parent goes on from where they got to.
    fn join(&mut self, parent: usize, lanes: &[usize], any: bool) -> bool {
        let ended: Vec<usize> = lanes
            .iter()
            .copied()
            .filter(|&lane| self.lanes[lane].has_ended())
            .collect();
        if ended.len() < if any { 1 } else { lanes.len() } {
            return false;
        }
        for lane in ended {
            let (cursors, new_values) = (
                self.lanes[lane].cursors.clone(),
                std::mem::take(&mut self.lanes[lane].new_values),
            );
            self.lanes[parent].catch_up(&cursors);
            for (name, value) in new_values {
                self.lanes[parent].remember(name, value);
            }
        }
        true
    }

    /// Why a lane can never go on, if that is so.
    fn blocked_by(&self, id: usize) -> Option<&ConsoleFailure> {
        match &self.lanes[id].wait {
            LaneWait::Blocked(failure) => Some(failure),
            LaneWait::Lanes { lanes, any } => {
                let blocked: Vec<_> = lanes
                    .iter()
                    .filter_map(|&lane| self.blocked_by(lane))
                    .collect();
                blocked
                    .first()
                    .copied()
                    .filter(|_| !any || blocked.len() == lanes.len())
            }
            _ => None,
        }
    }
}
