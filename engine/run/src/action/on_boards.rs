//! Running an action that needs resources: once, or once on each of several boards.

use super::execute::{Folders, Run};
use super::{Action, Launch};
use crate::boards::{Errand, Held};
use crate::error::Halt;
use crate::fitting::Fitting;
use crate::machine::Bench;
use graph_cache::store::Log;
use graph_plan::layout::join;
use graph_process::Access;
use graph_resources::{Confined, Series};
use parking_lot::Mutex;
use std::os::fd::AsFd;

use std::thread;
use std::time::{Duration, Instant};

/// What one run adds to its action.
struct Part {
    folder: Option<String>,
    result: Result<(), Halt>,
    log: Log,
    executed: bool,
    duration: Duration,
    folders: Folders,
}

impl Run<'_, '_> {
    /// Makes every run, and fails if one does. The wait takes neither a worker nor a job slot.
    pub(super) fn on_boards(&mut self) -> Result<(), Halt> {
        let (shift, round, opened) = (self.shift, self.round, self.opened);
        let desk = &shift.machine.desk;
        let host = desk.host(round)?;
        let errand = Errand::new(round, host, &opened.target.recipe, self.action.name(opened))?;
        let (parts, unserved) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        let acquire = |series: &mut Series| {
            let mut request = errand.request(series);
            request.spare = desk.spare(round, host);
            let checkout = shift.machine.lock.map(|lock| lock.0.as_fd());
            desk.gate.pass(&request.boards, || {
                errand.acquire(series, &request, Errand::guardian(), checkout)
            })
        };
        // A run asks once the one before has its board, so that they never get the same.
        let run_series = |mut series: Series| {
            thread::scope(|scope| {
                for _ in 0..series.runs {
                    match acquire(&mut series) {
                        Ok(held) => scope.spawn(|| {
                            let part = self.run_on(held, &errand);
                            parts.lock().push(part);
                        }),
                        Err(halt) => return unserved.lock().push(halt),
                    };
                }
            });
        };
        shift.workers.step_aside(|| {
            thread::scope(|scope| {
                for series in &errand.series {
                    scope.spawn(|| run_series(series.clone()));
                }
            });
        });
        self.gather(parts.into_inner(), unserved.into_inner())
    }

    /// Lets another worker take this one's place. A run on boards has none to give up.
    pub(super) fn step_aside<T>(&self, wait: impl FnOnce() -> T) -> T {
        match self.held {
            Some(_) => wait(),
            None => self.shift.workers.step_aside(wait),
        }
    }

    fn run_on(&self, held: Held, errand: &Errand<'_>) -> Part {
        let folder = held.folder.clone();
        let own = folder.as_ref().map(|folder| self.action.in_folder(folder));
        let action = own.as_ref().unwrap_or(self.action);
        let mut run = Run::new(self.shift, self.opened, action);
        (run.produced, run.held) = (self.produced.clone(), Some(held));
        let result = (action.make_folders())
            .and_then(|()| run.attempt(&mut Bench::default()))
            .and_then(|()| own.iter().try_for_each(Action::check_declared));
        let held = run.held.take().expect("an attempt gives the boards back");
        Part {
            folder,
            result: errand.release(held, result),
            log: run.log,
            executed: run.executed,
            duration: run.duration,
            folders: run.folders,
        }
    }

    fn gather(&mut self, mut parts: Vec<Part>, mut halts: Vec<Halt>) -> Result<(), Halt> {
        parts.sort_by(|left, right| left.folder.cmp(&right.folder));
        for part in parts {
            if let Some(folder) = part.folder.filter(|_| !part.log.is_empty()) {
                self.log.push(format!("==> {folder} <==\n").as_bytes());
            }
            _ = part.log.write_to(&mut self.log);
            self.executed |= part.executed;
            (self.duration, self.folders) = (self.duration.max(part.duration), part.folders);
            halts.extend(part.result.err());
        }
        if halts.contains(&Halt::Cancelled) && self.round.cancel.is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let messages: Vec<&str> = halts.iter().map(Halt::message).collect();
        let message = messages.join("\n");
        // A verdict on one board outweighs the want of another.
        if halts.iter().any(|halt| matches!(halt, Halt::Failed(_))) {
            Err(Halt::Failed(message))
        } else if halts
            .iter()
            .any(|halt| matches!(halt, Halt::Surroundings(_)))
        {
            Err(Halt::Surroundings(message))
        } else {
            halts.pop().map_or(Ok(()), Err)
        }
    }

    /// The end of an attempt whose processes a guardian starts.
    pub(super) fn guarded(
        &mut self,
        mut launch: Launch,
        access: Access,
        fitting: &Fitting,
    ) -> Result<(), Halt> {
        let mut held = self.held.take().expect("the caller has checked");
        // The jobserver's descriptors do not reach there.
        let jobserver = self.shift.machine.slots.env();
        launch.env.retain(|variable| !jobserver.contains(variable));
        let programs = fitting.runnable.clone();
        let confined =
            (!self.opened.target.recipe.unconfined).then_some(Confined { programs, access });
        let result = self.timed(&|| launch.lines(), |run| {
            let deadline = launch.timeout.map(|timeout| Instant::now() + timeout);
            let result = launch.processes.iter().try_for_each(|process| {
                let mut order = launch.for_guardian(process, deadline);
                (order.args, order.env) = launch.args_and_env(process);
                order.confined.clone_from(&confined);
                let exit = held
                    .guardian
                    .run(order, &mut |bytes| run.print(bytes, false))?;
                launch.judge(process, exit)
            });
            run.print(&[], true);
            result
        });
        self.held = Some(held);
        result
    }
}

impl Action {
    /// One of its runs, which has a folder of its own and must make the declared outputs there.
    pub(crate) fn in_folder(&self, folder: &str) -> Self {
        Self {
            out: join(&self.out, folder),
            declared: self.declared_per_board.clone(),
            ..self.clone()
        }
    }
}
