//! Runs the commands of one attempt, in turn and in the sandbox.

use super::{Attempts, Ended};
use crate::cargo::TargetFolderLease;
use crate::environment::rules;
use crate::machine::visit::VisitPlace;
use crate::record::{Folders, Recorder};
use crate::{commands, exit};
use graph_action::{ActionError, Command, ErrorContext, Helper, Program};
use graph_process::{Limits, Slot, pause};
use graph_trace::Untraceable;
use std::path::PathBuf;

impl Attempts<'_> {
    pub(super) fn run_commands<'r>(
        &'r self,
        slot: &mut Slot,
        folders: &Folders,
        cwd: &str,
        mut recorder: Option<&mut Recorder<'r>>,
    ) -> Result<Ended, ActionError> {
        let (job, spec) = (self.job, self.job.spec);
        let confine = || {
            let mut rules = rules(self.view, job, folders, &self.readable, recorder.is_some());
            rules
                .devices
                .extend(self.visitor.map(|_| "/dev/tty".into()));
            self.sandbox.confine(&rules)
        };
        let confinement = spec
            .policy
            .confined
            .then(confine)
            .transpose()
            .cannot("set up the sandbox")?;
        if let Some(visitor) = self.visitor {
            self.turn.iter().for_each(TargetFolderLease::end);
            let (confinement, temp, env) = (confinement.as_ref(), slot.temp_dir(), &*self.env);
            (confinement.map(|it| slot.share_temp_dir(it)).transpose())
                .cannot("set up the sandbox")?;
            let ended = visitor.run(
                job,
                &VisitPlace {
                    cwd,
                    temp,
                    env,
                    confinement,
                },
            );
            return Ok(Ended::Done(ended.and(Err(ActionError::Cancelled))));
        }
        job.listener.started();
        job.listener.environment(&self.env);
        job.listener.printed(self.warnings.as_bytes());
        // Unconfined, a Cargo that the tracer holds up could have the lock on its home.
        if recorder.is_none() || !spec.policy.confined {
            self.turn
                .iter()
                .for_each(|it| it.fetch_for_all(self.view.host, job));
        }
        let deadline = spec.policy.timeout.map(|timeout| pause::now() + timeout);
        let limits = Limits {
            deadline,
            cancel: job.cancel,
            jobs: Some(&self.machine.slots),
        };
        recorder.iter_mut().for_each(|it| it.limits = Some(limits));
        let print = |bytes: &[u8]| {
            self.turn.iter().for_each(|it| it.hear(bytes));
            job.listener.printed(bytes);
        };
        for command in &spec.commands {
            let mut log = |bytes: &[u8]| match command.program {
                Program::Helper {
                    helper: Helper::Console,
                    ..
                } => {
                    graph_console::split_output(bytes, print, |line| job.listener.last_line(line));
                }
                _ => print(bytes),
            };
            let mut process = match self.process(command, cwd, slot) {
                Ok(process) => process,
                Err(error) => return Ok(Ended::Done(Err(error))),
            };
            process.env.clone_from(&self.env);
            let ended = match &mut recorder {
                Some(recorder) => {
                    recorder.is_cargo_step = matches!(
                        command.program,
                        Program::Helper {
                            helper: Helper::Cargo,
                            ..
                        }
                    );
                    slot.trace(&process, confinement.as_ref(), limits, &mut log, *recorder)
                }
                None => slot
                    .run(&process, confinement.as_ref(), limits, &mut log)
                    .map(Ok),
            };
            let outcome = match ended.cannot("run a process")? {
                Ok(exit) => exit::judge(spec, command, cwd, exit),
                Err(Untraceable::ReadUnseen) => return Ok(Ended::ReadUnseen),
                Err(Untraceable::UsesPtrace) => return Ok(Ended::Untraceable("uses ptrace")),
                Err(Untraceable::HidesPaths) => {
                    return Ok(Ended::Untraceable("names paths that cannot be followed"));
                }
                Err(Untraceable::NeedsPrivileges) => {
                    return Ok(Ended::Untraceable("starts a privileged program"));
                }
            };
            if outcome.is_err() {
                return Ok(Ended::Done(outcome));
            }
        }
        Ok(Ended::Done(Ok(())))
    }

    fn process(
        &self,
        command: &Command,
        cwd: &str,
        slot: &Slot,
    ) -> Result<graph_process::ProcessSpec, ActionError> {
        commands::clear_stdout(self.job.spec, command, cwd)?;
        commands::process(command, cwd, slot.temp_dir(), &|name| {
            self.job.toolchain.program(name).map(PathBuf::from)
        })
    }
}
