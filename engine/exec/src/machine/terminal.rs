//! Tasks: unconfined, with the caller's environment and terminal.

use super::Machine;
use super::visit::{VisitPlace, Visitor};
use crate::{ActionResult, Job, Used, commands, exit};
use graph_action::{ActionError, Command, ErrorContext};
use graph_process::{Foreground, Limits, Scratch, Secrets, pause};
use rustix::stdio::{stderr, stdout};
use std::env;
use std::path::Path;

impl Machine<'_> {
    pub(super) fn run_on_terminal(
        &self,
        job: &Job<'_>,
        visitor: Option<&Visitor<'_>>,
    ) -> Result<ActionResult, ActionError> {
        let (spec, temp) = (job.spec, Scratch::new().cannot("make a temporary folder")?);
        let root = &self.host.location.root;
        let cwd = commands::working_folder(root, &spec.cwd)?;
        let mut env = vec![self.slots.variable()];
        env.extend(
            job.secrets
                .iter()
                .chain(&spec.env)
                .chain(job.board.iter().flat_map(|it| &it.env))
                .cloned(),
        );
        let declared = env
            .iter()
            .rev()
            .find(|(name, _)| name == "PATH")
            .map(|(_, path)| path.clone());
        let mut search = declared
            .or_else(|| env::var("PATH").ok())
            .unwrap_or_default();
        for folder in spec.policy.tool_folders.iter().rev() {
            search = format!("{}:{search}", Path::new(root).join(folder).display());
            env.push(("PATH".to_owned(), search.clone()));
        }
        pause::on_ctrl_z();
        if let Some(visitor) = visitor {
            let place = VisitPlace {
                cwd: &cwd,
                temp: temp.path(),
                env: &env,
                confinement: None,
            };
            visitor.run(job, &place)?;
            return Err(ActionError::Cancelled);
        }
        job.listener.started();
        job.listener.environment(&env);
        let began = pause::now();
        let foreground = Foreground {
            stdout: if self.stdout_is_taken {
                stderr()
            } else {
                stdout()
            },
            trail: job.board.map(|it| &*it.trail),
            // It has the caller's variables, and so the secrets of every target.
            secrets: Secrets::remembered(),
            is_isolated: false,
            confinement: None,
        };
        let limits = Limits {
            deadline: spec.policy.timeout.map(|it| began + it),
            cancel: job.cancel,
            jobs: Some(&self.slots),
        };
        let run = |command: &Command| {
            commands::clear_stdout(spec, command, &cwd)?;
            let mut process = commands::process(command, &cwd, temp.path(), &|name| {
                graph_tools::search(name, &search)
            })?;
            process.env.clone_from(&env);
            let ended = foreground.run(&process, limits);
            exit::judge(spec, command, &cwd, ended.cannot("wait for the task")?)
        };
        let outcome = spec.commands.iter().try_for_each(run);
        Ok(ActionResult {
            outcome,
            duration: Some(pause::now() - began),
            used: Used::default(),
            remote: None,
        })
    }
}
