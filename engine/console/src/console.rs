//! One console while it runs: what it said, and what is being typed at it.

use crate::echo::Echoes;
use crate::failure::{Failure, Result};
use crate::keyboard::{Keyboard, Ticket};
use crate::pattern::Pattern;
use crate::port::Port;
use crate::program;
use crate::search::{Found, Purpose, Search};
use crate::transcript::Transcript;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// After this silence, a line that looks like a prompt is taken to be complete.
const QUIET: Duration = Duration::from_millis(200);

pub(crate) struct Console {
    pub(crate) name: String,
    pub(crate) port: Port,
    pub(crate) transcript: Transcript,
    pub(crate) keyboard: Keyboard,
    /// Takes the output in the transcript's place during a file transfer.
    pub(crate) tap: Option<Vec<u8>>,
    pub(crate) last_output: Instant,
    /// A step has waited for the program's exit code.
    pub(crate) exit_expected: bool,
    echoes: Echoes,
    guards: Vec<Search>,
    /// Nothing had arrived for [`QUIET`] at the last read.
    quiet: bool,
}

impl Console {
    pub(crate) fn new(name: &str, port: Port, fail_on: Vec<Rc<Pattern>>) -> Self {
        let guard = |pattern| Search::new(pattern, Purpose::FailOn, 0);
        Self {
            name: name.to_owned(),
            port,
            transcript: Transcript::default(),
            keyboard: Keyboard::default(),
            tap: None,
            last_output: Instant::now(),
            exit_expected: false,
            echoes: Echoes::default(),
            guards: fail_on.into_iter().map(guard).collect(),
            quiet: false,
        }
    }

    pub(crate) fn send(&mut self, text: &str, echo: bool) -> Ticket {
        self.keyboard.lines(text, echo && !self.port.hides_input())
    }

    pub(crate) fn has_sent(&self, ticket: Ticket) -> bool {
        if self.transcript.ended {
            // A program may leave at a key, without waiting for Enter.
            self.keyboard.has_nearly_typed(ticket)
        } else {
            self.keyboard.has_typed(ticket) && self.port.outbox.is_empty()
        }
    }

    /// Types what is due, and says when this console next needs attention without any output.
    pub(crate) fn transmit(&mut self) -> Option<Instant> {
        let (position, waiting) = (self.transcript.end(), self.port.outbox.len());
        let next_key = self
            .keyboard
            .press(position, &mut self.echoes, &mut self.port.outbox);
        let had_keys = waiting > 0 || !self.port.outbox.is_empty();
        self.port.flush();
        let just_sent = (had_keys && self.port.outbox.is_empty()).then(Instant::now);
        let turns_quiet = (!self.quiet).then_some(self.last_output + QUIET);
        [next_key, just_sent, turns_quiet]
            .into_iter()
            .flatten()
            .min()
    }

    /// Takes in what has arrived, and returns it as it came.
    pub(crate) fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        let now = Instant::now();
        let (count, ended) = self.port.read(buffer);
        let raw = &buffer[..count];
        self.transcript.ended = ended;
        if count > 0 {
            self.last_output = Instant::now();
        }
        self.quiet = now >= self.last_output + QUIET;
        if let Some(tap) = &mut self.tap {
            tap.extend_from_slice(raw);
            return &[];
        }
        self.take_in(raw);
        raw
    }

    pub(crate) fn take_in(&mut self, raw: &[u8]) {
        self.transcript.push(raw);
        self.keyboard.observe(&self.transcript, &mut self.echoes);
        self.echoes.observe(&self.transcript);
    }

    pub(crate) fn look(&self, search: &mut Search) -> Option<Found> {
        search.look(&self.transcript, &self.echoes, self.quiet)
    }

    pub(crate) fn is_guarded(&self) -> bool {
        !self.guards.is_empty()
    }

    pub(crate) fn disarm(&mut self) {
        self.guards.clear();
    }

    /// The first `fail-on` pattern that has matched, and where.
    pub(crate) fn alarm(&mut self) -> Option<(Rc<Pattern>, usize)> {
        self.guards.iter_mut().find_map(|guard| {
            let found = guard.look(&self.transcript, &self.echoes, self.quiet)?;
            Some((guard.pattern.clone(), found.place.start))
        })
    }

    /// For a step that waits for more from it.
    pub(crate) fn still_connected(&self) -> Result<()> {
        match (self.transcript.ended, self.port.mishap()) {
            (false, _) => Ok(()),
            (true, Some(_)) => Err(Failure::new(self.ending())),
            (true, None) => Err(Failure::new(format!("{} too early", self.ending()))),
        }
    }

    /// False while its program runs, and a failure if that has ended in another way.
    pub(crate) fn has_exited_with(&self, code: i32) -> Result<bool> {
        match self.port.status.map(program::exit_code) {
            None => Ok(false),
            Some(actual) if actual == code && self.port.mishap().is_none() => Ok(true),
            Some(_) => Err(Failure::new(self.ending())),
        }
    }

    /// It failed without a word, as QEMU does on a wrong argument. A script that only watches
    /// for `fail-on` would take that for a quiet guest.
    pub(crate) fn never_started(&self) -> bool {
        let failed = self.port.status.is_some_and(|status| !status.success());
        failed && !self.exit_expected && self.transcript.end() == 0
    }

    /// How it ended, as in "qemu exited with 0".
    pub(crate) fn ending(&self) -> String {
        let how = match (self.port.mishap(), self.port.status) {
            (Some(mishap), _) => mishap.to_owned(),
            (None, Some(status)) => program::ending(status),
            (None, None) => "was disconnected".to_owned(),
        };
        format!("{} {how}", self.name)
    }
}
