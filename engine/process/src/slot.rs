//! Runs one command at a time, from its start until the last of its processes is gone.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread};
use rustix::process::{Signal, kill_process_group};

use crate::mark::Mark;
use crate::orphans::Orphans;
use crate::scratch::SlotFolder;
use crate::spawn::{Child, Failure, Invocation, Setup, Spawner};
use crate::{Command, Confinement, Exit, JobSlots, Limits, Scratch};

/// How long a command has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long an orphan can stay a zombie while its command runs.
const REAP_INTERVAL: Duration = Duration::from_millis(50);
/// The size of a pipe.
const BUFFER_BYTES: usize = 64 << 10;
const TOO_DEEP: &str = "sandboxes are nested too deeply: Landlock has 16 layers, and each `graph` \
    inside an action takes two";

/// What one worker thread keeps from action to action.
///
/// Making one turns this process into a child subreaper. Children that it starts by other means
/// are left alone.
pub struct Slot {
    folder: SlotFolder,
    mark: Mark,
    orphans: Orphans,
    spawner: Spawner,
    null: File,
    buffer: Box<[u8]>,
}

impl Slot {
    pub fn new(scratch: &Scratch) -> io::Result<Self> {
        let mark = Mark::for_new_slot();
        Ok(Self {
            folder: SlotFolder::new(scratch)?,
            mark,
            orphans: Orphans::adopt(mark)?,
            spawner: Spawner::new(),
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
        command: &Command,
        confinement: Option<&Confinement>,
        limits: Limits,
        log: &mut dyn FnMut(&[u8]),
    ) -> io::Result<Exit> {
        if let Some(exit) = interruption(limits) {
            return Ok(exit);
        }
        let (output, writer) = io::pipe()?;
        let child = match self.start(command, confinement, limits.jobs, writer.as_fd()) {
            Ok(child) => child,
            Err(Failure::Program(error)) => return Ok(Exit::NotStarted(error)),
            // Before the program starts, only Landlock gives this error.
            Err(Failure::System(error)) if error.kind() == io::ErrorKind::ArgumentListTooLong => {
                return Err(io::Error::other(TOO_DEEP));
            }
            Err(Failure::System(error)) => return Err(error),
        };
        let mut run = Run {
            child,
            output,
            orphans: &self.orphans,
            buffer: &mut self.buffer,
            log,
        };
        let interrupted = run.follow(limits, writer);
        if !matches!(interrupted, Ok(None)) {
            run.kill()?;
        }
        let exit = run.finish()?;
        Ok(interrupted?.unwrap_or(exit))
    }

    fn start(
        &mut self,
        command: &Command,
        confinement: Option<&Confinement>,
        jobs: Option<&JobSlots>,
        log: BorrowedFd,
    ) -> Result<Child, Failure> {
        if let Some(confinement) = confinement {
            confinement
                .allow_changes(&self.folder)
                .map_err(Failure::System)?;
        }
        let env = command.env.iter().map(|(name, value)| (name, value));
        let invocation =
            Invocation::new(&command.program, &command.args, env, command.cwd.as_deref());
        let setup = Setup {
            stdin: command.stdin.as_ref().unwrap_or(&self.null).as_fd(),
            stdout: command.stdout.as_ref().map_or(log, AsFd::as_fd),
            stderr: log,
            inherit: jobs.map_or(&[], JobSlots::descriptors),
            mark: Some(self.mark),
            confinement,
        };
        self.spawner
            .spawn(&invocation.map_err(Failure::Program)?, &setup)
    }
}

fn interruption(limits: Limits) -> Option<Exit> {
    if limits.cancel.is_cancelled() {
        return Some(Exit::Cancelled);
    }
    let is_late = limits
        .deadline
        .is_some_and(|deadline| Instant::now() >= deadline);
    is_late.then_some(Exit::TimedOut)
}

/// A command that has been started.
struct Run<'a> {
    child: Child,
    output: PipeReader,
    orphans: &'a Orphans,
    buffer: &'a mut [u8],
    log: &'a mut dyn FnMut(&[u8]),
}

impl Run<'_> {
    /// Logs output until the leader exits, or else stops it and says why.
    ///
    /// Holding `writer` keeps the pipe from closing just before the exit, which would wake this
    /// thread twice.
    fn follow(&mut self, limits: Limits, writer: PipeWriter) -> io::Result<Option<Exit>> {
        let mut next_reaping = Instant::now() + REAP_INTERVAL;
        loop {
            let until = limits
                .deadline
                .map_or(next_reaping, |deadline| deadline.min(next_reaping));
            let events = [
                self.child.exited.as_fd(),
                self.output.as_fd(),
                limits.cancel.as_fd(),
            ];
            let [has_exited, has_output, _] = readable(events, Some(until))?;
            if has_exited {
                return Ok(None);
            }
            if has_output {
                self.log_some()?;
            }
            if let Some(exit) = interruption(limits) {
                drop(writer);
                self.ask_to_stop()?;
                return Ok(Some(exit));
            }
            if Instant::now() >= next_reaping {
                self.orphans.reap_exited(self.child.pid);
                next_reaping = Instant::now() + REAP_INTERVAL;
            }
        }
    }

    /// Sends SIGTERM, and waits a little for the last words and the exit.
    fn ask_to_stop(&mut self) -> io::Result<()> {
        let _ = kill_process_group(self.child.pid, Signal::TERM);
        let until = Instant::now() + GRACE;
        while Instant::now() < until {
            if readable([self.output.as_fd()], Some(until))? == [true] && self.log_some()? == 0 {
                readable([self.child.exited.as_fd()], Some(until))?;
                break;
            }
        }
        Ok(())
    }

    fn kill(&self) -> io::Result<()> {
        let _ = kill_process_group(self.child.pid, Signal::KILL);
        while readable([self.child.exited.as_fd()], None)? == [false] {}
        Ok(())
    }

    /// Ends what the leader, which has exited, left behind.
    fn finish(mut self) -> io::Result<Exit> {
        self.orphans.end_all(self.child.pid);
        let exit = self.child.wait()?;
        // Not until the pipe closes: a process that is out of reach may hold it for ever.
        let mut left = ioctl_fionread(&self.output)?;
        while left > 0 {
            left = left.saturating_sub(self.log_some()? as u64);
        }
        Ok(exit)
    }

    fn log_some(&mut self) -> io::Result<usize> {
        let length = self.output.read(self.buffer)?;
        if length > 0 {
            (self.log)(&self.buffer[..length]);
        }
        Ok(length)
    }
}

/// Waits for any of `fds` to be readable or closed, and says which are. May return early.
pub fn readable<const N: usize>(
    fds: [BorrowedFd; N],
    until: Option<Instant>,
) -> io::Result<[bool; N]> {
    let left = until.map(|until| until.saturating_duration_since(Instant::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left).ok());
    let mut fds = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    match poll(&mut fds, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(fds.map(|fd| !fd.revents().is_empty())),
        Err(errno) => Err(errno.into()),
    }
}
