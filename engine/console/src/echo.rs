//! Which parts of a console's output only repeat what was typed.
//!
//! Echo is marked and never removed, so a wrong guess cannot tear a word out of a panic message.

use crate::transcript::Transcript;
use memchr::memmem;
use std::collections::VecDeque;
use std::ops::Range;

const MARKS_KEPT: usize = 4096;
const LINES_KEPT: usize = 128;

#[derive(Default)]
pub(crate) struct Echoes {
    marks: VecDeque<Range<usize>>,
    awaited: VecDeque<Awaited>,
}

/// A typed line that may yet come back whole: a busy guest echoes late, and a line editor
/// repeats after its prompt what the terminal has already echoed.
struct Awaited {
    /// With its line end.
    line: Vec<u8>,
    searched: usize,
    /// Where the output stood when Enter was pressed.
    entered: usize,
    echoed: bool,
}

impl Awaited {
    /// Whether the line, met at `position`, is its echo rather than an answer with the same text.
    fn is_echo_at(&self, position: usize, transcript: &Transcript) -> bool {
        let begins_line = transcript.before(position).ends_with(b"\n");
        position < self.entered
            || transcript.follows_prompt(position)
            || (!self.echoed && (begins_line || position == self.entered))
    }

    /// The part of it that has arrived on the unfinished line.
    fn arriving(&self, transcript: &Transcript) -> Option<Range<usize>> {
        let end = transcript.end();
        let first = (end + 1).saturating_sub(self.line.len()).max(self.searched);
        (first..end)
            .find(|&at| {
                self.line.starts_with(transcript.since(at)) && self.is_echo_at(at, transcript)
            })
            .map(|at| at..end)
    }
}

impl Echoes {
    pub(crate) fn mark(&mut self, range: Range<usize>) {
        match self.marks.back_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => push_bounded(&mut self.marks, range, MARKS_KEPT),
        }
    }

    /// Typing of `line` begins while the output stands at `position`.
    pub(crate) fn typing(&mut self, line: &[u8], position: usize) {
        let awaited = Awaited {
            line: [line, b"\n"].concat(),
            searched: position,
            entered: usize::MAX,
            echoed: false,
        };
        push_bounded(&mut self.awaited, awaited, LINES_KEPT);
    }

    /// Enter ends that line. `echoed` says that each of its characters came back.
    pub(crate) fn entered(&mut self, position: usize, echoed: bool) {
        if let Some(awaited) = self.awaited.back_mut() {
            awaited.entered = position;
            awaited.echoed = echoed;
        }
    }

    /// Marks the awaited lines that new output holds.
    pub(crate) fn observe(&mut self, transcript: &Transcript) {
        let mut read_by_shell = 0;
        for (index, awaited) in self.awaited.iter_mut().enumerate() {
            let from = awaited.searched.max(transcript.start());
            for offset in memmem::find_iter(transcript.since(from), &awaited.line) {
                let at = from + offset;
                if awaited.is_echo_at(at, transcript) {
                    push_bounded(&mut self.marks, at..at + awaited.line.len() - 1, MARKS_KEPT);
                    awaited.echoed = true;
                    if transcript.follows_prompt(at) {
                        read_by_shell = index + 1;
                        break;
                    }
                }
            }
            awaited.searched = from.max((transcript.end() + 1).saturating_sub(awaited.line.len()));
        }
        self.awaited.drain(..read_by_shell);
    }

    /// The stretches of echo that overlap `range`.
    pub(crate) fn within(&self, range: Range<usize>, transcript: &Transcript) -> Vec<Range<usize>> {
        let arriving = self
            .awaited
            .iter()
            .filter_map(|awaited| awaited.arriving(transcript));
        (self.marks.iter().cloned().chain(arriving))
            .filter(|mark| mark.start < range.end && range.start < mark.end)
            .collect()
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() == limit {
        queue.pop_front();
    }
    queue.push_back(item);
}
