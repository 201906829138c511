//! The start of each kind of step.

use super::Script;
use super::lane::{Frame, Lane, MAIN, Wait};
use crate::failure::{Failure, Result};
use crate::fill::Fill;
use crate::pattern::Pattern;
use crate::program::{self, Program};
use crate::rig::Rig;
use crate::search::{Purpose, Search};
use graph_kdl::console::{self, Exit, Match, Step};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Instant;

const PATTERNS_KEPT: usize = 256;
const QUEUE_LIMIT: usize = 100_000;

impl Script<'_> {
    /// Starts a step, and says what it waits for.
    pub(super) fn begin(&mut self, id: usize, step: &Step, rig: &mut Rig<'_>) -> Result<Wait> {
        self.lanes[id].step.clear();
        let (mut shown, wait) = match step {
            Step::Expect {
                on,
                patterns,
                timeout,
            } => {
                let patterns: Result<Vec<_>> = patterns
                    .iter()
                    .map(|pattern| self.compile(id, pattern))
                    .collect();
                let (patterns, lane) = (patterns?, &mut self.lanes[id]);
                lane.limit = timeout.map(|timeout| (Instant::now(), timeout));
                let shown: Vec<&str> = patterns
                    .iter()
                    .map(|pattern| pattern.shown.as_str())
                    .collect();
                let search = |pattern: &Rc<Pattern>| {
                    Search::new(pattern.clone(), Purpose::Expect, lane.cursors[*on])
                };
                let searches = patterns.iter().map(search).collect();
                (
                    format!("expect {}", shown.join(" or ")),
                    Wait::Output { on: *on, searches },
                )
            }
            Step::Send { on, line, echo } => {
                let line = self.fill(id).string(line)?;
                let ticket = rig.consoles[*on].send(&line, *echo);
                (format!("send {line:?}"), Wait::Typing { on: *on, ticket })
            }
            Step::Key { on, name, bytes } => {
                let ticket = rig.consoles[*on].keyboard.key(bytes);
                (
                    format!("send key={name:?}"),
                    Wait::Typing { on: *on, ticket },
                )
            }
            &Step::ExpectExit { on, code, timeout } => {
                self.lanes[id].limit = timeout.map(|timeout| (Instant::now(), timeout));
                rig.consoles[on].exit_expected = true;
                (format!("expect-exit {code}"), Wait::Exit { on, code })
            }
            &Step::Sleep(pause) => (
                format!("sleep \"{}\"", humantime::format_duration(pause)),
                Wait::Sleep(Instant::now().checked_add(pause)),
            ),
            Step::Host(argv) => {
                let argv = self.fill(id).words(argv)?;
                self.lanes[id].step = format!("host {}", argv.join(" "));
                let program = Program::start(program::command(&argv)?.stdin(Stdio::null()), false)?;
                return Ok(Wait::Host(program));
            }
            Step::Set { name, value } => {
                let value = self.fill(id).string(value)?;
                self.lanes[id].remember(name.clone(), value);
                (format!("set {name}"), Wait::Nothing)
            }
            Step::Repeat { times, steps } => {
                self.lanes[id]
                    .frames
                    .push(Frame::new(steps.clone(), *times));
                ("repeat".to_owned(), Wait::Nothing)
            }
            Step::Parallel { exit, lanes } => {
                let lanes: Result<Vec<_>> = lanes.iter().map(|lane| self.spawn(id, lane)).collect();
                let lanes = Some(lanes?)
                    .filter(|_| *exit != Exit::None)
                    .unwrap_or_default();
                (
                    "parallel".to_owned(),
                    Wait::Lanes {
                        lanes,
                        any: *exit == Exit::Any,
                    },
                )
            }
            Step::WaitAll => {
                let lanes = (id + 1..self.lanes.len())
                    .filter(|&lane| self.descends(lane, id))
                    .collect();
                ("wait-all".to_owned(), Wait::Lanes { lanes, any: false })
            }
            Step::Check(check) => (
                format!("check {:?}", check.name),
                Wait::Check(check.clone()),
            ),
        };
        let lane = &mut self.lanes[id];
        if let Some(on) = wait.console().filter(|_| rig.consoles.len() > 1) {
            shown += &format!(" on={:?}", rig.consoles[on].name);
        }
        lane.step = shown;
        Ok(wait)
    }

    fn fill(&self, id: usize) -> Fill<'_> {
        Fill {
            holes: self.holes,
            recorded: &self.lanes[id].values,
        }
    }

    fn compile(&mut self, id: usize, pattern: &Match) -> Result<Rc<Pattern>> {
        let source = self.fill(id).pattern(pattern)?;
        if let Some(known) = self.patterns.get(&source) {
            return Ok(known.clone());
        }
        if self.patterns.len() == PATTERNS_KEPT {
            self.patterns.clear();
        }
        let compiled = Rc::new(Pattern::new(&source)?);
        self.patterns.insert(source, compiled.clone());
        Ok(compiled)
    }

    /// Gives steps to the lane of that name, which takes them up after any that it still has.
    fn spawn(&mut self, parent: usize, block: &console::Lane) -> Result<usize> {
        let name = match parent {
            MAIN => block.name.clone(),
            _ => format!("{}/{}", self.lanes[parent].name, block.name),
        };
        let (cursors, values) = (
            self.lanes[parent].cursors.clone(),
            self.lanes[parent].values.clone(),
        );
        let known =
            (self.lanes.iter()).position(|lane| lane.parent == Some(parent) && lane.name == name);
        let id = known.unwrap_or_else(|| {
            self.lanes
                .push(Lane::new(name, Some(parent), cursors.len()));
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[id];
        if lane.has_ended() {
            lane.catch_up(&cursors);
            lane.wait = Wait::Nothing;
        }
        lane.values.extend(values);
        lane.values.extend(lane.news.clone());
        lane.queued.push_back(block.steps.clone());
        if lane.queued.len() > QUEUE_LIMIT {
            return Err(Failure::new(format!(
                "lane {} is started faster than it ends",
                lane.name
            )));
        }
        Ok(id)
    }

    fn descends(&self, lane: usize, ancestor: usize) -> bool {
        std::iter::successors(Some(lane), |&lane| self.lanes[lane].parent)
            .any(|lane| lane == ancestor)
    }
}
