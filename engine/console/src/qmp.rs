//! Asks QEMU why it exited, through its machine protocol, QMP.
//!
//! Its exit code is 0 also after a reset, such as a triple fault, and after a panic or a signal.

use crate::{program, qemu_args};
use serde_json::Value;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

const RESET: &str =
    r#"ended because the guest reset; if that is how it exits, add `args "-no-reboot"`"#;
const PANIC: &str = "ended because the guest panicked";

pub(crate) struct QemuMonitor {
    socket: UnixStream,
    is_open: bool,
    /// The line that is arriving.
    unread: Vec<u8>,
    /// The user has asked for a reset to be an exit.
    allows_reset: bool,
    /// How the guest ended, if that was no exit of its own choosing.
    pub(crate) abnormal_end: Option<&'static str>,
    pub(crate) guest_has_stopped: bool,
}

impl QemuMonitor {
    /// `args` are the user's own among those of `command`.
    pub(crate) fn attach(args: &[String], command: &mut Command) -> io::Result<Self> {
        let (mut socket, far_end) = UnixStream::pair()?;
        let fd = program::pass_fd(command, far_end.into());
        command.args(["-chardev", &format!("socket,id=graph-qmp,fd={fd}")]);
        command.args(["-mon", "chardev=graph-qmp,mode=control"]);
        // Any monitor replaces the default one, which `-nographic` puts behind Ctrl-A.
        let others = ["serial", "monitor", "mon", "qmp", "nodefaults"];
        if qemu_args::has(args, &["nographic"])
            && !qemu_args::has(args, &others)
            && !qemu_args::uses_stdio(args)
        {
            command.args(["-serial", "mon:stdio"]);
        }
        socket.write_all(br#"{"execute": "qmp_capabilities"}"#)?;
        // No event is reported before that command, so the guest waits for it.
        if !qemu_args::has(args, &["S"]) {
            command.arg("-S");
            socket.write_all(br#"{"execute": "cont"}"#)?;
        }
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            is_open: true,
            unread: Vec::new(),
            allows_reset: qemu_args::decides_on_resets(args),
            abnormal_end: None,
            guest_has_stopped: false,
        })
    }

    /// Readable when an event has arrived.
    pub(crate) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.is_open.then(|| self.socket.as_fd())
    }

    pub(crate) fn read_events(&mut self) {
        let read = self.socket.read_to_end(&mut self.unread);
        self.is_open = read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        let whole = memchr::memrchr(b'\n', &self.unread).map_or(0, |end| end + 1);
        let messages = serde_json::Deserializer::from_slice(&self.unread[..whole]);
        for message in messages.into_iter::<Value>().flatten() {
            let abnormal_end = match (
                message["event"].as_str(),
                message["data"]["reason"].as_str(),
            ) {
                (Some("GUEST_PANICKED"), _) if message["data"]["action"] != "run" => Some(PANIC),
                (Some("SHUTDOWN"), Some("guest-panic")) => Some(PANIC),
                (Some("SHUTDOWN"), Some("guest-reset")) if !self.allows_reset => Some(RESET),
                (Some("SHUTDOWN"), Some("host-signal")) => Some("was ended by a signal"),
                (Some("SHUTDOWN"), _) => None,
                _ => continue,
            };
            self.abnormal_end = self.abnormal_end.or(abnormal_end);
            self.guest_has_stopped = true;
        }
        self.unread.drain(..whole);
    }
}
