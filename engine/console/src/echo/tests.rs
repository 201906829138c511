//! A slow line delivers a redrawn prompt before the command that shows it to be one.

use crate::console::Console;
use crate::pattern::OutputPattern;
use crate::port::{Port, ProcessPort};
use crate::search::{OutputSearch, SearchKind};
use rustix::termios::Winsize;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

const WIDTH: u16 = 24;
const PROMPT: &str = "box:~# ";

/// Reads one byte at a time until the pattern matches, and gives the match.
fn expect(console: &mut Console, cursor: &mut usize, regex: &str) -> String {
    let pattern = Rc::new(OutputPattern::regex(regex).unwrap());
    let mut search = OutputSearch::new(pattern, SearchKind::Expect, *cursor);
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = console.look(&mut search) {
            *cursor = found.place.end;
            let text = &console.transcript.since(found.place.start)[..found.place.len()];
            return String::from_utf8_lossy(text).into_owned();
        }
        console.still_connected().unwrap();
        let now = Instant::now();
        assert!(
            now < deadline,
            "no {regex} after {:?}",
            console.transcript.last_lines(5)
        );
        let wake = console.transmit().unwrap_or(deadline);
        let pause = wake.saturating_duration_since(now).try_into().unwrap();
        rustix::event::poll(&mut console.port.poll_fds(), Some(&pause)).unwrap();
        console.receive(&mut [0]);
    }
}

#[test]
fn no_echo_matches_when_output_arrives_byte_by_byte() {
    for (terminal, shell) in [
        ("vt220", ["bash", "--norc"]),
        ("dumb", ["bash", "--norc"]),
        ("vt220", ["busybox", "ash"]),
    ] {
        let mut command = Command::new(shell[0]);
        command.args([shell[1], "-i"]);
        command.envs([
            ("TERM", terminal),
            ("PS1", PROMPT),
            ("HISTFILE", ""),
            ("A", "@"),
        ]);
        let window = Winsize {
            ws_row: 24,
            ws_col: WIDTH,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let port = ProcessPort::pty(command, Some(window)).unwrap();
        let (mut console, mut cursor) = (Console::new("shell", Port::Process(port)), 0);
        for length in usize::from(WIDTH) - 3..usize::from(WIDTH) * 2 + 3 {
            expect(&mut console, &mut cursor, PROMPT);
            let line = format!("echo $A #{}", "x".repeat(length));
            console.send(&line[..length - PROMPT.len()], true);
            let first = expect(&mut console, &mut cursor, r"\S");
            assert_eq!(first, "@", "{shell:?} on {terminal} at {length}");
        }
    }
}
