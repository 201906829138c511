//! Starts a guest halted, for a debugger.

use crate::failure::{OrCannot, Result};
use crate::program::pass_fd;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::{env, path};

/// Returns the command that attaches. The stub is a private socket and no TCP port, since
/// whoever reaches it commands QEMU.
pub(crate) fn halt_for_gdb(
    qemu: &mut Command,
    arch: &str,
    kernel: Option<&str>,
    socket: &str,
) -> Result<String> {
    let listener = UnixListener::bind(socket).or_cannot(format_args!("listen at {socket}"))?;
    let fd = pass_fd(qemu, listener.into());
    let device = format!("socket,id=graph-gdb,fd={fd},server=on,wait=off");
    qemu.args(["-chardev", &device, "-gdb", "chardev:graph-gdb", "-S"]);
    let is_native = arch == env::consts::ARCH || (arch, env::consts::ARCH) == ("i386", "x86_64");
    let mut gdb = Command::new(if is_native { "gdb" } else { "gdb-multiarch" });
    let is_elf = |file: &&str| crate::image::magic(file, "kernel").is_ok_and(|it| it == b"\x7fELF");
    gdb.args(kernel.filter(is_elf).and_then(|it| path::absolute(it).ok()));
    gdb.args(["-ex", &format!("target remote {socket}")]);
    Ok(crate::program::command_line(&gdb))
}
