//! What the tracer does when a thread is about to make a watched system call, and after it.

use super::affinity::Affinity;
use super::follow::{Thread, Trouble};
use super::listing;
use super::preload::Preload;
use super::registers::{ARCHITECTURE, Registers};
use super::syscalls::{AFFINITY, Flags, LISTING, PathArgument, WRITING, path_arguments};
use super::tracee::{Syscall, Tracee};
use crate::{Address, Decision, Observer, Operation, PathRequest, Untraceable};
use libc::c_int;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::{fs, io};

const LOST_OUTPUT: [c_int; 4] = [libc::EPIPE, libc::ENOSPC, libc::EDQUOT, libc::EIO];

/// What is left to do when a system call returns.
pub(super) enum Unfinished {
    /// A program may count on its arguments' registers, so these come back.
    Redirected(Box<Registers>),
    Listing {
        folder: PathBuf,
        name_offset: usize,
        entry: Box<Registers>,
    },
    /// Each piece is an address and a length.
    Writing {
        descriptor: i32,
        pieces: Option<Vec<[u64; 2]>>,
    },
}

pub(super) fn begin<O: Observer>(
    thread: &mut Thread<O::Context>,
    call: &Syscall,
    observer: &mut O,
    preload: &Preload,
    affinity: &mut Affinity,
) -> Result<(), Trouble> {
    match decide(thread, call, observer, preload, affinity) {
        // The call itself would fail on such an address, descriptor or path.
        Err(Trouble::Io(error))
            if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ENOENT)) =>
        {
            Ok(())
        }
        Err(Trouble::Io(error)) if error.raw_os_error() == Some(libc::ENAMETOOLONG) => Ok(()),
        decided => decided,
    }
}

fn decide<O: Observer>(
    thread: &mut Thread<O::Context>,
    call: &Syscall,
    observer: &mut O,
    preload: &Preload,
    affinity: &mut Affinity,
) -> Result<(), Trouble> {
    let (tracee, number, arguments) = (thread.tracee, call.number, &call.arguments);
    let find = |table: &[(i64, usize)]| Some(table.iter().find(|it| it.0 == number)?.1);
    if call.architecture != ARCHITECTURE {
        return Err(Trouble::Untraceable(Untraceable::HidesPaths));
    } else if path_arguments().any(|it| it.number == number) {
        return paths(thread, call, observer, preload, affinity);
    } else if let Some(at) = find(WRITING) {
        let descriptor = arguments[at] as i32;
        if observer.is_listening(&thread.context, tracee.0, descriptor) {
            let pieces = written_pieces(tracee, call)?;
            thread.unfinished = Some(Unfinished::Writing { descriptor, pieces });
        }
    } else if let Some(name_offset) = find(LISTING) {
        let folder = opened(tracee, arguments[0] as c_int)?;
        if observer.list(&thread.context, &folder) {
            let entry = Registers::of(tracee)?.into();
            thread.unfinished = Some(Unfinished::Listing {
                folder,
                name_offset,
                entry,
            });
        }
    } else if AFFINITY.contains(&number) {
        affinity.asks();
    } else if number == libc::SYS_connect {
        observer.connect(
            &thread.context,
            address(tracee, arguments[1], arguments[2])?,
        );
    } else if number == libc::SYS_io_uring_setup {
        observer.refused_io_uring(&thread.context);
        Registers::of(tracee)?.fail(tracee, libc::ENOSYS)?;
    } else if number == libc::SYS_seccomp || number == libc::SYS_prctl {
        // The program's own filter knows nothing of the calls that the library makes.
        if preload.is_in_use() && observer.preloads(&thread.context) && thread.injection.is_none() {
            return Err(Trouble::Untraceable(Untraceable::ReadUnseen));
        }
    } else if number == libc::SYS_ptrace || number == libc::SYS_clone {
        return Err(Trouble::Untraceable(Untraceable::UsesPtrace));
    } else {
        return Err(Trouble::Untraceable(Untraceable::HidesPaths));
    }
    Ok(())
}

