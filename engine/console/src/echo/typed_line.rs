//! Follows one typed line through the ways in which a terminal or a line editor draws it.
//!
//! A line may be drawn twice: by the terminal as it is typed ahead, and by the shell after its
//! prompt. At the terminal's width, a drawing wraps to a new row, scrolls sideways behind a `<`,
//! or moves the cursor back and repeats the row with its prompt. Editors pad with spaces as they
//! do so, which is why white space is left out of every comparison here.

use crate::escapes::Motion;
use crate::transcript::{Segment, Transcript};
use memchr::memmem;
use std::ops::Range;

/// No terminal wraps a row that is shorter than this.
const NARROWEST_TERMINAL: usize = 20;
/// A row may end with fewer of a line's first characters by chance.
const CHANCE: usize = 8;

pub(super) struct TypedLine {
    /// Without white space.
    text: Vec<u8>,
    /// The length of the white space that it began with.
    indent: usize,
    /// The prompt that an earlier line was typed at, which may look like no other.
    known_prompt: Vec<u8>,
    /// Where the output stood at the first key.
    began: usize,
    /// Where the first key came back.
    pub(super) first_echo: Option<usize>,
    /// Where the output stood at Enter.
    pub(super) entered: usize,
    /// All of it has come back once.
    pub(super) echoed: bool,
    drawing: Option<LineDrawing>,
}

/// One appearance of the line in the output, which may still go on.
#[derive(Clone)]
struct LineDrawing {
    /// What stands before the line on its row, without white space.
    prompt: Vec<u8>,
    /// A shell is drawing it, so it will not appear again.
    by_shell: bool,
    /// The `prompt` is of no known form, and may be the start of an answer that quotes the line.
    is_doubtful: bool,
    /// Absent at first, and after other output came in between.
    progress: Option<EchoProgress>,
}

#[derive(Clone, Copy)]
struct EchoProgress {
    /// Where this unbroken echo starts in the output.
    start: usize,
    /// How much of the line it has reached.
    drawn: usize,
}

/// A stretch of the output that repeats a line.
pub(super) struct Echo {
    pub(super) place: Range<usize>,
    /// It may be part of an answer.
    pub(super) is_doubtful: bool,
}

impl TypedLine {
    pub(super) fn new(line: &[u8], known_prompt: &[u8], transcript: &Transcript) -> Self {
        let began = transcript.end();
        Self {
            text: visible(line).collect(),
            indent: line.len() - line.trim_ascii_start().len(),
            known_prompt: known_prompt.to_vec(),
            began,
            first_echo: None,
            entered: usize::MAX,
            echoed: false,
            drawing: Some(LineDrawing {
                prompt: visible(transcript.line_before(began)).collect(),
                by_shell: false,
                is_doubtful: false,
                progress: None,
            }),
        }
    }

    /// Whether a shell finished drawing the line just before this segment.
    pub(super) fn was_read_before(&self, segment: &Segment<'_>) -> bool {
        self.is_drawn_by_shell() && self.drawing_at(segment).is_none()
    }

    /// An earlier line with the same text has claimed the drawing that this one followed.
    pub(super) fn forget_if_drawn(&mut self) {
        if self.is_drawn_by_shell() {
            self.drawing = None;
        }
    }

    /// Takes in a finished segment, and gives the echo that ends in it.
    pub(super) fn advance(
        &mut self,
        segment: &Segment<'_>,
        transcript: &Transcript,
    ) -> Option<Echo> {
        let (drawing, echo) = self.follow(segment, transcript);
        self.echoed |= drawing.as_ref().is_some_and(|it| self.is_complete(it));
        self.drawing = drawing;
        echo
    }

    /// The echo that ends in a segment which may still grow.
    pub(super) fn echo_in(&self, segment: &Segment<'_>, transcript: &Transcript) -> Option<Echo> {
        self.follow(segment, transcript).1
    }

    /// No prompt stood before it, so a shell may draw it again after one that has yet to be seen.
    fn is_typed_ahead(&self, transcript: &Transcript) -> bool {
        let start = self.first_echo.unwrap_or(self.began);
        transcript.line_before(start).is_empty()
    }

    fn is_complete(&self, drawing: &LineDrawing) -> bool {
        (drawing.progress).is_some_and(|progress| progress.drawn == self.text.len())
    }

    fn is_drawn_by_shell(&self) -> bool {
        (self.drawing.as_ref()).is_some_and(|it| it.by_shell && self.is_complete(it))
    }

    /// The drawing, unless it ended before this segment. It ends at the first new row after Enter,
    /// except where that row may hold the rest of the line.
    fn drawing_at(&self, segment: &Segment<'_>) -> Option<&LineDrawing> {
        let is_new_row = match segment.motion {
            Motion::LineFeed | Motion::LineFeedAndBack => true,
            Motion::Return => !segment.text.starts_with(b"<"),
            Motion::Back => false,
        };
        let is_past = is_new_row && segment.start >= self.entered && segment.start > self.began;
        (self.drawing.as_ref())
            .filter(|it| !is_past || (it.progress.is_some() && !self.is_complete(it)))
    }

