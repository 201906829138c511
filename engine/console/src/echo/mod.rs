//! Which parts of a console's output only repeat what was typed.
//!
//! Echo is marked and never removed, so a wrong guess cannot tear a word out of a panic message.

mod typed_line;

use crate::transcript::Transcript;
use std::collections::VecDeque;
use std::ops::Range;
use typed_line::TypedLine;

const MARKS_KEPT: usize = 4096;
const LINES_KEPT: usize = 128;

#[derive(Default)]
pub(crate) struct Echoes {
    marks: VecDeque<Range<usize>>,
    /// These count only against a match that holds nothing else.
    doubtful_marks: VecDeque<Range<usize>>,
    /// The typed lines that may still be drawn, oldest first.
    lines: VecDeque<TypedLine>,
    /// The start of the first segment that `lines` have not been compared with.
    compared: usize,
    /// The last prompt that a line was typed at.
    prompt: Vec<u8>,
}

impl Echoes {
    /// Typing of `line` begins now.
    pub(crate) fn typing(&mut self, line: &[u8], transcript: &Transcript) {
        if self.lines.is_empty() {
            self.compared = transcript.line_start();
        }
        let line = TypedLine::new(line, &self.prompt, transcript);
        push_bounded(&mut self.lines, line, LINES_KEPT);
    }

    /// The byte at `position` repeats a key of that line.
    pub(crate) fn key_echoed(&mut self, position: usize, transcript: &Transcript) {
        mark(&mut self.marks, position..position + 1);
        if let Some(line) = self.lines.back_mut().filter(|it| it.first_echo.is_none()) {
            line.first_echo = Some(position);
            let prompt = transcript.line_before(position);
            if !prompt.is_empty() {
                self.prompt = prompt.to_vec();
            }
        }
    }

    /// Enter ends that line. `echoed` says that each of its characters came back.
    pub(crate) fn entered(&mut self, position: usize, echoed: bool) {
        if let Some(line) = self.lines.back_mut() {
            line.entered = position;
            line.echoed = echoed;
        }
    }

    /// Marks the echo in the segments that new output has finished.
    pub(crate) fn observe(&mut self, transcript: &Transcript) {
        while !self.lines.is_empty() {
            let segment = transcript.segment_at(self.compared);
            let Some(next) = segment.next else { return };
            self.compared = next;
            if segment.text.is_empty() {
                continue;
            }
            // A shell reads lines in order, and draws each once after its prompt.
            let read = (self.lines.iter()).position(|line| line.was_read_before(&segment));
            if let Some(read) = read {
                self.lines.drain(..=read);
                self.lines.iter_mut().for_each(TypedLine::forget_if_drawn);
            }
            for line in &mut self.lines {
                match line.advance(&segment, transcript) {
                    Some(echo) if echo.is_doubtful => mark(&mut self.doubtful_marks, echo.place),
                    Some(echo) => mark(&mut self.marks, echo.place),
                    None => {}
                }
            }
        }
    }

    /// The stretches of echo that overlap `range`.
    pub(crate) fn within(&self, range: Range<usize>, transcript: &Transcript) -> Vec<Range<usize>> {
        let unfinished = (!self.lines.is_empty()).then(|| transcript.segment_at(self.compared));
        let arriving = unfinished.iter().flat_map(|segment| {
            let read = (self.lines.iter()).position(|line| line.was_read_before(segment));
            let lines = self.lines.iter().skip(read.map_or(0, |read| read + 1));
            lines.filter_map(|line| line.echo_in(segment, transcript))
        });
        let holds_all = |mark: &Range<usize>| mark.start <= range.start && range.end <= mark.end;
        let arriving = arriving.filter(|echo| !echo.is_doubtful || holds_all(&echo.place));
        let doubtful = self.doubtful_marks.iter().filter(|it| holds_all(it));
        (self.marks.iter().chain(doubtful).cloned())
            .chain(arriving.map(|echo| echo.place))
            .filter(|mark| mark.start < range.end && range.start < mark.end)
            .collect()
    }
}

/// Adds a stretch, joined with the latest ones that it touches.
fn mark(marks: &mut VecDeque<Range<usize>>, mut new: Range<usize>) {
    while let Some(last) = marks.pop_back_if(|last| last.start <= new.end && new.start <= last.end)
    {
        new = last.start.min(new.start)..last.end.max(new.end);
    }
    push_bounded(marks, new, MARKS_KEPT);
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() == limit {
        queue.pop_front();
    }
    queue.push_back(item);
}

#[cfg(test)]
mod tests;
