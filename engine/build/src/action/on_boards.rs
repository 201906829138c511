//! Running an action that needs resources: once, or once on each of several boards.

use super::board_requests::Requests;
use super::listener::Heard;
use super::run::Run;
use crate::boards::Held;
use graph_action::{ActionError, RunOptions};
use graph_exec::{Access, ActionResult, HostTrace, Uncacheable, Used, Worker};
use graph_resources::RunSeries;
use parking_lot::Mutex;
use std::thread;

/// What one run adds to its action.
type BoardRun = (Option<String>, ActionResult, Heard);

impl Run<'_, '_> {
    /// Makes every run, and fails if one does. The wait takes neither a worker nor a job slot.
    pub(super) fn on_boards(&self) -> (ActionResult, Heard) {
        let (context, on_terminal) = (self.context, self.action.spec.policy.on_terminal);
        let requests = match Requests::new(
            context,
            self.target.recipe(),
            self.target.name(self.action),
            on_terminal,
        ) {
            Ok(requests) => requests,
            Err(error) => return (error.into(), Heard::default()),
        };
        let parts = Mutex::new(Vec::<BoardRun>::new());
        let has_failed = || parts.lock().iter().any(|it| it.1.outcome.is_err());
        // A run asks once the one before has its board, so that they never get the same.
        let run_series = |mut series: RunSeries| {
            thread::scope(|scope| {
                for _ in (0..series.runs).take_while(|_| !(on_terminal && has_failed())) {
                    let held = match requests.acquire(&mut series, self.runner.is_unsettled) {
                        Ok(held) => held,
                        Err(error) => {
                            return parts.lock().push((None, error.into(), Heard::default()));
                        }
                    };
                    in_turn_or_beside(scope, on_terminal, || {
                        let part = self.run_on(held, &requests);
                        parts.lock().push(part);
                    });
                }
            });
        };
        (self.runner.step_aside)(&mut || {
            thread::scope(|scope| {
                for series in &requests.series {
                    in_turn_or_beside(scope, on_terminal, || run_series(series.clone()));
                }
            });
        });
        gather(parts.into_inner(), context.cancel.is_cancelled())
    }

    fn run_on(&self, held: Held, requests: &Requests<'_, '_>) -> BoardRun {
        let folder = held.folder.clone();
        let attribute = |alias: &str, name: &str| held.attribute(alias, name);
        let options = RunOptions {
            board: Some(&attribute),
            folder: folder.as_deref(),
            ..self.target.run_options(self.context)
        };
        let ran = self
            .target
            .resolver
            .for_run(self.action, options)
            .and_then(|spec| {
                held.lend(self.context.host.root.path(), |board, cancel| {
                    self.execute(&mut Worker::default(), &spec, Some(board), cancel)
                })
            });
        let (mut result, heard) = ran.unwrap_or_else(|error| (error.into(), Heard::default()));
        result.outcome = requests.release(held, result.outcome);
        (folder, result, heard)
    }
}

/// There is one terminal, so the runs of a task take turns. So do all where no thread can start.
fn in_turn_or_beside<'s>(
    scope: &'s thread::Scope<'s, '_>,
    in_turn: bool,
    work: impl FnOnce() + Send + 's,
) {
    let work = std::sync::Arc::new(Mutex::new(Some(work)));
    let run = move || work.lock().take().into_iter().for_each(|work| work());
    if in_turn
        || thread::Builder::new()
            .spawn_scoped(scope, run.clone())
            .is_err()
    {
        run();
    }
}

fn gather(mut parts: Vec<BoardRun>, is_cancelled: bool) -> (ActionResult, Heard) {
    parts.sort_by(|left, right| left.0.cmp(&right.0));
    let (mut all, mut errors, mut hosts) = (Heard::default(), Vec::new(), Vec::new());
    let (mut used, mut duration) = (
        Used {
            may_have_read_any_input: true,
            ..Used::default()
        },
        None,
    );
    for (folder, result, heard) in parts {
        if let Some(folder) = folder.filter(|_| !heard.log.is_empty()) {
            all.log.push(format!("==> {folder} <==\n").as_bytes());
        }
        all.append(heard);
        duration = duration.max(result.duration);
        errors.extend(result.outcome.err());
        used.own.extend(result.used.own);
        used.denied.extend(result.used.denied);
        used.uncacheable = used.uncacheable.or(result.used.uncacheable);
        hosts.push(result.used.host);
    }
    match HostTrace::merged(&hosts) {
        Ok(host) => used.host = host,
        Err(access) => used.uncacheable = Some(Uncacheable::Changed(Access::to_string(&access))),
    }
    let message = Vec::from_iter(errors.iter().map(ActionError::message)).join("\n");
    let has = |is_it: fn(&ActionError) -> bool| errors.iter().any(is_it);
    let outcome = match () {
        () if is_cancelled && errors.contains(&ActionError::Cancelled) => {
            Err(ActionError::Cancelled)
        }
        // A verdict on one board outweighs the want of another.
        () if has(|it| matches!(it, ActionError::Failed(_))) => Err(ActionError::Failed(message)),
        () if has(|it| matches!(it, ActionError::Infrastructure(_))) => {
            Err(ActionError::Infrastructure(message))
        }
        () => errors.pop().map_or(Ok(()), Err),
    };
    (
        ActionResult {
            outcome,
            duration,
            used,
            remote: None,
        },
        all,
    )
}
