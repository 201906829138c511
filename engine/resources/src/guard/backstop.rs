//! What stands behind a guardian that is killed: a sweeper that shares its locks, ends its
//! processes and runs `release` in its place.

use super::hook::Call;
use super::protocol::Request;
use crate::LockFolder;
use crate::locks::seat::resource_of;
use graph_process::{Scratch, Slot, sweep_main};
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{fs, io};

/// The argument that makes a guardian's command line that of its sweeper.
pub(super) const MODE: &str = "sweep";
/// In the private scratch folder, and not in the arguments: `release` may hold a password.
const DUTY: &str = "duty";

/// `own_args` are those that lead this program to [`guard_main`](super::guard_main).
pub(super) fn command(
    own_args: &[OsString],
    request: &Request,
    seats: &[&str],
    scratch: &Scratch,
) -> io::Result<Command> {
    let duty = postcard::to_stdvec(&(request, seats)).map_err(io::Error::other)?;
    fs::write(scratch.path().join(DUTY), duty)?;
    let mut command = Command::new("/proc/self/exe");
    command.args(own_args).arg(MODE);
    Ok(command)
}

pub(super) fn main(args: &[String]) -> io::Result<ExitCode> {
    let _ = rustix::thread::set_name(c"board-sweeper");
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: ignoring a signal runs no code of this program.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let scratch = args.last().ok_or(io::ErrorKind::InvalidInput)?;
    let duty = fs::read(Path::new(scratch).join(DUTY))?;
    let (request, seats): (Request, Vec<&str>) =
        postcard::from_bytes(&duty).map_err(io::Error::other)?;
    let status = sweep_main(args);
    let scratch = Scratch::new()?;
    release(&request, &seats, &mut Slot::new(&scratch)?);
    let folder = LockFolder::open(&request.lock_folder)?;
    seats.iter().for_each(|seat| folder.move_out(seat));
    Ok(status)
}

/// Runs `release` for each seat, last first, and returns what went wrong.
pub(super) fn release(request: &Request, seats: &[&str], slot: &mut Slot) -> Vec<String> {
    let problems = seats.iter().rev().filter_map(|seat| {
        let (board, root) = (resource_of(seat), &request.root);
        let hook = request.lab.resource(board)?.release.as_ref()?;
        let problem = Call { hook, board, root }.release(slot).err()?;
        Some(format!("the `release` of {board} {problem}"))
    });
    problems.collect()
}
