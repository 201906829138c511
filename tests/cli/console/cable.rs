//! A serial cable whose far end is the test: a pseudo-terminal, and the real ser2net in front of it.

use crate::waiting::eventually;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Dropping it pulls the plug.
pub(crate) struct Cable {
    pub(crate) board: File,
    /// Held so that the board's end never reads as hung up.
    pub(crate) host: OwnedFd,
    pub(crate) device: PathBuf,
}

impl Cable {
    pub(crate) fn new() -> Self {
        let board =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&board).unwrap();
        let device = PathBuf::from(pty::ptsname(&board, Vec::new()).unwrap().to_str().unwrap());
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let host = rustix::fs::open(&device, flags, Mode::empty()).unwrap();
        let mut settings = termios::tcgetattr(&host).unwrap();
        settings.make_raw();
        termios::tcsetattr(&host, OptionalActions::Now, &settings).unwrap();
        Self {
            board: board.into(),
            host,
            device,
        }
    }

    /// As udev names a new port.
    pub(crate) fn plugged_in_at(link: &Path) -> Self {
        let cable = Self::new();
        let new = link.with_extension("new");
        std::os::unix::fs::symlink(&cable.device, &new).unwrap();
        std::fs::rename(new, link).unwrap();
        cable
    }

    pub(crate) fn print(&self, text: &str) {
        (&self.board).write_all(text.as_bytes()).unwrap();
    }

    /// Waits until this has been typed.
    pub(crate) fn hear(&self, text: &str) {
        let (mut heard, mut byte) = (Vec::new(), [0]);
        while !heard.ends_with(text.as_bytes()) {
            let mut fds = [rustix::event::PollFd::new(
                &self.board,
                rustix::event::PollFlags::IN,
            )];
            let limit = Duration::from_secs(120).try_into().unwrap();
            assert_eq!(
                rustix::event::poll(&mut fds, Some(&limit)),
                Ok(1),
                "{text:?} was not typed"
            );
            (&self.board).read_exact(&mut byte).unwrap();
            heard.push(byte[0]);
        }
    }
}

/// ser2net on a loopback port.
pub(crate) struct TerminalServer {
    process: Child,
    pub(crate) address: String,
    _folder: tempfile::TempDir,
}

impl TerminalServer {
    /// `scheme` is `tcp` or `rfc2217`.
    pub(crate) fn new(scheme: &str, device: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Other tests ask for free ports too, but at another address.
        let host = "127.0.0.17";
        let port = TcpListener::bind((host, 0))
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let protocol = if scheme == "tcp" {
            ""
        } else {
            "telnet(rfc2217),"
        };
        let settings = format!(
            "connection: &board\n  accepter: {protocol}tcp,{host},{port}\n  connector: serialdev,{},9600n81,local\n",
            device.display()
        );
        let file = folder.path().join("ser2net.yaml");
        std::fs::write(&file, settings).unwrap();
        // In the foreground, and with no lock file.
        let mut process = (Command::new("ser2net").args(["-n", "-u", "-c"]).arg(file))
            // It would announce itself by mDNS, through the system's bus.
            .env("DBUS_SYSTEM_BUS_ADDRESS", "disabled:")
            .stderr(Stdio::null())
            .stdin(Stdio::null())
            .spawn()
            .expect("ser2net is installed");
        // A connection would open the device, so the kernel's table tells when it listens.
        let listening = format!("1100007F:{port:04X} 00000000:0000 0A");
        eventually("ser2net listens", || {
            assert_eq!(process.try_wait().unwrap(), None);
            std::fs::read_to_string("/proc/net/tcp")
                .unwrap()
                .contains(&listening)
        });
        Self {
            process,
            address: format!("{scheme}://{host}:{port}"),
            _folder: folder,
        }
    }
}

impl Drop for TerminalServer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
