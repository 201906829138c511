//! Typing, paced by the echo so that a UART with a small buffer drops nothing.

use crate::echo::Echoes;
use crate::transcript::Transcript;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The wait for a line's first echo, before the other side is taken not to echo.
const FIRST_ECHO: Duration = Duration::from_secs(2);
/// The wait for each later one, where only a busy machine explains silence.
const NEXT_ECHO: Duration = Duration::from_secs(5);
/// The wait for one that may well not come.
const DOUBTFUL_ECHO: Duration = Duration::from_millis(200);
/// The pause between characters that no echo paces.
const UNPACED: Duration = Duration::from_millis(10);

/// Lines are typed whole and in turn, also when several lanes type at once.
#[derive(Default)]
pub(crate) struct Keyboard {
    queue: VecDeque<QueuedInput>,
    finished: u64,
    /// Nothing of the last line came back.
    unechoed: bool,
}

/// Names one input, to ask whether it has been typed.
#[derive(Clone, Copy)]
pub(crate) struct InputId(u64);

enum QueuedInput {
    Key(Vec<u8>),
    Line(QueuedLine),
}

#[derive(Default)]
struct QueuedLine {
    text: Vec<u8>,
    expects_echo: bool,
    sent: usize,
    echoed: usize,
    /// The end of the output that has been compared with the text.
    compared: usize,
    last_sent: Option<Instant>,
    /// An echo is overdue, so typing goes on without it.
    gave_up: bool,
    /// The line before it had no echo.
    follows_unechoed: bool,
    /// An editor has drawn it again, which shows keys in another number than they were typed.
    was_redrawn: bool,
}

impl Keyboard {
    pub(crate) fn key(&mut self, bytes: &[u8]) -> InputId {
        self.queue.push_back(QueuedInput::Key(bytes.to_vec()));
        self.input()
    }

    /// Types each line of `text`, and Enter after it.
    pub(crate) fn lines(&mut self, text: &str, expects_echo: bool) -> InputId {
        for line in text.lines().chain(text.is_empty().then_some("")) {
            self.queue.push_back(QueuedInput::Line(QueuedLine {
                text: line.into(),
                expects_echo,
                ..QueuedLine::default()
            }));
        }
        self.input()
    }

    fn input(&self) -> InputId {
        InputId(self.finished + self.queue.len() as u64)
    }

    pub(crate) fn has_typed(&self, input: InputId) -> bool {
        self.finished >= input.0
    }

    /// Whether at most its Enter is missing.
    pub(crate) fn has_nearly_typed(&self, input: InputId) -> bool {
        let all_sent = matches!(self.queue.front(), Some(QueuedInput::Line(line)) if line.sent == line.text.len());
        self.finished + u64::from(all_sent) >= input.0
    }

    /// Marks the echo of single characters in new output.
    pub(crate) fn observe(&mut self, transcript: &Transcript, echoes: &mut Echoes) {
        if let Some(QueuedInput::Line(line)) = self.queue.front_mut()
            && line.expects_echo
        {
            line.observe(transcript, echoes);
        }
    }

    /// Adds to `keys` what is due, and says when more will be.
    pub(crate) fn press(
        &mut self,
        transcript: &Transcript,
        echoes: &mut Echoes,
        keys: &mut Vec<u8>,
    ) -> Option<Instant> {
        loop {
            match self.queue.front_mut()? {
                QueuedInput::Key(bytes) => keys.append(bytes),
                QueuedInput::Line(line) => {
                    line.follows_unechoed = self.unechoed;
                    if let due @ Some(_) = line.press(transcript, echoes, keys) {
                        return due;
                    }
                    self.unechoed = line.echoed == 0 && line.owes_echo();
                }
            }
            self.queue.pop_front();
            self.finished += 1;
        }
    }
}

/// Line editors repeat these as they are. What they do with other characters varies.
fn always_echoes(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_control()
}

impl QueuedLine {
    fn observe(&mut self, transcript: &Transcript, echoes: &mut Echoes) {
        let from = self.compared.max(transcript.start());
        self.was_redrawn |= self.echoed > 0 && transcript.moved_back_since(from);
        for (position, &byte) in (from..).zip(transcript.since(from)) {
            if self.echoed == self.sent {
                self.gave_up = false;
                break;
            }
            let due = &self.text[self.echoed..self.sent];
            if let Some(next) = due
                .iter()
                .position(|&sent| sent == byte || always_echoes(sent))
                && due[next] == byte
            {
                self.echoed += next + 1;
                echoes.key_echoed(position, transcript);
            }
        }
        self.compared = transcript.end();
    }

    fn owes_echo(&self) -> bool {
        self.expects_echo
            && self.text[self.echoed..self.sent]
                .iter()
                .copied()
                .any(always_echoes)
    }

    fn pause(&self) -> Duration {
        match self.echoed {
            echoed if echoed == self.sent => Duration::ZERO,
            _ if self.gave_up || !self.owes_echo() => UNPACED,
            0 if self.follows_unechoed => DOUBTFUL_ECHO,
            _ if self.was_redrawn => DOUBTFUL_ECHO,
            0 => FIRST_ECHO,
            _ => NEXT_ECHO,
        }
    }

    /// Gives `None` once Enter is pressed.
    fn press(
        &mut self,
        transcript: &Transcript,
        echoes: &mut Echoes,
        keys: &mut Vec<u8>,
    ) -> Option<Instant> {
        let (now, position) = (Instant::now(), transcript.end());
        let watched = self.expects_echo && !self.text.is_empty();
        match self.last_sent.map(|sent| sent + self.pause()) {
            Some(due) if now < due => return Some(due),
            Some(_) => self.gave_up = self.owes_echo(),
            None if watched => echoes.typing(&self.text, transcript),
            None => {}
        }
        let Some((_, rest)) = self.text[self.sent..].split_first() else {
            if watched {
                echoes.entered(position, !self.owes_echo());
            }
            keys.push(b'\r');
            return None;
        };
        let width = 1 + rest.iter().take_while(|&&byte| byte & 0xc0 == 0x80).count();
        keys.extend_from_slice(&self.text[self.sent..][..width]);
        self.sent += width;
        self.compared = position;
        self.last_sent = Some(now);
        Some(now + self.pause())
    }
}
