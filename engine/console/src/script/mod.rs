//! Runs a script: its lanes take turns between reads of the consoles.

mod begin;
mod lane;

use crate::failure::{Failure, Result};
use crate::fill::Values;
use crate::pattern::{Pattern, Source};
use crate::records::Records;
use crate::rig::{Rig, timed_out};
use graph_kdl::Hole;
use graph_kdl::console::Steps;
use lane::{Lane, MAIN, Wait};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

/// More steps than one read can satisfy. A loop that never waits still meets the timeout.
const STEPS_PER_TURN: usize = 1 << 18;

pub(crate) struct Script<'a> {
    holes: &'a [(Hole, Vec<String>)],
    records: &'a mut Records,
    /// A lane comes after its parent.
    lanes: Vec<Lane>,
    patterns: HashMap<Source, Rc<Pattern>>,
    /// A lane can go on without any new event.
    ready: bool,
}

impl<'a> Script<'a> {
    /// `cursors` says where each console's output begins to count.
    pub(crate) fn new(
        steps: Steps,
        cursors: Vec<usize>,
        values: Values,
        holes: &'a [(Hole, Vec<String>)],
        records: &'a mut Records,
    ) -> Self {
        let main = Lane {
            queued: [steps].into(),
            cursors,
            values,
            wait: Wait::Nothing,
            ..Lane::new("main".to_owned(), None, 0)
        };
        Self {
            holes,
            records,
            lanes: vec![main],
            patterns: HashMap::new(),
            ready: false,
        }
    }

    pub(crate) fn run(mut self, rig: &mut Rig<'_>) -> Result<()> {
        loop {
            self.ready = false;
            // Inner lanes first, so that they have seen all that their parent acts on.
            for lane in (0..self.lanes.len()).rev() {
                self.turn(lane, rig)
                    .map_err(|failure| self.lanes[lane].blame(failure))?;
            }
            if self.lanes[MAIN].has_ended() {
                return Ok(());
            }
            if let Some(failure) = self.starvation(MAIN) {
                return Err(failure.clone());
            }
            let wakes = self.lanes.iter().filter_map(|lane| match lane.wait {
                Wait::Sleep(until) => until,
                _ => lane.deadline(),
            });
            let hosts: Vec<_> = (self.lanes.iter())
                .filter_map(|lane| match &lane.wait {
                    Wait::Host(program) => Some(program.exit_fd()),
                    _ => None,
                })
                .collect();
            rig.wait(wakes.chain(self.ready.then(Instant::now)).min(), &hosts)
                .map_err(|failure| self.blame_all(failure))?;
        }
    }

    fn blame_all(&self, failure: Failure) -> Failure {
        let is_at_work = |lane: &&Lane| {
            !matches!(lane.wait, Wait::Ended | Wait::Lanes { .. }) && !lane.frames.is_empty()
        };
        (self.lanes.iter().filter(is_at_work)).fold(failure, |failure, lane| lane.blame(failure))
    }

    /// Takes a lane as far as it can go now.
    fn turn(&mut self, id: usize, rig: &mut Rig<'_>) -> Result<()> {
        for _ in 0..STEPS_PER_TURN {
            if !self.is_over(id, rig)? {
                let lane = &self.lanes[id];
                return match lane.limit {
                    Some((began, limit)) if began.elapsed() >= limit => Err(timed_out(limit)),
                    _ => Ok(()),
                };
            }
            let lane = &mut self.lanes[id];
            lane.limit = None;
            let Some((steps, index)) = lane.advance() else {
                lane.wait = Wait::Ended;
                return Ok(());
            };
            lane.wait = Wait::Nothing;
            let wait = self.begin(id, &steps[index], rig)?;
            let gives_way = matches!(wait, Wait::Lanes { .. } | Wait::Check(_));
            self.lanes[id].wait = wait;
            if gives_way {
                break;
            }
        }
        self.ready = true;
        Ok(())
    }

    /// Whether a lane's current step is over.
    fn is_over(&mut self, id: usize, rig: &Rig<'_>) -> Result<bool> {
        let lane = &mut self.lanes[id];
        let over = match &mut lane.wait {
            Wait::Nothing => true,
            Wait::Starved(_) | Wait::Ended => false,
            Wait::Sleep(until) => until.is_some_and(|until| Instant::now() >= until),
            Wait::Typing { on, ticket } => rig.consoles[*on].has_sent(*ticket),
            Wait::Output { on, searches } => {
                let all = searches
                    .iter_mut()
                    .filter_map(|search| rig.consoles[*on].look(search));
                let found = all.min_by_key(|found| found.place.start);
                for search in searches.iter().filter(|search| search.fell_behind) {
                    self.records
                        .missed(search.pattern.regex.capture_names().flatten());
                }
                if let Some(found) = &found {
                    lane.cursors[*on] = found.place.end;
                    for (name, value) in &found.groups {
                        self.records.add(&lane.name, name, value)?;
                        lane.remember(name.clone(), value.clone());
                    }
                }
                found.is_some()
            }
            Wait::Exit { on, code } => rig.consoles[*on].has_exited_with(*code)?,
            Wait::Host(program) => program.has_succeeded("the command")?,
            Wait::Check(check) => self.records.check(check).map(|()| true)?,
            Wait::Lanes { lanes, any } => {
                let (lanes, any) = (lanes.clone(), *any);
                return Ok(self.join(id, &lanes, any));
            }
        };
        if let Some(on) = lane.wait.console().filter(|_| !over)
            && let Err(failure) = rig.consoles[on].still_connected()
        {
            lane.wait = Wait::Starved(lane.blame(failure));
            lane.limit = None;
        }
        Ok(over)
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
            let (cursors, news) = (
                self.lanes[lane].cursors.clone(),
                std::mem::take(&mut self.lanes[lane].news),
            );
            self.lanes[parent].catch_up(&cursors);
            for (name, value) in news {
                self.lanes[parent].remember(name, value);
            }
        }
        true
    }

    /// Why a lane can never go on, if that is so.
    fn starvation(&self, id: usize) -> Option<&Failure> {
        match &self.lanes[id].wait {
            Wait::Starved(failure) => Some(failure),
            Wait::Lanes { lanes, any } => {
                let starved: Vec<_> = lanes
                    .iter()
                    .filter_map(|&lane| self.starvation(lane))
                    .collect();
                starved
                    .first()
                    .copied()
                    .filter(|_| !any || starved.len() == lanes.len())
            }
            _ => None,
        }
    }
}
