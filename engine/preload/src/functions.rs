//! The functions that take the place of the C library's. Each has that library's contract.

use crate::log::LONGEST_PATH;
use crate::{AccessLog, Freedom, LOG_PATH, LoggedUse, PathQuestion, UNSEEN};
use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The numbers of system calls and flags on x86-64 and on AArch64.
const fn number(x86_64: c_long, aarch64: c_long) -> c_long {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else {
        aarch64
    }
}
const FACCESSAT: c_long = number(269, 48);
const FSTATAT: c_long = number(262, 79);
const GETCWD: c_long = number(79, 17);
const GETTID: c_long = number(186, 178);
const OPENAT: c_long = number(257, 56);
const READLINKAT: c_long = number(267, 78);
const STATX: c_long = number(332, 291);

const AT_FDCWD: c_int = -100;
const AT_SYMLINK_NOFOLLOW: c_int = 0x100;
const ENOENT: c_int = 2;
const O_RDWR: c_int = 2;
const O_NOCTTY: c_int = 0o400;
const O_NONBLOCK: c_int = 0o4000;
const O_NOFOLLOW: c_int = number(0o400_000, 0o100_000) as c_int;
const O_CLOEXEC: c_int = 0o2_000_000;
const O_PATH: c_int = 0o10_000_000;
const PATH_MAX: usize = 4096;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn __errno_location() -> *mut c_int;
    fn canonicalize_file_name(path: *const c_char) -> *mut c_char;
    fn close(descriptor: c_int) -> c_int;
    fn fdopen(descriptor: c_int, mode: *const c_char) -> *mut c_void;
    /// The C library's own `fopen`.
    fn _IO_fopen(path: *const c_char, mode: *const c_char) -> *mut c_void;
    fn free(memory: *mut c_void);
    fn mmap(
        at: *const c_void,
        size: usize,
        mode: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn snprintf(to: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    fn strcpy(to: *mut c_char, from: *const c_char) -> *mut c_char;
    fn strdup(text: *const c_char) -> *mut c_char;
}

/// Runs `work`, and leaves `errno` as it was.
fn quietly<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: it is this thread's own variable.
    let errno = unsafe { __errno_location() };
    // SAFETY: the same.
    let (before, result) = (unsafe { *errno }, work());
    // SAFETY: the same.
    unsafe { *errno = before };
    result
}

fn log() -> Option<&'static AccessLog> {
    const READ_AND_WRITE: c_int = 3;
    const SHARED: c_int = 1;
    const FAILED: usize = usize::MAX;
    static MAPPED: AtomicPtr<AccessLog> = AtomicPtr::new(null_mut());
    // SAFETY: the tracer has made the file as long as a log, and the mapping is never removed.
    unsafe {
        if MAPPED.load(Relaxed).is_null() {
            let file = syscall(OPENAT, AT_FDCWD, LOG_PATH.as_ptr(), O_RDWR | O_CLOEXEC) as c_int;
            MAPPED.store(
                mmap(
                    null(),
                    size_of::<AccessLog>(),
                    READ_AND_WRITE,
                    SHARED,
                    file,
                    0,
                )
                .cast(),
                Relaxed,
            );
            close(file);
        }
        Some(MAPPED.load(Relaxed))
            .filter(|it| it.addr() != FAILED)?
            .as_ref()
    }
}

/// The path without the names that `..` undoes. Where a symlink makes that wrong, the tracer finds
/// out from the log.
fn without_climbs<'b>(path: &[u8], buffer: &'b mut [u8; LONGEST_PATH]) -> &'b [u8] {
    let mut length = 0;
    for name in path.split(|&byte| byte == b'/') {
        match name {
            b"" | b"." => {}
            b".." => {
                length = buffer[..length]
                    .iter()
                    .rposition(|&it| it == b'/')
                    .unwrap_or(0)
            }
            _ => {
                buffer[length] = b'/';
                buffer[length + 1..][..name.len()].copy_from_slice(name);
                length += 1 + name.len();
            }
        }
    }
    &buffer[..length]
}

/// Puts the real path of an open file, or of the current folder, in `to`. Returns its length.
fn path_of(descriptor: c_int, to: &mut [u8]) -> Option<usize> {
    let (mut link, pattern) = ([0; 40], c"/proc/thread-self/fd/%d");
    // SAFETY: each call stays within its buffer.
    let length = unsafe {
        if descriptor == AT_FDCWD {
            syscall(GETCWD, to.as_mut_ptr(), to.len()) - 1
        } else {
            snprintf(link.as_mut_ptr(), link.len(), pattern.as_ptr(), descriptor);
            syscall(READLINKAT, UNSEEN, link.as_ptr(), to.as_mut_ptr(), to.len())
        }
    };
    usize::try_from(length).ok().filter(|&it| it < to.len())
}

