//! The start of each kind of step.

use super::Script;
use super::lane::{Frame, LaneWait, MAIN, ScriptLane};
use crate::event_loop::{EventLoop, Timer};
use crate::failure::{ConsoleFailure, Result};
use crate::pattern::OutputPattern;
use crate::placeholders::Placeholders;
use crate::program::{self, ConsoleProgram};
use crate::search::{OutputSearch, SearchKind};
use graph_kdl::console::{self, ConsoleStep, JoinMode, PatternSpec};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Instant;

const PATTERNS_KEPT: usize = 256;
const QUEUE_LIMIT: usize = 100_000;

impl Script<'_> {
    /// Starts a step, and says what it waits for.
    pub(super) fn begin(
        &mut self,
        id: usize,
        step: &ConsoleStep,
        events: &mut EventLoop<'_>,
    ) -> Result<LaneWait> {
        self.lanes[id].step.clear();
        let (mut shown, wait) = match step {
            ConsoleStep::Expect {
                on,
                patterns,
                timeout,
            } => {
                let (patterns, lane) = (self.compile_all(id, patterns)?, &mut self.lanes[id]);
                lane.timer = timeout.map(Timer::start);
                let shown: Vec<&str> = patterns
                    .iter()
                    .map(|pattern| pattern.shown.as_str())
                    .collect();
                let search = |pattern: &Rc<OutputPattern>| {
                    OutputSearch::new(pattern.clone(), SearchKind::Expect, lane.cursors[*on])
                };
                let searches = patterns.iter().map(search).collect();
                (
                    format!("expect {}", shown.join(" or ")),
                    LaneWait::Output { on: *on, searches },
                )
            }
            ConsoleStep::FailOn { on, patterns } => {
                let (patterns, lane) = (self.compile_all(id, patterns)?, &mut self.lanes[id]);
                let search = |it| {
                    (
                        *on,
                        OutputSearch::new(it, SearchKind::FailOn, lane.cursors[*on]),
                    )
                };
                lane.fail_on.retain(|(of, _)| of != on);
                lane.fail_on.extend(patterns.into_iter().map(search));
                (String::new(), LaneWait::Nothing)
            }
            ConsoleStep::Send { on, line, echo } => {
                let line = self.placeholders(id).string(line)?;
                let input = events.consoles[*on].send(&line, *echo);
                (
                    format!("send {line:?}"),
                    LaneWait::Typing { on: *on, input },
                )
            }
            ConsoleStep::Key { on, name, bytes } => {
                let input = events.consoles[*on].keyboard.key(bytes);
                (
                    format!("send key={name:?}"),
                    LaneWait::Typing { on: *on, input },
                )
            }
            &ConsoleStep::ExpectExit { on, code, timeout } => {
                self.lanes[id].timer = timeout.map(Timer::start);
                (format!("expect-exit {code}"), LaneWait::Exit { on, code })
            }
            &ConsoleStep::Sleep(pause) => (
                format!("sleep \"{}\"", humantime::format_duration(pause)),
                LaneWait::Sleep(Instant::now().checked_add(pause)),
            ),
            ConsoleStep::Host(argv) => {
                let argv = self.placeholders(id).words(argv)?;
                self.lanes[id].step = format!("host {}", argv.join(" "));
                let program =
                    ConsoleProgram::start(program::command(&argv)?.stdin(Stdio::null()), false)?;
                return Ok(LaneWait::Host(program));
            }
            ConsoleStep::Set { name, value } => {
                let value = self.placeholders(id).string(value)?;
                self.lanes[id].remember(name.clone(), value);
                (format!("set {name}"), LaneWait::Nothing)
            }
            ConsoleStep::Repeat { times, steps } => {
                self.lanes[id]
                    .frames
                    .push(Frame::new(steps.clone(), *times));
                ("repeat".to_owned(), LaneWait::Nothing)
            }
            ConsoleStep::Parallel { exit, lanes } => {
                let lanes: Result<Vec<_>> = lanes.iter().map(|lane| self.spawn(id, lane)).collect();
                let lanes = Some(lanes?)
                    .filter(|_| *exit != JoinMode::None)
                    .unwrap_or_default();
                (
                    "parallel".to_owned(),
                    LaneWait::Lanes {
                        lanes,
                        any: *exit == JoinMode::Any,
                    },
                )
            }
            ConsoleStep::WaitAll => {
                let lanes = (id + 1..self.lanes.len())
                    .filter(|&lane| self.descends(lane, id))
                    .collect();
                ("wait-all".to_owned(), LaneWait::Lanes { lanes, any: false })
            }
            ConsoleStep::Check(check) => (
                format!("check {:?}", check.name),
                LaneWait::Check(check.clone()),
            ),
        };
        let lane = &mut self.lanes[id];
        if let Some(on) = wait.console().filter(|_| events.consoles.len() > 1) {
            shown += &format!(" on={:?}", events.consoles[on].name);
        }
        lane.step = shown;
        Ok(wait)
    }

    fn placeholders(&self, id: usize) -> Placeholders<'_> {
        Placeholders {
            known: self.placeholders,
            recorded: &self.lanes[id].values,
        }
    }

    fn compile_all(
        &mut self,
        id: usize,
        patterns: &[PatternSpec],
    ) -> Result<Vec<Rc<OutputPattern>>> {
        patterns.iter().map(|it| self.compile(id, it)).collect()
    }

    fn compile(&mut self, id: usize, pattern: &PatternSpec) -> Result<Rc<OutputPattern>> {
        let source = self.placeholders(id).pattern(pattern)?;
        if let Some(known) = self.patterns.get(&source) {
            return Ok(known.clone());
        }
        if self.patterns.len() == PATTERNS_KEPT {
            self.patterns.clear();
        }
        let compiled = Rc::new(OutputPattern::new(&source)?);
        self.patterns.insert(source, compiled.clone());
        Ok(compiled)
    }

    /// Gives steps to the lane of that name, which takes them up after any that it still has.
    fn spawn(&mut self, parent: usize, block: &console::LaneSpec) -> Result<usize> {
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
                .push(ScriptLane::new(name, Some(parent), cursors.len()));
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[id];
        if lane.has_ended() {
            lane.catch_up(&cursors);
            lane.wait = LaneWait::Nothing;
        }
        lane.values.extend(values);
        lane.values.extend(lane.new_values.clone());
        lane.queued.push_back(block.steps.clone());
        if lane.queued.len() > QUEUE_LIMIT {
            return Err(ConsoleFailure::new(format!(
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
