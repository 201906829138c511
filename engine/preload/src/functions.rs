//! The functions that take the place of the C library's. Each has that library's contract.

use crate::log::LONGEST_PATH;
use crate::{AccessLog, Freedom, LOG_PATH, LoggedUse, PathQuestion, UNSEEN};
use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The numbers of system calls on x86-64 and on AArch64.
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
const ENOENT: c_int = 2;
const O_RDWR: c_int = 2;
const O_NOCTTY: c_int = 0o400;
const O_NONBLOCK: c_int = 0o4000;
const O_CLOEXEC: c_int = 0o2_000_000;
const O_PATH: c_int = 0o10_000_000;
const PATH_MAX: usize = 4096;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn __errno_location() -> *mut c_int;
    fn canonicalize_file_name(path: *const c_char) -> *mut c_char;
    fn close(descriptor: c_int) -> c_int;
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

/// Makes a call that only asks about a path. `call` is given a folder's descriptor and the path.
unsafe fn ask(
    path: *const c_char,
    question: PathQuestion,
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
            start = usize::try_from(syscall(GETCWD, whole.as_mut_ptr(), whole.len())).ok()?;
            *whole.get_mut(start.checked_sub(1)?)? = b'/';
        }
        whole
            .get_mut(start..start + given.len())?
            .copy_from_slice(given);
        let (log, path) = (log()?, whole.get(..start + given.len() - 1)?);
        if given.len() == 1 || path.first() != Some(&b'/') {
            return None;
        }
        let freedom = match log.freedom(path) {
            Freedom::Nothing => return None,
            freedom if !path.windows(3).any(|it| it == b"/..") => freedom,
            _ => log.freedom(without_climbs(path, &mut [0; LONGEST_PATH])),
        };
        let is_miss = freedom != Freedom::Read;
        let is_absent =
            || syscall(FACCESSAT, UNSEEN, whole.as_ptr(), 0) < 0 && *__errno_location() == ENOENT;
        let thread = (!is_miss || is_absent()).then(|| syscall(GETTID) as i32)?;
        log.add(&LoggedUse {
            thread,
            question,
            is_miss,
            path,
        })
        .then_some(is_miss)
    });
    match unseen {
        None => call(AT_FDCWD, path) as c_int,
        Some(false) => call(UNSEEN, whole.as_ptr().cast()) as c_int,
        Some(true) => {
            // SAFETY: it is this thread's own variable.
            unsafe { *__errno_location() = ENOENT };
            -1
        }
    }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        let call = |folder: c_int, path: *const c_char| syscall(OPENAT, folder, path, flags, mode);
        match flags & !(O_CLOEXEC | O_NOCTTY | O_NONBLOCK) {
            0 => ask(path, PathQuestion::Read, call),
            _ => call(AT_FDCWD, path) as c_int,
        }
    }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { open(path, flags, mode) }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn stat(path: *const c_char, to: *mut c_void) -> c_int {
    // SAFETY: the arguments are the caller's, and its structure is the kernel's.
    unsafe {
        ask(path, PathQuestion::Stat, |folder, path| {
            syscall(FSTATAT, folder, path, to, 0)
        })
    }
}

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
            (AT_FDCWD, 0) => ask(path, PathQuestion::Stat, call),
            _ => call(folder, path) as c_int,
        }
    }
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn access(path: *const c_char, mode: c_int) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe {
        ask(path, PathQuestion::Look, |folder, path| {
            syscall(FACCESSAT, folder, path, mode)
        })
    }
}

/// The C library asks about each name on the way. The tracer follows the way for itself.
#[cfg_attr(preloaded, unsafe(no_mangle))]
unsafe extern "C" fn realpath(path: *const c_char, to: *mut c_char) -> *mut c_char {
    let (mut real, mut link) = ([0; PATH_MAX], [0; 40]);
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
            snprintf(
                link.as_mut_ptr(),
                link.len(),
                c"/proc/thread-self/fd/%d".as_ptr(),
                file,
            );
            if syscall(
                READLINKAT,
                UNSEEN,
                link.as_ptr(),
                real.as_mut_ptr(),
                PATH_MAX - 1,
            ) > 0
            {
                found = strdup(real.as_ptr());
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
