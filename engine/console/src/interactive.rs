//! Hands a console to the person at the terminal.

use crate::event_loop::EventLoop;
use crate::failure::{OrCannot, Result};
use rustix::stdio::stdin;
use rustix::termios::{self, OptionalActions, Termios, Winsize};
use std::time::{Duration, Instant};

/// Ctrl-]. Every other key, Ctrl-C too, belongs to the console.
const LEAVE: u8 = 0x1d;
/// Ctrl-D, which ends a terminal's input.
const END_OF_INPUT: u8 = 0x04;
const RESIZE_CHECK: Duration = Duration::from_millis(250);

pub(crate) fn window() -> Option<Winsize> {
    termios::tcgetwinsize(stdin()).ok()
}

/// Joins standard input to the first console, until that ends or the person leaves.
pub(crate) fn hand_over(events: &mut EventLoop<'_>) -> Result<()> {
    let raw = RawMode::enter(&events.consoles[0].name)?;
    let mut keys = [0; 1024];
    let mut has_input = true;
    while !events.consoles[0].transcript.ended {
        let listens = has_input && !events.consoles[0].port.has_unsent();
        events.wait(
            Some(Instant::now() + RESIZE_CHECK),
            listens.then(stdin).as_slice(),
        )?;
        let console = &mut events.consoles[0];
        if let Some((port, window)) = console.port.process().zip(window()) {
            port.resize(window);
        }
        if listens && is_readable() {
            let count = rustix::io::read(stdin(), &mut keys).unwrap_or(0);
            if raw.is_some() && (count == 0 || keys[..count].contains(&LEAVE)) {
                return Ok(());
            }
            has_input = count > 0;
            console.keyboard.key(if has_input {
                &keys[..count]
            } else {
                &[END_OF_INPUT]
            });
        }
    }
    match events.consoles[0].port.process().and_then(|it| it.status) {
        Some(status) if status.success() => Ok(()),
        _ => Err(events.consoles[0].ending()),
    }
}

fn is_readable() -> bool {
    matches!(
        graph_process::readable([stdin()], Some(Instant::now())),
        Ok([true])
    )
}

/// The terminal's settings from before, which come back when this is dropped.
struct RawMode(Termios);

impl RawMode {
    /// Nothing, when standard input is no terminal.
    fn enter(console: &str) -> Result<Option<Self>> {
        let Ok(before) = termios::tcgetattr(stdin()) else {
            return Ok(None);
        };
        let mut raw = before.clone();
        raw.make_raw();
        // Some guests end their lines with LF alone.
        raw.output_modes = before.output_modes;
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)
            .or_cannot("take over the terminal")?;
        eprintln!("Connected to {console}. Ctrl-] leaves.");
        Ok(Some(Self(before)))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // What a guest may have left behind: colours, a hidden cursor, no wrapping, bracketed paste.
        const RESET: &str = "\x1b[0m\x1b[?25h\x1b[?7h\x1b[?2004l\n";
        // Neither can be helped if the terminal is gone.
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
        let _ = rustix::io::write(stdin(), RESET.as_bytes());
    }
}