/// Makes a call that only asks about a path. `call` is given a folder's descriptor and the path.
unsafe fn ask(
    (folder, path): (c_int, *const c_char),
    question: PathQuestion,
    follows: bool,
    call: impl Fn(c_int, *const c_char) -> c_long,
) -> c_int {
    let mut whole = [0; LONGEST_PATH];
    // SAFETY: the caller has a C string, and the calls stay within their buffers.
    let unseen = quietly(|| unsafe {
        let given = (!path.is_null())
            .then(|| CStr::from_ptr(path))?
            .to_bytes_with_nul();
        let mut start = 0;
        if given[0] != b'/' {
            start = path_of(folder, &mut whole)? + 1;
            whole[start - 1] = b'/';
        }
        whole
            .get_mut(start..start + given.len())?
            .copy_from_slice(given);
        let (log, path) = (log()?, whole.get(..start + given.len() - 1)?);
        if given.len() == 1 || path.first() != Some(&b'/') {
            return None;
        }
        let mut buffer = [0; LONGEST_PATH];
        let plain = without_climbs(path, &mut buffer);
        let freedom = match log.freedom(path) {
            Freedom::Nothing => return None,
            freedom if !path.windows(3).any(|it| it == b"/..") => freedom,
            _ => log.freedom(plain),
        };
        let is_miss = match freedom {
            Freedom::Miss if log.files.may_hold(plain) => false,
            // The log has the tracer follow symlinks, and a folder's path may be out of date.
            _ if !follows || folder != AT_FDCWD => return None,
            _ => freedom != Freedom::Read,
        };
        let is_absent =
            || syscall(FACCESSAT, UNSEEN, whole.as_ptr(), 0) < 0 && *__errno_location() == ENOENT;
        let thread = (!is_miss || is_absent()).then(|| syscall(GETTID) as i32)?;
        log.add(&LoggedUse {
            thread,
            question,
            is_miss,
            was_relative: start > 0,
            path,
        })
        .then_some(is_miss)
    });
    match unseen {
        None => call(folder, path) as c_int,
        Some(false) => call(UNSEEN, whole.as_ptr().cast()) as c_int,
        Some(true) => {
            // SAFETY: it is this thread's own variable.
            unsafe { *__errno_location() = ENOENT };
            -1
        }
    }
}

/// Gives one function several of the C library's names.
macro_rules! functions {
    ([$($name:ident),+] $arguments:tt -> $result:ty = $body:expr) => {$(
        #[cfg_attr(preloaded, unsafe(no_mangle))]
        unsafe extern "C" fn $name $arguments -> $result {
            // SAFETY: the arguments are the caller's, and its structures are the kernel's.
            unsafe { $body }
        }
    )+};
}

unsafe fn open_in(folder: c_int, path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        let call = |folder: c_int, path: *const c_char| syscall(OPENAT, folder, path, flags, mode);
        match flags & !(O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK) {
            0 => ask(
                (folder, path),
                PathQuestion::Read,
                flags & O_NOFOLLOW == 0,
                call,
            ),
            _ => call(folder, path) as c_int,
        }
    }
}

functions!([open, open64] (path: *const c_char, flags: c_int, mode: c_int) -> c_int =
    open_in(AT_FDCWD, path, flags, mode));
functions!([openat, openat64] (folder: c_int, path: *const c_char, flags: c_int, mode: c_int) -> c_int =
    open_in(folder, path, flags, mode));
functions!([__openat_2, __openat64_2] (folder: c_int, path: *const c_char, flags: c_int) -> c_int =
    open_in(folder, path, flags, 0));

functions!([fopen, fopen64] (path: *const c_char, mode: *const c_char) -> *mut c_void = {
    let flags = match CStr::from_ptr(mode).to_bytes() {
        b"r" | b"rb" => 0,
        b"re" | b"rbe" => O_CLOEXEC,
        _ => return _IO_fopen(path, mode),
    };
    match open_in(AT_FDCWD, path, flags, 0) {
        ..0 => null_mut(),
        descriptor => fdopen(descriptor, mode),
    }
});

unsafe fn stat_in(folder: c_int, path: *const c_char, to: *mut c_void, flags: c_int) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        let call = |folder: c_int, path: *const c_char| syscall(FSTATAT, folder, path, to, flags);
        match flags & !AT_SYMLINK_NOFOLLOW {
            0 => ask((folder, path), PathQuestion::Stat, flags == 0, call),
            _ => call(folder, path) as c_int,
        }
    }
}

functions!([stat, stat64] (path: *const c_char, to: *mut c_void) -> c_int =
    stat_in(AT_FDCWD, path, to, 0));
functions!([fstatat, fstatat64] (folder: c_int, path: *const c_char, to: *mut c_void, flags: c_int) -> c_int =
    stat_in(folder, path, to, flags));

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn statx(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mask: c_int,
    to: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        let call =
            |folder: c_int, path: *const c_char| syscall(STATX, folder, path, flags, mask, to);
        match (folder, flags) {
            (AT_FDCWD, 0) => ask((folder, path), PathQuestion::Stat, true, call),
            _ => call(folder, path) as c_int,
        }
    }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn access(path: *const c_char, mode: c_int) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        ask(
            (AT_FDCWD, path),
            PathQuestion::Look,
            true,
            |folder, path| syscall(FACCESSAT, folder, path, mode),
        )
    }
}

/// The C library asks about each name on the way. The tracer follows the way for itself.
#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn realpath(path: *const c_char, to: *mut c_char) -> *mut c_char {
    let mut real = [0; PATH_MAX];
    // SAFETY: each call stays within its buffer, and the caller's holds the longest path.
    unsafe {
        let mut found = null_mut();
        // Only the tracer knows where a path leads that the process has no freedom with.
        let is_plain = |log: &AccessLog| {
            *path == b'/' as c_char
                && log.freedom(CStr::from_ptr(path).to_bytes()) != Freedom::Nothing
        };
        if !path.is_null() && quietly(log).is_some_and(is_plain) {
            if access(path, 0) < 0 {
                return null_mut();
            }
            let file = syscall(OPENAT, UNSEEN, path, O_PATH | O_CLOEXEC) as c_int;
            if file >= 0 && path_of(file, &mut real).is_some() {
                found = strdup(real.as_ptr().cast());
            }
            close(file);
        }
        if found.is_null() {
            found = canonicalize_file_name(path);
        }
        if to.is_null() || found.is_null() {
            return found;
        }
        strcpy(to, found);
        free(found.cast());
        to
    }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn __realpath_chk(path: *const c_char, to: *mut c_char, _: usize) -> *mut c_char {
    // SAFETY: the arguments are the caller's.
    unsafe { realpath(path, to) }
}