fn paths<O: Observer>(
    thread: &mut Thread<O::Context>,
    call: &Syscall,
    observer: &mut O,
    preload: &Preload,
    affinity: &mut Affinity,
) -> Result<(), Trouble> {
    let (tracee, mut redirected) = (thread.tracee, Vec::new());
    for argument in path_arguments().filter(|it| it.number == call.number) {
        let Some((path, was_relative)) = path(tracee, call, argument)? else {
            continue;
        };
        // Such a path and its symlinks start from the descriptor, and not from `/`.
        if let Flags::OpenHow(at) = argument.flags
            && tracee.words(call.arguments[at], 3)?[2] & libc::RESOLVE_IN_ROOT != 0
        {
            return Err(Trouble::Untraceable(Untraceable::HidesPaths));
        }
        // In `/proc`, this file has the cores too.
        if path.as_os_str().as_bytes().ends_with(b"/status") {
            affinity.asks();
        }
        let (operation, follows) = operation(tracee, call, argument)?;
        let opens = matches!(argument.flags, Flags::Open(_));
        let by_loader = opens && *thread.loader.get_or_insert(call.instruction) == call.instruction;
        let request = PathRequest {
            thread: tracee.0,
            operation,
            path: &path,
            was_relative,
            follows,
            by_loader,
            is_late: false,
            found_nothing: false,
        };
        match preload.judge(observer, &mut thread.context, &request) {
            Decision::Allow => {}
            Decision::Fail(errno) => return Ok(Registers::of(tracee)?.fail(tracee, errno)?),
            Decision::Redirect(_) if argument.flags == Flags::Descriptor => {}
            Decision::Redirect(path) => redirected.push((argument.path, path)),
            Decision::GiveUp(why) => return Err(Trouble::Untraceable(why)),
        }
    }
    if !redirected.is_empty() {
        let entry = Registers::of(tracee)?;
        let (mut changed, mut stack) = (entry, call.stack);
        for (index, path) in redirected {
            // The observer has been told of the other path, so the call must not go on as it is.
            let pushed = tracee.push(stack, &[path.as_os_str().as_bytes(), b"\0"].concat());
            stack = pushed.map_err(|_| Trouble::Untraceable(Untraceable::HidesPaths))?;
            *changed.argument(index) = stack;
        }
        changed.store(tracee)?;
        thread.unfinished = Some(Unfinished::Redirected(entry.into()));
    }
    Ok(())
}

/// The path of a descriptor, or of the current folder.
fn opened(tracee: Tracee, descriptor: c_int) -> io::Result<PathBuf> {
    let path = fs::read_link(match descriptor {
        libc::AT_FDCWD => format!("/proc/{}/cwd", tracee.0),
        _ => format!("/proc/{}/fd/{descriptor}", tracee.0),
    });
    // It lies too deep for the kernel to name it, though a relative path still works there.
    path.map_err(|error| match error.raw_os_error() {
        Some(libc::ENAMETOOLONG) => io::ErrorKind::InvalidFilename.into(),
        _ => error,
    })
}

/// With whether it was relative. `None` where the call is about a descriptor alone, or about nothing.
fn path(
    tracee: Tracee,
    call: &Syscall,
    argument: &PathArgument,
) -> io::Result<Option<(PathBuf, bool)>> {
    let path = match call.arguments[argument.path] {
        descriptor if argument.flags == Flags::Descriptor => {
            let path = opened(tracee, descriptor as c_int)?;
            return Ok((path.is_absolute() && path.exists()).then_some((path, true)));
        }
        0 => return Ok(None),
        address => PathBuf::from(OsString::from_vec(tracee.text(address)?)),
    };
    if path.is_absolute() {
        return Ok(Some((path, false)));
    } else if path.as_os_str().is_empty() && argument.operation != Operation::Run {
        return Ok(None);
    }
    let folder = argument
        .folder
        .map_or(libc::AT_FDCWD, |at| call.arguments[at] as c_int);
    let mut whole = opened(tracee, folder)?;
    whole.extend((!path.as_os_str().is_empty()).then_some(path));
    Ok(whole.is_absolute().then_some((whole, true)))
}

