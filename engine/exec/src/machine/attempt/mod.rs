//! Runs a `build` or a `test` in its folders, and gathers what it used.

mod restarts;
mod steps;

use super::Machine;
use super::visit::Visitor;
use crate::cargo::{self, TargetFolderLease};
use crate::environment::environment;
use crate::known_files::KnownFiles;
use crate::leftovers::Leftovers;
use crate::private_copy::PrivateCopy;
use crate::record::{Areas, Calls, Folders, Recorder};
use crate::{Access, ActionResult, Base, HostView, Job, Used};
use crate::{commands, depfile, outputs};
use graph_action::layout::join;
use graph_action::{ActionError, ErrorContext};
use graph_cache::walk::walk;
use graph_process::{Sandbox, Slot};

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
    /// Runs in place of its commands.
    visitor: Option<&'a Visitor<'a>>,
}

struct Attempt {
    ended: Ended,
    used: Used,
    /// What it compiled is still right once its other folders have been emptied.
    compiles_stand: bool,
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
            visitor,
        };
        attempts.make(slot, known)
    }
}

impl Attempts<'_> {
    fn attempt(
        &self,
        slot: &mut Slot,
        following: Following,
        mut known: KnownFiles,
    ) -> Result<Attempt, ActionError> {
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
            Ended::Done(Ok(())) => Ended::Done(
                (copy.iter().try_for_each(|it| it.check_out(job.spec)))
                    .and_then(|()| self.add_depfile(&mut recorder, &cwd)),
            ),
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
        let compiles_stand =
            job.calls.is_some() && copy.is_none() && !recorder.calls.has_other_outputs;
        let mut used = recorder.used();
        used.may_have_read_any_input |= job.board.is_some() || !is_traced;
        if !is_traced && job.is_cacheable {
            self.assume_accesses(&mut used);
        }
        Ok(Attempt {
            ended,
            used,
            compiles_stand,
        })
    }

    /// Adds what stands for the trace of an action that has none.
    fn assume_accesses(&self, used: &mut Used) {
        let job = self.job;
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
}
