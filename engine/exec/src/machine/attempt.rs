//! Runs a `build` or a `test`: traced if it can be, and else again without.

use super::Machine;
use super::visit::{VisitPlace, Visitor};
use crate::cargo::{self, TargetFolderLease};
use crate::environment::{environment, rules};
use crate::known_files::KnownFiles;
use crate::leftovers::Leftovers;
use crate::private_copy::PrivateCopy;
use crate::record::{Areas, Calls, Folders, Recorder};
use crate::{Access, ActionResult, Base, HostTrace, HostView, Job, Tracing, Used};
use crate::{commands, depfile, exit, outputs};
use graph_action::layout::join;
use graph_action::{ActionError, Command, ErrorContext, Helper, Program};
use graph_cache::walk::walk;
use graph_process::{Limits, Sandbox, Slot, pause};
use graph_trace::Untraceable;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What the attempts of one action share.
struct Attempts<'a> {
    machine: &'a Machine<'a>,
    job: &'a Job<'a>,
    view: HostView<'a>,
    sandbox: &'a Sandbox,
    turn: Option<TargetFolderLease<'a>>,
    env: Vec<(String, String)>,
    /// The lock files that Cargo has just been given, and so are no inputs yet.
    new_lock_files: Vec<String>,
    /// Real paths that no key holds, and those among them that only a rule of its own makes readable.
    unkeyed: Vec<String>,
    readable: Vec<String>,
    /// For the start of its log.
    warnings: String,
    /// What the last attempt compiled is still right once its other folders have been emptied.
    compiles_stand: AtomicBool,
    /// Runs in place of its commands.
    visitor: Option<&'a Visitor<'a>>,
}

/// How one attempt ended.
enum Ended {
    Done(Result<(), ActionError>),
    Untraceable(&'static str),
    /// It has to be traced again with a stop at every path.
    ReadUnseen,
}

/// How an attempt is followed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Following {
    Untraced,
    Stops,
    StopsAndLog,
}

impl Machine<'_> {
    pub(super) fn run(
        &self,
        job: &Job<'_>,
        sandbox: &Sandbox,
        slot: &mut Slot,
        visitor: Option<&Visitor<'_>>,
    ) -> Result<ActionResult, ActionError> {
        let (host, mut known) = (self.host, KnownFiles::default());
        let turn = TargetFolderLease::wait(&host.location, job)?;
        let _tokens = (self
            .slots
            .acquire_several(job.spec.policy.jobs as usize, job.cancel))
        .ok_or(ActionError::Cancelled)?;
        let mut env = environment(
            job,
            &host.location.root,
            &slot.temp_dir().to_string_lossy(),
            &self.slots,
        );
        let prepared = turn
            .as_ref()
            .map(|it| it.prepare(host, job, &env, &mut known))
            .transpose()?
            .unwrap_or_default();
        let (mut unkeyed, pinned) = turn
            .as_ref()
            .map(|_| cargo::unkeyed(&env))
            .unwrap_or_default();
        env.extend(prepared.env);
        let mut new_lock_files = prepared.lock_files;
        new_lock_files.retain(|it| job.spec.inputs.get(it).is_none());
        let locks = new_lock_files.iter().map(|it| host.location.absolute(it));
        let readable = Vec::from_iter(unkeyed[..pinned].iter().cloned().chain(locks.clone()));
        unkeyed.extend(locks);
        let attempts = Attempts {
            machine: self,
            job,
            view: HostView {
                host,
                toolchain: job.toolchain,
                spec: job.spec,
            },
            sandbox,
            turn,
            env: env.into_iter().collect(),
            new_lock_files,
            unkeyed,
            readable,
            warnings: prepared.warnings,
            compiles_stand: false.into(),
            visitor,
        };
        attempts.make(slot, known)
    }
}

