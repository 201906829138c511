//! Runs one command at a time, from its start until the last of its processes is gone.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use graph_trace::{CommandEnding, Observer, Tracer, Untraceable};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::mark::Mark;
use crate::monitor::Monitor;
use crate::orphans::Orphans;
use crate::pause::{Covered, while_awake};
use crate::scratch::SlotFolder;
use crate::spawn::{
    Child, ExecArguments, Launch, Setup, SpawnFailure, keep_children, patiently, spawn,
};
use crate::standby::Standby;
use crate::{Confinement, Exit, JobSlots, Limits, ProcessSpec, Scratch};

/// The size of a pipe.
const BUFFER_BYTES: usize = 64 << 10;

/// What one worker thread keeps from action to action.
///
/// Making one turns this process into a child subreaper. Children that it starts by other means
/// are left alone.
pub struct Slot {
    folder: SlotFolder,
    tracer_folder: SlotFolder,
    mark: Mark,
    orphans: Orphans,
    _covered: Covered,
    /// Made when it is first needed.
    tracer: Option<(Tracer, Standby)>,
    null: File,
    buffer: Box<[u8]>,
}

/// Whether this host lets commands be traced. An error says only that it is short of resources.
pub fn can_trace() -> io::Result<bool> {
    match new_tracer(Path::new("")) {
        Ok(_) => Ok(true),
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory
            ) =>
        {
            Err(error)
        }
        Err(_) => Ok(false),
    }
}

fn new_tracer(folder: &Path) -> io::Result<Tracer> {
    keep_children();
    patiently(|| Tracer::new(folder).map_err(SpawnFailure::System))
        .map_err(SpawnFailure::into_error)
}

impl Slot {
    pub fn new(scratch: &Scratch) -> io::Result<Self> {
        Self::marked(scratch, Mark::for_new_slot())
    }

    /// A slot whose processes a sweep of another process's [trail](crate::Sweeper::trail) finds.
    pub fn on_trail(scratch: &Scratch, trail: &str) -> io::Result<Self> {
        Self::marked(scratch, Mark::on_trail(trail)?)
    }

    fn marked(scratch: &Scratch, mark: Mark) -> io::Result<Self> {
        keep_children();
        Ok(Self {
            folder: SlotFolder::new(scratch)?,
            tracer_folder: SlotFolder::new(scratch)?,
            mark,
            orphans: Orphans::adopt(mark)?,
            _covered: Covered::new(mark),
            tracer: None,
            null: File::open("/dev/null")?,
            buffer: vec![0; BUFFER_BYTES].into(),
        })
    }

    /// A private folder that every command run here may change.
    pub fn temp_dir(&self) -> &Path {
        &self.folder.path
    }

    /// Empties [`Slot::temp_dir`] for the next action.
    pub fn reset(&mut self) -> io::Result<()> {
        self.folder.reset()
    }

    /// Runs a command, and hands `log` its output as it comes.
    ///
    /// When this returns, every process that the command started is gone. An error is a failure
    /// of the machine, never of the command.
    pub fn run(
        &mut self,
        command: &ProcessSpec,
        confinement: Option<&Confinement>,
        limits: Limits,
        log: &mut (dyn FnMut(&[u8]) + Send),
    ) -> io::Result<Exit> {
        if let Some(exit) = limits.interruption() {
            return Ok(exit);
        }
        let mut run = || {
            let (invocation, (output, writer)) = self.prepare(command, confinement)?;
            let setup = setup(
                confinement,
                limits,
                self.mark,
                [self.null.as_fd(), writer.as_fd()],
            );
            let child = while_awake(|| spawn(&invocation, &setup))?;
            let mut monitor = Monitor {
                child: &child,
                output,
                buffer: &mut self.buffer,
                log,
            };
            let interrupted =
                monitor.follow(limits, writer, &|| self.orphans.reap_exited(child.pid));
            self.orphans.end_all(child.pid);
            let exit = child.wait()?;
            monitor.drain()?;
            Ok(interrupted?.unwrap_or(exit))
        };
        run().or_else(SpawnFailure::into_exit)
    }

    /// Lets a command that runs in the foreground change [`Slot::temp_dir`].
    pub fn share_temp_dir(&self, confinement: &Confinement) -> io::Result<()> {
        confinement.allow_changes(&self.folder)
    }

