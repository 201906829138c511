//! The standard streams. Text is gathered and written in one piece, above the live lines.
//!
//! Gathering never waits for the reader, since an action that waited with it could time out.

use crate::render::github;
use console::Term;
use graph_cache::store::LogWriter;
use graph_process::masked;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use std::io::{self, Write};
use std::sync::Arc;
use std::{env, mem};

pub(super) struct Outlet {
    pub on_github: bool,
    /// Somebody flushes soon.
    pub gathers: bool,
    gathered: LogWriter,
    pub stderr: Arc<Mutex<Stderr>>,
}

/// Whoever holds it may be waiting for the reader.
#[derive(Default)]
pub(super) struct Stderr {
    live: Option<ProgressBar>,
}

impl Outlet {
    pub(super) fn new() -> Self {
        Self {
            on_github: github::is_active(),
            gathers: false,
            gathered: LogWriter::new(env::temp_dir()),
            stderr: Arc::default(),
        }
    }

    /// Takes whole lines.
    pub(super) fn say(&mut self, text: &str) {
        match self.on_github {
            true => self.say_verbatim(&github::inert(&masked(text))),
            false => self.say_verbatim(&masked(text)),
        }
    }

    pub(super) fn say_verbatim(&mut self, text: &str) {
        self.gathered.push(text.as_bytes());
        if !self.gathers {
            self.flush();
        }
    }

    /// A line, and a log that GitHub folds beneath it.
    pub(super) fn say_with_log(&mut self, line: &str, log: &str) {
        match self.on_github && !log.is_empty() {
            true => self.say_verbatim(&github::fold(line, log)),
            false => self.say(&[line, log].concat()),
        }
    }

    /// Writes to standard output.
    pub(super) fn print(&mut self, text: &str) {
        let inert = self.on_github.then(|| github::inert(text));
        self.flush();
        _ = io::stdout().write_all(inert.as_deref().unwrap_or(text).as_bytes());
    }

    pub(super) fn take_gathered(&mut self) -> LogWriter {
        mem::replace(&mut self.gathered, LogWriter::new(env::temp_dir()))
    }

    fn flush(&mut self) {
        let gathered = self.take_gathered();
        self.stderr.lock().write(&gathered);
    }

    /// Leaves the terminal to others.
    pub(super) fn release(&mut self) {
        let live = self.stderr.lock().live.take();
        live.inspect(|live| live.finish_and_clear());
        self.gathers = false;
        self.flush();
    }
}

impl Stderr {
    pub(super) fn write(&self, text: &LogWriter) {
        // A build goes on when nobody reads.
        let write = || _ = text.write_to(&mut io::stderr());
        match &self.live {
            _ if text.is_empty() => {}
            Some(live) => {
                live.suspend(write);
                park_cursor();
            }
            None => write(),
        }
    }

    /// Replaces the live lines.
    pub(super) fn draw(&mut self, lines: String) {
        let start = || {
            let target = ProgressDrawTarget::term_like(Box::new(Term::buffered_stderr()));
            let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
            ProgressBar::with_draw_target(None, target).with_style(style)
        };
        self.live.get_or_insert_with(start).set_message(lines);
        park_cursor();
    }
}

/// At the right margin, where drawing leaves it, the echo of Ctrl-C would push the lines up.
fn park_cursor() {
    _ = io::stderr().write_all(b"\r");
}
