//! Runs a program, and tells of each path that it or a descendant names to the kernel.

// Each architecture has its own system calls, and `seccomp` knows those of three.
#[cfg_attr(
    all(
        any(
            target_arch = "x86_64",
            target_arch = "aarch64",
            target_arch = "riscv64"
        ),
        target_endian = "little",
        target_pointer_width = "64"
    ),
    path = "seccomp/mod.rs"
)]
mod runner;

pub(crate) use runner::run;

use std::io;
use std::path::Path;
use std::process::ExitStatus;

/// What is about to be done to a path, which may well fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verb {
    /// Opening a file or a folder.
    Read,
    /// Asking whether it is there, or about it.
    Look,
    Run,
    Write,
    MakeFolder,
}

pub(crate) trait Observer {
    /// If not, it may be any program, and its links, renames and new folders count too.
    fn is_compiler(&self) -> bool;

    /// The program waits for this to return.
    fn note(&mut self, verb: Verb, path: &Path) -> io::Result<()>;

    /// The program has ended. Unless `saw_all`, it may have used any file.
    fn finish(&mut self, status: ExitStatus, saw_all: bool) -> io::Result<()>;
}
