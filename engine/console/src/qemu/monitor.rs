//! Asks QEMU why it exited, through its machine protocol, QMP.
//!
//! Its exit code is 0 also after a reset, such as a triple fault, and after a panic or a signal.

use super::{Guest, args};
use crate::program;
use serde_json::Value;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

const RESET: &str =
    r#"ended because the guest reset; if that is how it exits, add `args "-no-reboot"`"#;

pub(crate) struct Monitor {
    socket: UnixStream,
    /// The line that is arriving.
    unread: Vec<u8>,
    /// The user has asked for a reset to be an exit.
    allows_reset: bool,
    mishap: Option<&'static str>,
}

impl Monitor {
    pub(crate) fn attach(guest: &Guest, command: &mut Command) -> io::Result<Self> {
        let (mut socket, far_end) = UnixStream::pair()?;
        let fd = program::hand_over(command, far_end.into());
        command.args(["-chardev", &format!("socket,id=graph-qmp,fd={fd}")]);
        command.args(["-mon", "chardev=graph-qmp,mode=control"]);
        // Any monitor replaces the default one, which `-nographic` puts behind Ctrl-A.
        let others = ["serial", "monitor", "mon", "qmp", "nodefaults"];
        if args::has(&guest.own, &["nographic"])
            && !args::has(&guest.own, &others)
            && !args::uses_stdio(&guest.own)
        {
            command.args(["-serial", "mon:stdio"]);
        }
        socket.write_all(br#"{"execute": "qmp_capabilities"}"#)?;
        // No event is reported before that command, so the guest waits for it.
        if !args::has(&guest.own, &["S"]) {
            command.arg("-S");
            socket.write_all(br#"{"execute": "cont"}"#)?;
        }
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            unread: Vec::new(),
            allows_reset: guest.decides_on_resets(),
            mishap: None,
        })
    }

    /// Takes in the events that have arrived, so that the socket never fills.
    pub(crate) fn listen(&mut self) {
        // It stops with an error when there is no more for now.
        let _ = self.socket.read_to_end(&mut self.unread);
        let whole = memchr::memrchr(b'\n', &self.unread).map_or(0, |end| end + 1);
        let messages = serde_json::Deserializer::from_slice(&self.unread[..whole]).into_iter();
        let is_shutdown = |message: &Value| message["event"] == "SHUTDOWN";
        if let Some(event) = messages.flatten().find(is_shutdown) {
            self.mishap = self.mishap.or(match event["data"]["reason"].as_str() {
                Some("guest-reset") if !self.allows_reset => Some(RESET),
                Some("guest-panic") => Some("ended because the guest panicked"),
                Some("host-signal") => Some("was ended by a signal"),
                _ => None,
            });
        }
        self.unread.drain(..whole);
    }

    /// How it ended, if that was no exit of the guest's choosing.
    pub(crate) fn mishap(&self) -> Option<&'static str> {
        self.mishap
    }
}
