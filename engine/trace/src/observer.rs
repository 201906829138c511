//! What the tracer tells, and what it can be told to do about it.

use crate::{Freedom, Tid};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// What is about to be done to a path. It may well fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Asks whether it is there, and what kind of thing it is.
    Look,
    /// Asks for its size too.
    Stat,
    Read,
    Run,
    /// Makes a file with no name in this folder.
    MakeUnnamed,
    /// Makes it, unless something is there.
    Make,
    /// Makes it, or replaces what is there.
    Replace,
    /// Changes it, and keeps some of what it held.
    Change,
    Remove,
    /// Gives it another name, with all that is beneath it.
    Move,
}

impl Operation {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Look | Self::Stat | Self::Read | Self::Run)
    }
}

/// One path of a system call that waits for its [`Decision`].
#[derive(Debug)]
pub struct PathRequest<'a> {
    pub thread: Tid,
    pub operation: Operation,
    /// Absolute, but with its symlinks and `..` as they were given.
    pub path: &'a Path,
    /// The thread gave only the end of it.
    pub was_relative: bool,
    /// Whether a symlink at its end is followed.
    pub follows: bool,
    /// The dynamic loader asks, and not the program.
    pub by_loader: bool,
    /// The thread has not waited, so no verdict can change what it finds.
    pub is_late: bool,
    /// It is late, and the path was not there.
    pub found_nothing: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    /// The call is not made, and gives this `errno`.
    Fail(i32),
    /// The call is made on this path instead.
    Redirect(PathBuf),
    GiveUp(Untraceable),
}

/// Why a command cannot be traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Untraceable {
    /// As a debugger or a leak checker does.
    UsesPtrace,
    /// As with `chroot`, `mount`, or a program for another architecture.
    HidesPaths,
    /// A traced program gains no privileges.
    NeedsPrivileges,
    /// The preloaded library let it reach what the observer would have hidden, as through a symlink,
    /// or might break the rules of a seccomp filter that it adds.
    ReadUnseen,
}

/// Where a socket is connected to.
#[derive(Debug)]
pub enum Address {
    Path(PathBuf),
    Internet,
    Other,
}

/// What a program is started with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandLine {
    pub args: Vec<Vec<u8>>,
    /// Each as `NAME=value`.
    pub env: Vec<Vec<u8>>,
}

impl CommandLine {
    /// That of a process which has just been loaded.
    pub fn of(process: Tid) -> io::Result<Self> {
        let strings = |file: &str| {
            let bytes = fs::read(format!("/proc/{process}/{file}"))?;
            let strings = bytes.split_inclusive(|&byte| byte == 0);
            io::Result::Ok(strings.map(|it| it[..it.len() - 1].to_vec()).collect())
        };
        Ok(Self {
            args: strings("cmdline")?,
            env: strings("environ")?,
        })
    }
}

/// What becomes of a program that has just been loaded.
#[derive(Debug, Default)]
pub enum Start {
    #[default]
    Run,
    /// It runs with this command line instead.
    Change(CommandLine),
    /// The same, and the observer hears what it prints and when it exits.
    Watch {
        line: CommandLine,
        /// It may print through any descriptor, and not only through 1 and 2.
        any_descriptor: bool,
    },
    /// It writes each of these to its descriptor and exits with 0, and none of its code runs.
    Replay(Vec<(i32, Vec<u8>)>),
}

/// The traced thread waits for each of these methods to return.
pub trait Observer {
    /// What the observer keeps for a thread. A new thread or process starts with its creator's.
    type Context: Clone + Default;

    fn access(&mut self, context: &mut Self::Context, request: &PathRequest<'_>) -> Decision;

    /// Whether the thread's program looks for so many paths that a preloaded library pays.
    fn preloads(&self, context: &Self::Context) -> bool;

    /// What such a program may do without a stop. A rule is the start of an absolute path, or else
    /// the end of one, and the first that fits wins.
    fn freedoms(&self) -> Vec<(String, Freedom)>;

    /// A folder, and regular files from there that it may read unseen where it may miss unseen.
    fn given_files(&self) -> (&str, Vec<&str>);

    /// A folder is about to be listed. Returns whether [`Self::shows`] has to pass each name.
    fn list(&mut self, context: &Self::Context, folder: &Path) -> bool;

    fn shows(&self, context: &Self::Context, folder: &Path, name: &OsStr) -> bool;

    fn connect(&mut self, context: &Self::Context, address: Address);

    /// It asked for an io_uring, which could open files unseen, and was told that there is none.
    fn refused_io_uring(&mut self, context: &Self::Context);

    /// The last [`Operation::Run`] of this process has succeeded.
    fn started(&mut self, context: &mut Self::Context, process: Tid) -> Start;

    /// Whether a watched thread's write to this descriptor is to be told to [`Self::printed`].
    fn is_listening(&self, context: &Self::Context, thread: Tid, descriptor: i32) -> bool;

    /// `None` if the bytes did not pass through its memory.
    fn printed(
        &mut self,
        context: &Self::Context,
        thread: Tid,
        descriptor: i32,
        bytes: Option<&[u8]>,
    );

    /// A watched process is about to exit. `others` are the threads of all other processes.
    fn exiting<'a>(
        &mut self,
        context: &Self::Context,
        process: Tid,
        code: i32,
        others: impl Iterator<Item = &'a Self::Context>,
    ) where
        Self::Context: 'a;

    /// A thread has been killed, has failed to print, or is about to get a signal that asks it to end.
    fn interrupted(&mut self, context: &Self::Context);

    /// A process is gone, however it ended.
    fn ended(&mut self, context: &Self::Context, process: Tid);
}
