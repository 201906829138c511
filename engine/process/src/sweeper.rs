//! A small process that outlives a killed build, to end its actions.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitCode};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Signal, kill_process};

use crate::family::{add_descendants, kill_descendants_except, processes};
use crate::mark::{Mark, Owner};
use crate::scratch::PREFIX;
use crate::spawn::{Child, ExecArguments, Setup, keep_children, spawn};
use crate::{Scratch, remove_tree};

/// Killed processes are not the sweeper's children, so it has to look again.
const RECHECK: Duration = Duration::from_millis(2);

/// Keeps locks held, should this process die, until all that its slots started is dead.
///
/// Dropping it ends it without a sweep.
pub struct Sweeper {
    child: Child,
    /// Never written. The kernel closes it when this process dies.
    _lifeline: PipeWriter,
}

impl Sweeper {
    /// Starts `command`, which must pass the two arguments added here to [`sweep_main`].
    ///
    /// Only its program, which is a path, and its arguments are used.
    pub fn start(
        command: process::Command,
        scratch: &Scratch,
        lock: BorrowedFd,
    ) -> io::Result<Self> {
        Self::start_holding(command, scratch, &[lock])
    }

    /// [`Sweeper::start`], with any number of locks.
    pub fn start_holding(
        mut command: process::Command,
        scratch: &Scratch,
        locks: &[BorrowedFd],
    ) -> io::Result<Self> {
        let locks = locks.iter().map(BorrowedFd::try_clone_to_owned);
        command
            .arg(Owner::this_process().to_string())
            .arg(scratch.path());
        let args = [command.get_program()]
            .into_iter()
            .chain(command.get_args());
        let command = crate::ProcessSpec {
            program: command.get_program().into(),
            args: args.map(|arg| arg.to_string_lossy().into_owned()).collect(),
            ..crate::ProcessSpec::default()
        };
        let invocation = ExecArguments::new(&command, env::vars_os())?;
        let (lifeline_end, lifeline) = io::pipe()?;
        let null = File::options().write(true).open("/dev/null")?;
        let setup = Setup {
            stdin: lifeline_end.as_fd(),
            stdout: null.as_fd(),
            stderr: null.as_fd(),
            inherit: &locks.collect::<io::Result<Vec<_>>>()?,
            mark: None,
            confinement: None,
            in_foreground: false,
        };
        keep_children();
        match spawn(&invocation, &setup) {
            Ok(child) => Ok(Self {
                child,
                _lifeline: lifeline,
            }),
            Err(failure) => Err(failure.into_error()),
        }
    }

    /// Lets a sweep find a command that is started without a [`Slot`](crate::Slot).
    pub fn cover(&self, command: &mut process::Command) {
        let mark = Mark::for_new_slot();
        let wear = move || {
            mark.wear();
            Ok(())
        };
        // SAFETY: it makes one system call and does not allocate.
        unsafe { command.pre_exec(wear) };
    }

    /// [`kill_descendants`](crate::kill_descendants), sparing the sweeper.
    pub fn kill_other_descendants(&self) {
        kill_descendants_except(Some(self.child.pid));
    }

    /// Names what this process's slots start, for [`Sweeper::sweep_trail`].
    pub fn trail() -> String {
        Owner::this_process().to_string()
    }

    /// Ends what is left of a process that died together with its sweeper.
    pub fn sweep_trail(trail: &str) {
        trail.parse().into_iter().for_each(kill_all_of);
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.child.signal(Signal::KILL);
        // The lock is not free until it is gone.
        let _ = self.child.wait();
    }
}

/// The sweeper's `main`, given the arguments that [`Sweeper::start`] added.
pub fn sweep_main(args: &[String]) -> ExitCode {
    let Some((owner, scratch)) = parse(args) else {
        eprintln!("error: the sweeper is started by a build, not by hand");
        return ExitCode::from(2);
    };
    let swept = io::copy(&mut io::stdin(), &mut io::sink()).and_then(|_| {
        kill_all_of(owner);
        remove_tree(scratch)
    });
    swept.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn parse(args: &[String]) -> Option<(Owner, &Path)> {
    let [owner, scratch] = args else { return None };
    let scratch = Path::new(scratch);
    let is_scratch = scratch.file_name()?.to_str()?.starts_with(PREFIX);
    is_scratch.then_some((owner.parse().ok()?, scratch))
}

pub(crate) fn kill_all_of(owner: Owner) {
    // A build inside an action gives its own actions other marks, which only descent reveals.
    let mut owners = HashSet::from([owner]);
    // One that forks and exits between the listing and the look hides its child from one pass.
    let mut clean_passes = 0;
    while clean_passes < 2 {
        let table = processes();
        let marked: HashMap<_, _> = table
            .iter()
            .filter_map(|process| Some((process.pid, Mark::of(process.pid)?.owner())))
            .collect();
        let ours = marked.iter().filter(|(_, owner)| owners.contains(owner));
        let mut family: HashSet<_> = ours.map(|(&pid, _)| pid).collect();
        add_descendants(&mut family, &table);
        owners.extend(family.iter().filter_map(|pid| marked.get(pid)));
        let alive = table
            .iter()
            .filter(|process| !process.is_zombie && family.contains(&process.pid));
        let killed = alive.filter(|process| kill_process(process.pid, Signal::KILL).is_ok());
        clean_passes = if killed.count() == 0 {
            clean_passes + 1
        } else {
            0
        };
        thread::sleep(RECHECK);
    }
}
