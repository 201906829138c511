//! One console while it runs: what it said, what is being typed at it, and whether it has ended.

use crate::echo::Echoes;
use crate::failure::{ConsoleFailure, Result};
use crate::keyboard::{InputId, Keyboard};
use crate::pattern::OutputPattern;
use crate::port::{Port, ProcessPort};
use crate::program;
use crate::search::{OutputSearch, SearchHit, SearchKind};
use crate::transcript::Transcript;
use signal_hook::consts::SIGINT;
use std::ops::Range;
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
    pub(crate) transfer: Option<Vec<u8>>,
    pub(crate) last_output: Instant,
    pub(crate) fail_on: Vec<OutputSearch>,
    /// The least time for which `fail_on` is watched after the script's end.
    pub(crate) watch_after_end: Duration,
    /// An `expect-exit` has accepted its end.
    pub(crate) end_was_expected: bool,
    /// What its program may exit with after the script's end.
    pub(crate) good_codes: Vec<i32>,
    /// Looks for the boot loader's banner, which shows that a board has restarted.
    banner: Option<OutputSearch>,
    /// Where that banner was seen.
    restart: Option<Range<usize>>,
    echoes: Echoes,
    /// Nothing had arrived for [`QUIET`] at the last read.
    quiet: bool,
}

impl Console {
    pub(crate) fn new(name: &str, port: Port) -> Self {
        Self {
            name: name.to_owned(),
            port,
            transcript: Transcript::default(),
            keyboard: Keyboard::default(),
            transfer: None,
            last_output: Instant::now(),
            fail_on: Vec::new(),
            watch_after_end: Duration::ZERO,
            end_was_expected: false,
            // A script may end by pressing Ctrl-C.
            good_codes: vec![0, 128 + SIGINT],
            banner: None,
            restart: None,
            echoes: Echoes::default(),
            quiet: false,
        }
    }

    pub(crate) fn send(&mut self, text: &str, echo: bool) -> InputId {
        let is_hidden = self.port.process().is_some_and(ProcessPort::hides_input);
        self.keyboard.lines(text, echo && !is_hidden)
    }

    pub(crate) fn has_sent(&self, input: InputId) -> bool {
        if self.transcript.ended {
            // A program may leave at a key, without waiting for Enter.
            self.keyboard.has_nearly_typed(input)
        } else {
            self.keyboard.has_typed(input) && !self.port.has_unsent()
        }
    }

    /// Types what is due, and says when this console next needs attention without any output.
    pub(crate) fn transmit(&mut self) -> Option<Instant> {
        let (mut keys, mut next_key) = (Vec::new(), None);
        if self.port.accepts_input() {
            next_key = (self.keyboard).press(&self.transcript, &mut self.echoes, &mut keys);
        }
        let had_keys = !keys.is_empty() || self.port.has_unsent();
        self.port.write(&keys);
        let just_sent = (had_keys && !self.port.has_unsent()).then(Instant::now);
        let turns_quiet = (!self.quiet).then_some(self.last_output + QUIET);
        let wakes = [next_key, just_sent, turns_quiet, self.port.next_read()];
        wakes.into_iter().flatten().min()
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
        if let Some(transfer) = &mut self.transfer {
            transfer.extend_from_slice(raw);
            return &[];
        }
        self.take_in(raw);
        raw
    }

    pub(crate) fn take_in(&mut self, raw: &[u8]) {
        self.transcript.push(raw);
        self.keyboard.observe(&self.transcript, &mut self.echoes);
        self.echoes.observe(&self.transcript);
        self.look_for_restart();
    }

    fn look_for_restart(&mut self) {
        if let Some(banner) = self.banner.as_mut().filter(|_| self.restart.is_none()) {
            let found = banner.look(&self.transcript, &self.echoes, self.quiet);
            self.restart = found.map(|found| found.place);
        }
    }

    /// What a board prints after a restart is not from the kernel under test, and is not found.
    pub(crate) fn look(&self, search: &mut OutputSearch) -> Option<SearchHit> {
        let found = search.look(&self.transcript, &self.echoes, self.quiet)?;
        let is_before = |banner: &Range<usize>| found.place.start < banner.end;
        self.restart.as_ref().is_none_or(is_before).then_some(found)
    }

    /// Expected output has come, so a board is past its reset.
    pub(crate) fn was_heard(&mut self) {
        if let Port::Serial(port) = &mut self.port {
            port.stop_following();
            self.transcript.ended = port.is_closed();
            self.end_was_expected = false;
        }
    }

