//! The watchdog shares a supervisor's locks. If the supervisor is killed, it ends the processes and
//! runs `release` in its place.

use super::hook::HookCall;
use crate::locks::folder::LockFolder;
use crate::locks::slot::resource_of;
use crate::request::BoardRequest;
use graph_process::{Scratch, Slot, sweep_main};
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{fs, io};

/// The argument that makes a supervisor's command line that of its watchdog.
pub(super) const MODE: &str = "sweep";
/// In the private scratch folder, and not in the arguments: `release` may hold a password.
const INSTRUCTIONS: &str = "watchdog";

/// `own_args` are those that lead this program to [`supervisor_main`](crate::supervisor_main).
pub(super) fn command(
    own_args: &[OsString],
    request: &BoardRequest,
    slots: &[String],
    scratch: &Scratch,
) -> io::Result<Command> {
    let instructions = postcard::to_stdvec(&(request, slots)).map_err(io::Error::other)?;
    fs::write(scratch.path().join(INSTRUCTIONS), instructions)?;
    let mut command = Command::new("/proc/self/exe");
    command.args(own_args).arg(MODE);
    Ok(command)
}

pub(super) fn main(args: &[String]) -> io::Result<ExitCode> {
    let _ = rustix::thread::set_name(c"board-watchdog");
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: ignoring a signal runs no code of this program.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let scratch = args.last().ok_or(io::ErrorKind::InvalidInput)?;
    let instructions = fs::read(Path::new(scratch).join(INSTRUCTIONS))?;
    let (request, slots): (BoardRequest, Vec<String>) =
        postcard::from_bytes(&instructions).map_err(io::Error::other)?;
    let status = sweep_main(args);
    let scratch = Scratch::new()?;
    release(&request, &slots, &mut Slot::new(&scratch)?);
    let folder = LockFolder::open(&request.lock_folder)?;
    slots.iter().for_each(|slot| folder.erase_holder(slot));
    Ok(status)
}

/// Runs `release` for each slot, last first, and returns what went wrong.
pub(super) fn release(request: &BoardRequest, slots: &[String], runner: &mut Slot) -> Vec<String> {
    let problems = slots.iter().rev().filter_map(|slot| {
        let (board, root) = (resource_of(slot), &request.root);
        let hook = request.lab.resource(board)?.release.as_ref()?;
        let problem = HookCall { hook, board, root }.release(runner).err()?;
        Some(format!("the `release` of {board} {problem}"))
    });
    problems.collect()
}