impl Attempts<'_> {
    fn make(self, slot: &mut Slot, known: KnownFiles) -> Result<ActionResult, ActionError> {
        let (job, mut began) = (self.job, pause::now());
        let following = match job.tracing {
            Tracing::IfPossible if self.visitor.is_none() => Following::StopsAndLog,
            Tracing::Required if self.visitor.is_none() => Following::Stops,
            _ => Following::Untraced,
        };
        let (mut ended, mut used) = self.attempt(slot, following, known)?;
        if matches!(ended, Ended::ReadUnseen) {
            self.start_again(slot, false)?;
            began = pause::now();
            (ended, used) = self.attempt(slot, Following::Stops, KnownFiles::default())?;
        }
        let (began, outcome) = match ended {
            Ended::Done(outcome) => (began, outcome),
            Ended::ReadUnseen => unreachable!("nothing was preloaded"),
            Ended::Untraceable(why) if job.tracing == Tracing::Required => {
                used.own.push(Access::Untraceable);
                let message = format!(
                    "it {why}, and what holds a board is never started twice: the next run is not traced"
                );
                (began, Err(ActionError::Infrastructure(message)))
            }
            Ended::Untraceable(_) => {
                self.start_again(slot, self.compiles_stand.load(Relaxed))?;
                let began = pause::now();
                let (ended, mut again) =
                    self.attempt(slot, Following::Untraced, KnownFiles::default())?;
                // What the first attempt was seen to use still counts.
                match HostTrace::merged(&[used.host, again.host.clone()]) {
                    Ok(host) => again.host = host,
                    Err(access) => again.changed = Some(access.to_string()),
                }
                again.own.push(Access::Untraceable);
                used = Used {
                    changed: used.changed.or(again.changed),
                    ..again
                };
                let Ended::Done(outcome) = ended else {
                    unreachable!("nothing traced it")
                };
                (began, outcome)
            }
        };
        used.changed = used.changed.or_else(|| self.lock_file_with_new_versions());
        Ok(ActionResult {
            outcome,
            duration: Some(pause::now() - began),
            used,
            remote: None,
        })
    }

    /// No key holds the versions that Cargo has just chosen, and it may choose others next time.
    fn lock_file_with_new_versions(&self) -> Option<String> {
        let has_downloads = |path: &&String| {
            let text = std::fs::read_to_string(self.view.host.root.join(path));
            text.is_ok_and(|it| it.contains("\nsource = "))
        };
        self.new_lock_files.iter().find(has_downloads).cloned()
    }

    fn start_again(&self, slot: &mut Slot, keeps_compiles: bool) -> Result<(), ActionError> {
        let (root, own) = (&self.view.host.root, &self.job.spec.outputs);
        outputs::clear(root, own).and_then(|()| outputs::prepare(root, own))?;
        let tidy = match keeps_compiles {
            true => TargetFolderLease::restart,
            false => TargetFolderLease::empty,
        };
        let emptied = slot
            .reset()
            .and_then(|()| self.turn.iter().try_for_each(tidy));
        emptied.cannot("start it again")
    }

    fn attempt(
        &self,
        slot: &mut Slot,
        following: Following,
        mut known: KnownFiles,
    ) -> Result<(Ended, Used), ActionError> {
        let (job, location) = (self.job, &self.view.host.location);
        let is_traced = following != Following::Untraced;
        let copy = job
            .spec
            .policy
            .writable_inputs
            .then(|| PrivateCopy::make(location, job.spec, &self.new_lock_files, &mut known));
        let copy = copy
            .transpose()
            .cannot("make a private copy of the inputs")?;
        let incremental = self.turn.as_ref().and_then(|it| it.incremental.as_ref());
        let folders = Folders {
            work: copy.as_ref().map_or(&location.root, |it| &it.work).clone(),
            copy: copy.as_ref().map(|it| it.top.clone()),
            out: location.absolute(&job.spec.outputs.folder),
            temp: slot.temp_dir().to_string_lossy().into_owned(),
            cargo: self.turn.as_ref().map(TargetFolderLease::target),
            incremental: incremental
                .and_then(|it| it.folder.to_str())
                .map(str::to_owned),
            unkeyed: self.unkeyed.clone(),
            of_board: (job.board.iter().flat_map(|it| &it.paths))
                .filter_map(|it| Some(walk(it.to_str()?, false, &mut |_: &str| {}).path))
                .collect(),
        };
        let mut recorder = Recorder::new(
            job,
            Areas::new(self.view, &folders),
            &self.machine.slots,
            Calls::new(known),
            self.turn.as_ref(),
        );
        recorder.may_preload = following == Following::StopsAndLog;
        let cwd = commands::working_folder(&folders.work, &job.spec.cwd)?;
        let leftovers = Leftovers::of(location, job.spec);
        match self.visitor {
            Some(visitor) if visitor.has_failed => leftovers.put_back(&folders),
            Some(_) => {}
            None => leftovers.forget(),
        }
        let ended = self.run_commands(slot, &folders, &cwd, is_traced.then_some(&mut recorder))?;
        let ended = match ended {
            Ended::Done(Err(ActionError::Failed(_))) if recorder.refused_io_uring => {
                Ended::Untraceable("needs io_uring")
            }
            Ended::Done(Ok(())) => Ended::Done(self.add_depfile(&mut recorder, &cwd)),
            other => other,
        };
        let has_failed = match &ended {
            Ended::Done(Ok(())) => {
                leftovers.has_places(&folders)
                    && outputs::check(&self.view.host.root, &job.spec.outputs).is_err()
            }
            ended => matches!(ended, Ended::Done(Err(ActionError::Failed(_)))),
        };
        if has_failed && self.visitor.is_none() {
            leftovers.keep(&folders);
        }
        if let Some(turn) = self
            .turn
            .as_ref()
            .filter(|_| matches!(ended, Ended::Done(_)))
        {
            turn.finish(&recorder.calls.known)
                .cannot("tidy Cargo's folder")?;
        }
        let stands = job.calls.is_some() && copy.is_none() && !recorder.calls.has_other_outputs;
        self.compiles_stand.store(stands, Relaxed);
        let mut used = recorder.used();
        used.may_have_read_any_input |= job.board.is_some() || !is_traced;
        if !is_traced && job.is_cacheable {
            // Nobody has seen what its compilers were given.
            let in_outputs = job.spec.outputs.may_be_read;
            used.own
                .extend(in_outputs.then_some(Access::Location(Base::Work)));
            let mut accesses = Vec::from_iter(
                job.toolchain
                    .files
                    .iter()
                    .map(|it| self.view.reading(it))
                    .chain([Access::Packages]),
            );
            accesses.extend(
                job.toolchain
                    .links
                    .keys()
                    .map(|name| self.view.looking_for(name)),
            );
            accesses.extend(used.host.accesses.iter().map(|(access, _)| access.clone()));
            accesses.sort_unstable();
            accesses.dedup();
            used.host = self.view.evaluate(accesses).into();
        }
        Ok((ended, used))
    }

    fn add_depfile(&self, recorder: &mut Recorder<'_>, cwd: &str) -> Result<(), ActionError> {
        let (root, outputs) = (&self.view.host.root, &self.job.spec.outputs);
        let Some(name) = outputs.depfile.as_ref().map(|it| join(&outputs.folder, it)) else {
            return Ok(());
        };
        outputs::check(root, outputs)?;
        depfile::read(&root.join(&name), &name)?
            .iter()
            .for_each(|path| recorder.add_listed(cwd, path));
        Ok(())
    }

    fn run_commands<'r>(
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
