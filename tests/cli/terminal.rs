//! A program on a terminal of its own, seen through an emulator.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

const ROWS: u16 = 30;

pub(crate) struct Terminal {
    pub graph: Child,
    line: File,
    emulator: vt100::Parser,
    pub bytes: Vec<u8>,
    deadline: Instant,
}

impl Terminal {
    pub(crate) fn start(mut command: Command, columns: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let line = openpt(flags).unwrap();
        unlockpt(&line).unwrap();
        let size = Winsize {
            ws_row: ROWS,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        tcsetwinsize(&line, size).unwrap();
        let end = || ioctl_tiocgptpeer(&line, flags).unwrap();
        command
            .env("TERM", "xterm")
            .stdin(end())
            .stdout(end())
            .stderr(end());
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: between fork and exec, it makes only system calls.
        unsafe { command.pre_exec(take_terminal) };
        Self {
            graph: command.spawn().unwrap(),
            line: line.into(),
            emulator: vt100::Parser::new(ROWS, columns, 0),
            bytes: Vec::new(),
            deadline: Instant::now() + Duration::from_secs(120),
        }
    }

    pub(crate) fn contents(&self) -> String {
        self.emulator.screen().contents()
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.line.write_all(keys.as_bytes()).unwrap();
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        self.end();
        self.graph.wait().unwrap().code()
    }

    /// Returns whether the terminal is still in use.
    fn read(&mut self) -> bool {
        let left = Timespec::try_from(self.deadline - Instant::now()).unwrap();
        let ready = poll(&mut [PollFd::new(&self.line, PollFlags::IN)], Some(&left));
        assert_eq!(ready, Ok(1), "{}", self.contents());
        let mut buffer = [0; 4096];
        let size = self.line.read(&mut buffer).unwrap_or(0);
        self.emulator.process(&buffer[..size]);
        self.bytes.extend(&buffer[..size]);
        size > 0
    }

    pub(crate) fn until(&mut self, texts: &[&str]) -> String {
        while !texts.iter().all(|text| self.contents().contains(text)) {
            assert!(self.read(), "no {texts:?} in:\n{}", self.contents());
        }
        self.contents()
    }

    pub(crate) fn until_shown(&mut self, text: &str, times: usize) {
        while self.contents().matches(text).count() < times {
            assert!(self.read(), "no {text:?} in:\n{}", self.contents());
        }
    }

    /// The first word of each line that is left.
    pub(crate) fn end(&mut self) -> String {
        while self.read() {}
        let contents = self.contents();
        let words = contents
            .lines()
            .filter_map(|line| line.split_whitespace().next());
        words.collect::<Vec<_>>().join(" ")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.graph.kill();
        _ = self.graph.wait();
    }
}
