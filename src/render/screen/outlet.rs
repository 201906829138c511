//! The standard streams. Text is gathered and written in one piece, above the live lines.

use crate::render::github;
use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, Write};

/// With this much gathered, whoever adds to it waits for the reader.
const MOST_GATHERED: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Outlet {
    pub on_github: bool,
    /// Somebody flushes soon.
    pub gathers: bool,
    gathered: String,
    live: Option<ProgressBar>,
}

impl Outlet {
    pub(super) fn new() -> Self {
        Self {
            on_github: github::is_active(),
            ..Self::default()
        }
    }

    /// Takes whole lines.
    pub(super) fn say(&mut self, text: &str) {
        match self.on_github {
            true => self.say_verbatim(&github::inert(text)),
            false => self.say_verbatim(text),
        }
    }

    pub(super) fn say_verbatim(&mut self, text: &str) {
        self.gathered += text;
        if !self.gathers || self.gathered.len() > MOST_GATHERED {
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

    pub(super) fn flush(&mut self) {
        if self.gathered.is_empty() {
            return;
        }
        // A build goes on when nobody reads.
        let write = || _ = io::stderr().write_all(self.gathered.as_bytes());
        match &self.live {
            Some(live) => {
                live.suspend(write);
                park_cursor();
            }
            None => write(),
        }
        self.gathered.clear();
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

    /// Leaves the terminal to others.
    pub(super) fn release(&mut self) {
        self.live.take().inspect(|live| live.finish_and_clear());
        self.gathers = false;
        self.flush();
    }
}

/// At the right margin, where drawing leaves it, the echo of Ctrl-C would push the lines up.
fn park_cursor() {
    _ = io::stderr().write_all(b"\r");
}