/// With whether a symlink at the path's end is followed.
fn operation(
    tracee: Tracee,
    call: &Syscall,
    argument: &PathArgument,
) -> io::Result<(Operation, bool)> {
    let has = |at: usize, flag: c_int| call.arguments[at] as c_int & flag != 0;
    let usual = argument.operation;
    Ok(match argument.flags {
        Flags::Follows => (usual, true),
        Flags::Stays | Flags::Descriptor => (usual, false),
        Flags::At(at) => (usual, !has(at, libc::AT_SYMLINK_NOFOLLOW)),
        Flags::Link(at) => (usual, has(at, libc::AT_SYMLINK_FOLLOW)),
        Flags::Rename(at) if has(at, libc::RENAME_EXCHANGE as c_int) => (Operation::Move, false),
        Flags::Rename(at) if has(at, libc::RENAME_NOREPLACE as c_int) => (Operation::Make, false),
        Flags::Rename(_) => (usual, false),
        Flags::Open(at) => opening(call.arguments[at] as c_int),
        Flags::OpenHow(at) => opening(tracee.words(call.arguments[at], 1)?[0] as c_int),
    })
}

fn opening(flags: c_int) -> (Operation, bool) {
    let has = |all: c_int| flags & all == all;
    let operation = match flags & (libc::O_ACCMODE | libc::O_CREAT) {
        _ if has(libc::O_PATH) => Operation::Stat,
        _ if has(libc::O_TMPFILE) => Operation::MakeUnnamed,
        _ if has(libc::O_CREAT | libc::O_EXCL) => return (Operation::Make, false),
        _ if has(libc::O_TRUNC) => Operation::Replace,
        libc::O_RDONLY if has(libc::O_DIRECTORY) => Operation::Stat,
        libc::O_RDONLY => Operation::Read,
        _ => Operation::Change,
    };
    (operation, !has(libc::O_NOFOLLOW))
}

fn address(tracee: Tracee, start: u64, length: u64) -> io::Result<Address> {
    let mut bytes = [0; size_of::<libc::sockaddr_un>() + 1];
    let length = (length as u32 as usize).min(bytes.len() - 1);
    tracee.read(start, &mut bytes[..length])?;
    let name = bytes[2..]
        .split(|&byte| byte == 0)
        .next()
        .unwrap_or_default();
    Ok(
        match c_int::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_INET | libc::AF_INET6 => Address::Internet,
            libc::AF_UNIX if !name.is_empty() => {
                Address::Path(opened(tracee, libc::AT_FDCWD)?.join(OsStr::from_bytes(name)))
            }
            _ => Address::Other,
        },
    )
}

fn written_pieces(tracee: Tracee, call: &Syscall) -> io::Result<Option<Vec<[u64; 2]>>> {
    let [_, start, count, ..] = call.arguments;
    Ok(match call.number {
        libc::SYS_write => Some(vec![[start, count]]),
        libc::SYS_writev if count <= libc::UIO_MAXIOV as u64 => Some(
            tracee
                .words(start, 2 * count as usize)?
                .as_chunks()
                .0
                .to_vec(),
        ),
        _ => None,
    })
}

pub(super) fn finish<O: Observer>(
    thread: &mut Thread<O::Context>,
    result: i64,
    observer: &mut O,
) -> io::Result<()> {
    let (tracee, context) = (thread.tracee, &thread.context);
    match thread.unfinished.take() {
        Some(Unfinished::Redirected(mut entry)) => {
            *entry.result() = result as u64;
            entry.store(tracee)
        }
        Some(Unfinished::Listing {
            folder,
            name_offset,
            entry,
        }) if result > 0 => {
            let shows = |name: &OsStr| observer.shows(context, &folder, name);
            listing::keep_shown(tracee, *entry, result as usize, name_offset, shows)
        }
        Some(Unfinished::Writing { descriptor, pieces }) if result > 0 => {
            let bytes = pieces
                .map(|it| gather(tracee, &it, result as usize))
                .transpose()?;
            observer.printed(context, tracee.0, descriptor, bytes.as_deref());
            Ok(())
        }
        // A program may pass over the error, and end well with less printed.
        Some(Unfinished::Writing { .. }) if LOST_OUTPUT.contains(&(-result as c_int)) => {
            observer.interrupted(context);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The first `count` bytes of these pieces.
fn gather(tracee: Tracee, pieces: &[[u64; 2]], count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count);
    for &[address, length] in pieces {
        let start = bytes.len();
        bytes.resize(count.min(start.saturating_add(length as usize)), 0);
        tracee.read(address, &mut bytes[start..])?;
    }
    Ok(bytes)
}
