//! What a terminal shows, as an emulator has it.

use crate::project::Project;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

const ROWS: u16 = 30;
const GATED: &str = "until [ -e gate ]; do sleep 0.01; done";

struct Terminal {
    graph: Child,
    line: File,
    emulator: vt100::Parser,
    bytes: Vec<u8>,
    deadline: Instant,
}

impl Terminal {
    fn start(mut command: Command, columns: u16) -> Self {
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
        Self {
            graph: command.spawn().unwrap(),
            line: line.into(),
            emulator: vt100::Parser::new(ROWS, columns, 0),
            bytes: Vec::new(),
            deadline: Instant::now() + Duration::from_secs(120),
        }
    }

    fn contents(&self) -> String {
        self.emulator.screen().contents()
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

    fn until(&mut self, texts: &[&str]) -> String {
        while !texts.iter().all(|text| self.contents().contains(text)) {
            assert!(self.read(), "no {texts:?} in:\n{}", self.contents());
        }
        self.contents()
    }

    /// The first word of each line that is left.
    fn end(&mut self) -> String {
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

#[test]
fn shows_what_runs_and_what_waits_and_leaves_only_the_verdicts() {
    let project = Project::new(&format!(
        r#"
        resource "board"
        test "flash-{{{{n}}}}" {{ matrix {{ n 1 2; }}; needs "board"; sh "{GATED}"; }}
        "#
    ));
    let mut command = project.command("test -j2");
    command.env_remove("NO_COLOR");
    let mut terminal = Terminal::start(command, 100);
    terminal.until(&["Running", "Waiting", " for board", "] 0/2"]);
    project.write("gate", "");
    assert_eq!(terminal.end(), "Passed Passed Finished 2");
    assert!(String::from_utf8_lossy(&terminal.bytes).contains("\x1b[32m"));
}

#[test]
fn a_narrow_window_without_colour_keeps_no_debris() {
    let name = "a-name-that-is-far-too-long-for-it";
    let project = Project::new(&format!(r#"test "{name}" {{ sh "{GATED}"; }}"#));
    let mut command = project.command("test");
    command.env("NO_COLOR", "1");
    let mut terminal = Terminal::start(command, 30);
    terminal.until(&["Running //:a-name-that", "Building 0/1"]);
    project.write("gate", "");
    assert_eq!(terminal.end(), "Passed Finished 1");
    let bytes = String::from_utf8_lossy(&terminal.bytes);
    let ends = bytes
        .split('\x1b')
        .skip(1)
        .map(|it| it.chars().find(char::is_ascii_alphabetic));
    assert!(ends.flatten().all(|end| end != 'm'), "{bytes:?}");
}

#[test]
fn a_task_has_the_terminal_to_itself() {
    let project = Project::new(&format!(
        r#"
        test "first" {{ sh "{GATED}"; }}
        task "ask" {{ deps ":first"; sh "printf 'name? '; read name; echo hello $name"; }}
        "#
    ));
    let mut terminal = Terminal::start(project.command("run ask"), 80);
    terminal.until(&["Running"]);
    project.write("gate", "");
    terminal.until(&["name?"]);
    terminal.line.write_all(b"you\n").unwrap();
    assert_eq!(terminal.end(), "Passed name? hello");
}