    /// As [`Self::run`], and tells `observer` what the command's processes do.
    pub fn trace(
        &mut self,
        command: &ProcessSpec,
        confinement: Option<&Confinement>,
        limits: Limits,
        log: &mut (dyn FnMut(&[u8]) + Send),
        observer: &mut impl Observer,
    ) -> io::Result<Result<Exit, Untraceable>> {
        if let Some(exit) = limits.interruption() {
            return Ok(Ok(exit));
        }
        let traced = patiently(|| self.trace_once(command, confinement, limits, log, observer));
        traced.or_else(|failure| failure.into_exit().map(Ok))
    }

    fn trace_once(
        &mut self,
        command: &ProcessSpec,
        confinement: Option<&Confinement>,
        limits: Limits,
        log: &mut (dyn FnMut(&[u8]) + Send),
        observer: &mut impl Observer,
    ) -> Result<Result<Exit, Untraceable>, SpawnFailure> {
        let (invocation, (output, writer)) = self.prepare(command, confinement)?;
        let folder = &self.tracer_folder;
        confinement.map(|it| it.allow_changes(folder)).transpose()?;
        let (mut tracer, mut standby) = match self.tracer.take() {
            Some(both) => both,
            None => (new_tracer(&folder.path)?, Standby::new()?),
        };
        let setup = setup(
            confinement,
            limits,
            self.mark,
            [self.null.as_fd(), writer.as_fd()],
        );
        let mut launch = Launch::new(&invocation, &setup);
        // SAFETY: the tracer calls it in a new process with no signal handlers.
        let mut main = || unsafe { launch.become_program() };
        // SAFETY: `main` makes only system calls. The child stays stopped until it is followed, and
        // is killed if it never is. It has its own copies of the descriptors in `setup`.
        let tid = unsafe { tracer.start(&mut main) }?;
        let pid = Pid::from_raw(tid).expect("a child's number is positive");
        let follow = || {
            let child = Child {
                pid,
                exited: pidfd_open(pid, PidfdFlags::empty())?,
            };
            let mut monitor = Monitor {
                child: &child,
                output,
                buffer: &mut self.buffer,
                log,
            };
            // This thread has to wait for the stops, so another sees to the output and the limits.
            let mut interrupted = Ok(None);
            let unpin = tracer.unpin();
            let mut watch = || {
                unpin.now();
                interrupted = monitor.follow(limits, &writer, &|| {});
            };
            let ending = standby.beside(&mut watch, || tracer.follow(tid, observer));
            self.orphans.end_all(pid);
            monitor.drain()?;
            io::Result::Ok((ending, interrupted))
        };
        let (ending, interrupted) = follow().inspect_err(|_| crate::family::kill_stopped(pid))?;
        self.tracer = Some((tracer, standby));
        match (launch.failure, interrupted?, ending) {
            (Some(failure), ..) => Err(failure),
            (_, Some(exit), _) => Ok(Ok(exit)),
            (.., CommandEnding::Exited(status)) => Ok(Ok(Exit::of_status(status))),
            (.., CommandEnding::Untraceable(why)) => Ok(Err(why)),
        }
    }

    fn prepare(
        &self,
        command: &ProcessSpec,
        confinement: Option<&Confinement>,
    ) -> Result<(ExecArguments, (io::PipeReader, PipeWriter)), SpawnFailure> {
        confinement
            .map(|it| it.allow_changes(&self.folder))
            .transpose()?;
        let env = command.env.iter().map(|(name, value)| (name, value));
        let invocation = ExecArguments::new(command, env);
        Ok((invocation.map_err(SpawnFailure::Program)?, io::pipe()?))
    }
}

fn setup<'a>(
    confinement: Option<&'a Confinement>,
    limits: Limits<'a>,
    mark: Mark,
    [null, log]: [BorrowedFd<'a>; 2],
) -> Setup<'a> {
    Setup {
        stdin: null,
        stdout: log,
        stderr: log,
        inherit: limits.jobs.map_or(&[], JobSlots::descriptors),
        mark: Some(mark),
        confinement,
        in_foreground: false,
    }
}
