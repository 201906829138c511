//! The executor for this machine.

mod attempt;
mod terminal;
mod visit;

pub use visit::{Visit, Visitor};

use crate::{ActionResult, Executor, Host, Job, OWN_PROGRAM, Used, Worker, outputs};
use graph_action::{ActionError, ErrorContext, Program};
use graph_process::{JobSlots, Sandbox, Scratch, Slot, Sweeper, landlock_is_enforced};
use std::os::fd::{AsFd, BorrowedFd};
use std::process;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub struct Machine<'a> {
    host: &'a Host,
    slots: JobSlots,
    /// Stays open until every process of the build is dead, whatever happens to `graph`.
    lock: Option<BorrowedFd<'a>>,
    /// A task prints to standard error, since standard output is for a document.
    stdout_is_taken: bool,
    started: OnceLock<Result<Started, ActionError>>,
}

/// What it takes to start processes, set up when the first action has to run.
struct Started {
    sandbox: Sandbox,
    _sweeper: Option<Sweeper>,
    scratch: Scratch,
}

impl<'a> Machine<'a> {
    pub fn new(
        host: &'a Host,
        slots: JobSlots,
        lock: Option<BorrowedFd<'a>>,
        stdout_is_taken: bool,
    ) -> Self {
        Self {
            host,
            slots,
            lock,
            stdout_is_taken,
            started: OnceLock::new(),
        }
    }

    fn started(&self, job: &Job<'_>) -> Result<&Started, ActionError> {
        let start = || {
            graph_process::pause::on_ctrl_z();
            let scratch = Scratch::new().cannot("make a temporary folder")?;
            let mut sweep = process::Command::new(&*OWN_PROGRAM);
            sweep.args(["internal", "sweep"]);
            let sweeper = self
                .lock
                .map(|lock| Sweeper::start(sweep, &scratch, lock.as_fd()));
            if !landlock_is_enforced() {
                job.listener.warn("this kernel lacks Landlock ABI 2, so actions run unconfined: their results are kept apart and never uploaded");
            }
            if self.slots.is_cut_off() {
                job.listener.warn(
                    "make did not share its job slots: start the recipe with `+`, or pass `-j`",
                );
            }
            Ok(Started {
                sandbox: Sandbox::new(self.host.root.path(), &self.host.system)
                    .cannot("set up the sandbox")?,
                _sweeper: sweeper.transpose().cannot("start the sweeper")?,
                scratch,
            })
        };
        self.started
            .get_or_init(start)
            .as_ref()
            .map_err(Clone::clone)
    }

    fn try_execute(&self, worker: &mut Worker, job: &Job<'_>) -> Result<ActionResult, ActionError> {
        outputs::prepare(&self.host.root, &job.spec.outputs)?;
        if job.spec.policy.on_terminal {
            return self.run_on_terminal(job, None);
        }
        let started = self.started(job)?;
        let mut on_board = job
            .board
            .map(|board| Slot::on_trail(&started.scratch, &board.trail))
            .transpose()
            .cannot("make a temporary folder")?;
        let slot = match (&mut on_board, &mut worker.slot) {
            (Some(slot), _) | (None, Some(slot)) => slot,
            (None, none) => {
                none.insert(Slot::new(&started.scratch).cannot("make a temporary folder")?)
            }
        };
        let result = match job.spec.commands.first().map(|it| &it.program) {
            Some(Program::Fetch(fetch)) => Ok(self.download(job, fetch, slot)),
            _ => self.run(job, &started.sandbox, slot, None),
        };
        // Now, since removing a hard link to an output changes that output's stamp.
        let emptied = slot.reset().cannot("empty a temporary folder");
        if emptied.is_err() {
            worker.slot = None;
        }
        if !job.spec.policy.confined {
            self.host.forget();
        }
        emptied.and(result)
    }

    fn download(&self, job: &Job<'_>, fetch: &graph_action::Fetch, slot: &Slot) -> ActionResult {
        job.listener.started();
        let (began, root) = (Instant::now(), &self.host.root);
        let mut reported = began;
        let mut progress = |bytes: u64, total: Option<u64>| {
            if reported.elapsed() > PROGRESS_INTERVAL {
                reported = Instant::now();
                job.listener.progressed(bytes, total);
            }
        };
        let (out, is_cancelled) = (root.join(&job.spec.outputs.folder), || {
            job.cancel.is_cancelled()
        });
        let fetched = graph_fetch::fetch(
            fetch,
            root.path(),
            &out,
            slot.temp_dir(),
            &mut progress,
            &is_cancelled,
        );
        let outcome = fetched.map_err(|error| match error {
            _ if is_cancelled() => ActionError::Cancelled,
            _ if error.is_infrastructure() => ActionError::Infrastructure(error.to_string()),
            _ => ActionError::Failed(error.to_string()),
        });
        ActionResult {
            outcome,
            duration: Some(began.elapsed()),
            used: Used::default(),
            remote: None,
        }
    }
}

impl Executor for Machine<'_> {
    fn execute(&self, worker: &mut Worker, job: &Job<'_>) -> ActionResult {
        let mut result = self
            .try_execute(worker, job)
            .unwrap_or_else(ActionResult::from);
        result.outcome = result
            .outcome
            .and_then(|()| outputs::check(&self.host.root, &job.spec.outputs));
        result
    }
}
