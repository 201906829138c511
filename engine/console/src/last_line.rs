//! Tells the build what a console last said, in lines that stay out of the action's log.

use crate::console::Console;
use std::io::Write;
use std::time::{Duration, Instant};

const PREFIX: &str = "\x1b_graph:";
const INTERVAL: Duration = Duration::from_millis(500);
/// A longer write to a pipe might be read in two parts.
const LONGEST: usize = 2000;

pub(crate) struct LastLine {
    due: Instant,
    told: String,
}

impl LastLine {
    pub(crate) fn new() -> Self {
        Self {
            due: Instant::now() + INTERVAL,
            told: String::new(),
        }
    }

    /// Returns when to call it again.
    pub(crate) fn report(&mut self, consoles: &[Console], to: &mut dyn Write) -> Instant {
        if Instant::now() < self.due {
            return self.due;
        }
        let spoken = consoles.iter().filter(|it| it.transcript.end() > 0);
        let latest = spoken.max_by_key(|it| it.last_output);
        let line = latest.and_then(|it| it.transcript.last_lines(1).pop());
        let line = line.unwrap_or_else(|| "(nothing printed yet)".to_owned());
        if line != self.told {
            let start = &line[..line.floor_char_boundary(LONGEST)];
            // The session reports a closed stream when it writes its results.
            _ = to.write_all(format!("{PREFIX}{start}\n").as_bytes());
        }
        (self.due, self.told) = (Instant::now() + INTERVAL, line);
        self.due
    }
}

/// Sorts a piece of a session's output into what is for its log, and the last lines of its consoles.
pub fn split_output(mut output: &[u8], mut log: impl FnMut(&[u8]), mut line: impl FnMut(&[u8])) {
    while let Some(start) = memchr::memmem::find(output, PREFIX.as_bytes())
        && let Some(length) = memchr::memchr(b'\n', &output[start..])
    {
        log(&output[..start]);
        line(&output[start + PREFIX.len()..start + length]);
        output = &output[start + length + 1..];
    }
    log(output);
}
