//! The recent output of one console, as plain text.

use crate::escapes::{EscapeFilter, Motion};
use std::collections::VecDeque;

/// How much output stays in memory for a lane that has yet to read it.
pub(crate) const WINDOW: usize = 8 << 20;

/// The most that one match may span.
pub(crate) const LONGEST_MATCH: usize = 64 << 10;

/// Echo is only looked for in the latest output.
const MOTIONS_KEPT: usize = 4096;

/// Text that was printed in one go: up to a line end, or to where the cursor moved back.
pub(crate) struct Segment<'a> {
    pub(crate) start: usize,
    pub(crate) text: &'a [u8],
    /// How the cursor got to its start.
    pub(crate) motion: Motion,
    /// Where the next one starts, once this one is finished.
    pub(crate) next: Option<usize>,
}

impl Segment<'_> {
    pub(crate) fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// Positions count from the console's first byte, also after old text has been dropped.
#[derive(Default)]
pub(crate) struct Transcript {
    filter: EscapeFilter,
    text: Vec<u8>,
    start: usize,
    /// By position.
    motions: VecDeque<(usize, Motion)>,
    /// No more will come.
    pub(crate) ended: bool,
}

impl Transcript {
    pub(crate) fn push(&mut self, raw: &[u8]) {
        if self.text.len() > WINDOW + WINDOW / 2 {
            let old = self.text.len() - WINDOW;
            self.text.drain(..old);
            self.start += old;
        }
        self.filter.strip(raw, &mut self.text);
        let new = self.filter.motions.drain(..);
        (self.motions).extend(new.map(|(offset, motion)| (self.start + offset, motion)));
        (self.motions).drain(..self.motions.len().saturating_sub(MOTIONS_KEPT));
    }

    /// The position of [`Self::text`].
    pub(crate) fn start(&self) -> usize {
        self.start
    }

    pub(crate) fn end(&self) -> usize {
        self.start + self.text().len()
    }

    /// What is kept, less a last character that has only partly arrived.
    pub(crate) fn text(&self) -> &[u8] {
        let tail = self.text.len().saturating_sub(3);
        let is_cut = |at: &usize| {
            str::from_utf8(&self.text[*at..])
                .is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
        };
        match (tail..self.text.len()).find(is_cut) {
            Some(cut) if !self.ended => &self.text[..cut],
            _ => &self.text,
        }
    }

    /// What is kept from `position` on.
    pub(crate) fn since(&self, position: usize) -> &[u8] {
        let text = self.text();
        &text[position.saturating_sub(self.start).min(text.len())..]
    }

    /// Where the unfinished line begins, at most [`LONGEST_MATCH`] ago.
    pub(crate) fn line_start(&self) -> usize {
        self.end() - self.line_before(self.end()).len()
    }

    /// The segment that starts at `position`.
    pub(crate) fn segment_at(&self, position: usize) -> Segment<'_> {
        let start = position.max(self.start);
        let first = self.motions.partition_point(|&(at, _)| at < start);
        let mut motions = self.motions.range(first..).peekable();
        let motion = motions.next_if(|&&(at, _)| at == start);
        let limit = (motions.next().map_or(usize::MAX, |&(at, _)| at - start)).min(LONGEST_MATCH);
        let rest = self.since(start);
        let (length, next) = match memchr::memchr(b'\n', &rest[..limit.min(rest.len())]) {
            Some(length) => (length, Some(start + length + 1)),
            None if limit <= rest.len() => (limit, Some(start + limit)),
            None => (rest.len(), None),
        };
        Segment {
            start,
            text: &rest[..length],
            motion: motion.map_or(Motion::LineFeed, |&(_, motion)| motion),
            next,
        }
    }

    pub(crate) fn moved_back_since(&self, position: usize) -> bool {
        self.motions.back().is_some_and(|&(at, _)| at >= position)
    }

    /// The part of its line that precedes `position`, up to [`LONGEST_MATCH`].
    pub(crate) fn line_before(&self, position: usize) -> &[u8] {
        let before = self.before(position);
        let recent = &before[before.len().saturating_sub(LONGEST_MATCH)..];
        &recent[memchr::memrchr(b'\n', recent).map_or(0, |at| at + 1)..]
    }

    /// Whether the text before `position` looks like a shell's prompt.
    pub(crate) fn follows_prompt(&self, position: usize) -> bool {
        matches!(
            self.before(position),
            [.., b'#' | b'$' | b'>'] | [.., b'#' | b'$' | b'>' | b'%', b' ']
        )
    }

    fn before(&self, position: usize) -> &[u8] {
        &self.text[..position.saturating_sub(self.start)]
    }

    /// The line that holds `position`, for a message.
    pub(crate) fn line_at(&self, position: usize) -> String {
        let start = memchr::memrchr(b'\n', self.before(position)).map_or(0, |end| end + 1);
        let line = self.text[start..].split(|&byte| byte == b'\n').next();
        shortened(line.unwrap_or_default())
    }

    /// The last `count` lines, for a message.
    pub(crate) fn last_lines(&self, count: usize) -> Vec<String> {
        let text = self.text().trim_ascii_end();
        if text.is_empty() {
            return Vec::new();
        }
        let lines = text.rsplit(|&byte| byte == b'\n').take(count);
        let mut lines: Vec<String> = lines.map(shortened).collect();
        lines.reverse();
        lines
    }
}

fn shortened(line: &[u8]) -> String {
    const WIDTH: usize = 1000;
    // Before the cut, which might go through a secret.
    let line = graph_process::Secrets::remembered().mask(line, true);
    match line.len().checked_sub(WIDTH) {
        Some(cut @ 1..) => format!("…{}", String::from_utf8_lossy(&line[cut..])),
        _ => String::from_utf8_lossy(&line).into_owned(),
    }
}