    /// The drawing after this segment, and the echo that ends in the segment.
    fn follow(
        &self,
        segment: &Segment<'_>,
        transcript: &Transcript,
    ) -> (Option<LineDrawing>, Option<Echo>) {
        let current = self.drawing_at(segment);
        if segment.text.trim_ascii().is_empty() || segment.end() <= self.began {
            return (current.cloned(), None);
        }
        let next = (current.filter(|_| segment.start >= self.began))
            .and_then(|drawing| self.continued(drawing, segment))
            .or_else(|| self.started(segment, transcript))
            .or_else(|| self.started_scrolled(segment));
        if let Some(LineDrawing {
            progress: Some(progress),
            is_doubtful,
            ..
        }) = next
        {
            let place = progress.start..segment.end();
            return (next, Some(Echo { place, is_doubtful }));
        }
        let Some(drawing) = current else {
            return (None, None);
        };
        // An editor may redraw the line with changes, as with a hint after it.
        let prompt = (segment.motion == Motion::Back && segment.start >= self.began)
            .then(|| length_of(&drawing.prompt, segment.text))
            .flatten();
        let interrupted = LineDrawing {
            progress: None,
            ..drawing.clone()
        };
        let echo = prompt.map(|length| Echo {
            place: segment.start..segment.start + length,
            is_doubtful: drawing.is_doubtful,
        });
        (Some(interrupted), echo)
    }

    /// The segment is the next row of the line, or draws a part of it again.
    fn continued(&self, drawing: &LineDrawing, segment: &Segment<'_>) -> Option<LineDrawing> {
        let drawn = if segment.motion == Motion::LineFeed {
            let drawn = drawing.progress?.drawn;
            drawn + prefix_length(segment.text, &self.text[drawn..])?
        } else {
            let row = [&drawing.prompt[..], &self.text].concat();
            end_of_part(segment.text, &row)?.saturating_sub(drawing.prompt.len())
        };
        let start = drawing.progress.map_or(segment.start, |it| it.start);
        Some(LineDrawing {
            progress: Some(EchoProgress { start, drawn }),
            ..drawing.clone()
        })
    }

    /// The segment ends with the line's beginning, at a place where an echo can start.
    fn started(&self, segment: &Segment<'_>, transcript: &Transcript) -> Option<LineDrawing> {
        memchr::memchr_iter(*self.text.first()?, segment.text).find_map(|offset| {
            let before = &segment.text[..offset.checked_sub(self.indent)?];
            let start = Some(segment.start + before.len()).filter(|&it| it >= self.began)?;
            let by_shell = transcript.follows_prompt(start)
                || (!self.known_prompt.is_empty() && before.ends_with(&self.known_prompt));
            let is_late = !self.echoed && (before.is_empty() || start == self.entered);
            let is_doubtful =
                !(by_shell || is_late || start == self.began || Some(start) == self.first_echo);
            if is_doubtful && !(may_be_prompt(before) && self.is_typed_ahead(transcript)) {
                return None;
            }
            let drawn = prefix_length(&segment.text[offset..], &self.text)?;
            // A short row that holds only a part is an answer which begins as the command does.
            let is_answer = drawn < self.text.len()
                && start >= self.entered
                && segment.next.is_some()
                && (segment.text.len() < NARROWEST_TERMINAL || is_doubtful && drawn < CHANCE);
            (!is_answer).then(|| LineDrawing {
                prompt: visible(before).collect(),
                by_shell,
                is_doubtful,
                progress: Some(EchoProgress { start, drawn }),
            })
        })
    }

    /// An editor that scrolls sideways shows only the end of a long line that was typed ahead.
    fn started_scrolled(&self, segment: &Segment<'_>) -> Option<LineDrawing> {
        if !matches!(segment.motion, Motion::Return | Motion::Back) || segment.text[0] != b'<' {
            return None;
        }
        Some(LineDrawing {
            prompt: Vec::new(),
            by_shell: true,
            is_doubtful: false,
            progress: Some(EchoProgress {
                start: segment.start,
                drawn: end_of_part(segment.text, &self.text)?,
            }),
        })
    }
}

/// Such as `board: ` or `(dbg) `, but not `got `, `value=` or the `<` before a scrolled line.
fn may_be_prompt(text: &[u8]) -> bool {
    let last = text.trim_ascii_end().last();
    !text.starts_with(b"<")
        && last.is_some_and(|it| !it.is_ascii_alphanumeric() && !b",=".contains(it))
}

fn visible(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().copied().filter(|it| !it.is_ascii_whitespace())
}

/// How much of `line` the output shows, if it shows nothing else.
fn prefix_length(output: &[u8], line: &[u8]) -> Option<usize> {
    visible(output).try_fold(0, |count, byte| {
        (line.get(count) == Some(&byte)).then_some(count + 1)
    })
}

/// How many bytes at the start of the output show all of `prompt`.
fn length_of(prompt: &[u8], output: &[u8]) -> Option<usize> {
    let mut offsets = (0..output.len()).filter(|&at| !output[at].is_ascii_whitespace());
    let length = offsets.nth(prompt.len().checked_sub(1)?)? + 1;
    prefix_length(&output[..length], prompt).map(|_| length)
}

/// Where in `row` the output's last occurrence ends. Editors put `<` and `>` where they cut a line.
fn end_of_part(output: &[u8], row: &[u8]) -> Option<usize> {
    let output: Vec<u8> = visible(output).collect();
    let find = |part: &[u8]| Some(memmem::rfind(row, part)? + part.len());
    let cut = output.strip_prefix(b"<").unwrap_or(&output);
    let cut = match cut {
        [rest @ .., b'<' | b'>'] => rest,
        _ => cut,
    };
    find(&output).or_else(|| find(cut))
}