    /// From `position` on, these patterns fail the session.
    pub(crate) fn fail_on_from(&mut self, position: usize, patterns: &[Rc<OutputPattern>]) {
        let search = |it: &Rc<_>| OutputSearch::new(Rc::clone(it), SearchKind::FailOn, position);
        self.fail_on.extend(patterns.iter().map(search));
    }

    /// From `position` on, this banner shows a restart.
    pub(crate) fn watch_for_restart(&mut self, position: usize, banner: Rc<OutputPattern>) {
        self.banner = Some(OutputSearch::new(banner, SearchKind::FailOn, position));
        self.look_for_restart();
    }

    /// The first `fail-on` pattern that has matched, and where.
    pub(crate) fn matched_fail_on(&mut self) -> Option<(Rc<OutputPattern>, usize)> {
        self.fail_on.iter_mut().find_map(|search| {
            let found = search.look(&self.transcript, &self.echoes, self.quiet)?;
            Some((search.pattern.clone(), found.place.start))
        })
    }

    /// For a step that waits for more from it.
    pub(crate) fn still_connected(&self) -> Result<()> {
        if !self.transcript.ended && self.restart.is_none() {
            return Ok(());
        }
        let mut failure = self.ending();
        let is_plain_exit = (self.port.process()).is_some_and(|it| it.abnormal_end().is_none());
        if is_plain_exit && self.transcript.end() > 0 {
            failure.message += " too early";
        }
        Err(failure)
    }

    /// How it ended, if it has and no `expect-exit` has accepted that.
    pub(crate) fn unexpected_end(&self) -> Option<ConsoleFailure> {
        let has_ended = self.transcript.ended
            || self.restart.is_some()
            || (self.port.process()).is_some_and(ProcessPort::guest_has_stopped);
        (has_ended && !self.end_was_expected).then(|| self.ending())
    }

    /// It has ended in a way that no `expect-exit` accepts.
    pub(crate) fn has_crashed(&self) -> bool {
        match &self.port {
            Port::Process(port) => port.abnormal_end().is_some(),
            Port::Serial(port) => !port.has_dropped && self.restart.is_none(),
        }
    }

    /// `expect-exit`: false while the console lasts, and a failure if it has ended in another way.
    /// On a serial line, `cursor` moves past the output from before the end.
    pub(crate) fn accept_end(&mut self, code: i32, cursor: &mut usize) -> Result<bool> {
        match &mut self.port {
            Port::Process(port) => match (port.status, port.abnormal_end()) {
                (None, None) => return Ok(false),
                (Some(status), None) if program::exit_code(status) == code => {}
                _ => return Err(self.ending()),
            },
            Port::Serial(port) if port.has_dropped || self.restart.is_some() => {
                if port.is_closed() {
                    *cursor = self.transcript.end();
                }
                port.follow_again();
                self.transcript.ended = port.is_closed();
                if let Some((restart, banner)) = self.restart.take().zip(self.banner.take()) {
                    *cursor = restart.start.max(*cursor);
                    self.watch_for_restart(restart.end, banner.pattern);
                }
            }
            Port::Serial(_) => return Ok(false),
        }
        self.end_was_expected = true;
        Ok(true)
    }

    /// Fails for a console that never worked, which a script that only watches for `fail-on` would
    /// take for a quiet one: QEMU with a wrong argument, or a port that is not there. Also
    /// fails for a program that has crashed. Only an emulator has other codes for success.
    pub(crate) fn check_was_working(&self) -> Result<()> {
        let is_broken = match &self.port {
            Port::Process(port) => port.status.is_some_and(|status| {
                self.transcript.end() == 0 && !status.success()
                    || port.is_pty() && !self.good_codes.contains(&program::exit_code(status))
            }),
            Port::Serial(port) => port.is_unproven(),
        };
        match is_broken && !self.end_was_expected {
            true => Err(self.ending()),
            false => Ok(()),
        }
    }

    /// As in "qemu exited with 0".
    pub(crate) fn ending(&self) -> ConsoleFailure {
        let how = match &self.port {
            Port::Process(port) if self.transcript.end() == 0 && port.abnormal_end().is_none() => {
                format!("{} before it printed anything", port.ending())
            }
            Port::Process(port) => port.ending(),
            Port::Serial(_) if self.restart.is_some() => {
                "shows that the board has reset".to_owned()
            }
            Port::Serial(port) => match port.open_failure() {
                Some(failure) => return failure,
                None => "was disconnected".to_owned(),
            },
        };
        ConsoleFailure::new(format!("{} {how}", self.name))
    }
}
