//! A person in an action's place, on the terminal: `graph shell` and `graph run --gdb`.

use super::Machine;
use crate::{ActionResult, Executor, Job, Worker, commands, outputs};
use graph_action::{ActionError, ActionSpec, Command, ErrorContext, Helper, Program};
use graph_process::{Confinement, Exit, Foreground, Limits, Secrets, Slot};
use parking_lot::Mutex;
use rustix::stdio::stdout;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::OnceLock;
use std::{env, mem};

/// What runs in place of an action's commands.
#[derive(Clone, Debug)]
pub enum Visit {
    /// A program with its arguments, or with none a shell.
    Shell(Vec<String>),
    /// Its guests, halted for a debugger and without their script.
    Gdb,
}

/// Makes one visit. No action succeeds with it, so nothing is retried, scored or cached.
pub struct Visitor<'a> {
    pub machine: &'a Machine<'a>,
    pub visit: &'a Visit,
    /// It gets to see what the action's last run has left.
    pub has_failed: bool,
    /// Hears of the action just before the visit takes the terminal.
    pub arrives: &'a (dyn Fn(&ActionSpec) + Sync),
    /// Whether a run has had the visit. An action may have a run for each of several boards.
    pub is_taken: Mutex<bool>,
    /// How it ended, as a shell would report that.
    pub code: OnceLock<u8>,
}

impl Executor for Visitor<'_> {
    fn execute(&self, _: &mut Worker, job: &Job<'_>) -> ActionResult {
        let visit = || {
            outputs::prepare(&self.machine.host.root, &job.spec.outputs)?;
            if job.spec.policy.on_terminal {
                return self.machine.run_on_terminal(job, Some(self))?.outcome;
            }
            let started = self.machine.started(job)?;
            let mut slot = Slot::new(&started.scratch).cannot("make a temporary folder")?;
            (self
                .machine
                .run(job, &started.sandbox, &mut slot, Some(self)))?
            .outcome
        };
        let is_first = !mem::replace(&mut *self.is_taken.lock(), true);
        let error = is_first.then(visit).and_then(Result::err);
        match error.unwrap_or(ActionError::Cancelled) {
            // A second attempt would fare no better.
            ActionError::Failed(message) => ActionError::Infrastructure(message).into(),
            other => other.into(),
        }
    }
}

/// Where an action's commands would run.
pub(super) struct VisitPlace<'a> {
    pub cwd: &'a str,
    pub temp: &'a Path,
    pub env: &'a [(String, String)],
    pub confinement: Option<&'a Confinement>,
}

impl Visitor<'_> {
    pub(super) fn run(&self, job: &Job<'_>, place: &VisitPlace<'_>) -> Result<(), ActionError> {
        let path = place.env.iter().rev().find(|(name, _)| name == "PATH");
        let path = path.map_or_else(|| env::var("PATH").unwrap_or_default(), |it| it.1.clone());
        let find = |name: &str| graph_tools::search(name, &path);
        let program = match self.visit {
            Visit::Shell(words) if !words.is_empty() => Program::Run(words.clone()),
            Visit::Shell(_) if find("bash").is_none() => Program::Run(vec!["sh".into()]),
            Visit::Shell(_) => Program::Run(vec!["bash".into(), "--norc".into()]),
            Visit::Gdb => halted(job.spec),
        };
        let mut process = commands::process(&Command::from(program), place.cwd, place.temp, &find)?;
        process.env = place.env.to_vec();
        let is_at_prompt = matches!(self.visit, Visit::Shell(words) if words.is_empty())
            && io::stdin().is_terminal();
        if is_at_prompt {
            process.env.push(("PS1".into(), "(graph) $ ".into()));
            process
                .env
                .extend(env::var("TERM").map(|it| ("TERM".into(), it)));
        }
        let foreground = Foreground {
            stdout: stdout(),
            trail: job.board.map(|it| &*it.trail),
            // Masking would cost a shell its job control, and hide from a person only their own.
            secrets: (!is_at_prompt)
                .then(Secrets::remembered)
                .unwrap_or_default(),
            is_isolated: !job.spec.policy.on_terminal,
            confinement: place.confinement,
        };
        let limits = Limits {
            deadline: None,
            cancel: job.cancel,
            jobs: Some(&self.machine.slots),
        };
        (self.arrives)(job.spec);
        job.listener.environment(place.env);
        let code = match foreground.run(&process, limits).cannot("run a process")? {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
            Exit::Cancelled | Exit::TimedOut => return Err(ActionError::Cancelled),
            Exit::NotStarted(error) | Exit::NotRedirected(_, error) => {
                return Err(error).cannot(format_args!("start `{}`", process.args[0]));
            }
        };
        _ = self.code.set(code as u8);
        Ok(())
    }
}

fn halted(spec: &ActionSpec) -> Program {
    let mut program = spec.commands[0].program.clone();
    if let Program::Helper {
        helper: Helper::Console,
        job,
        ..
    } = &mut program
    {
        let mut console: graph_console::ConsoleJob = serde_json::from_str(job).expect("it is one");
        (console.interactive, console.gdb) = (true, true);
        (console.session.script, console.timeout) = (None, None);
        *job = serde_json::to_string(&console).expect("plain data serialises");
    }
    program
}
