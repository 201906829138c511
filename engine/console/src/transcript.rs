//! The recent output of one console, as plain text.

use crate::clean::Cleaner;

/// How much output stays in memory for a lane that has yet to read it.
pub(crate) const WINDOW: usize = 8 << 20;

/// The most that one match may span.
pub(crate) const REACH: usize = 64 << 10;

/// Positions count from the console's first byte, also after old text has been dropped.
#[derive(Default)]
pub(crate) struct Transcript {
    cleaner: Cleaner,
    text: Vec<u8>,
    start: usize,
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
        self.cleaner.clean(raw, &mut self.text);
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

    /// Where the unfinished line begins, at most [`REACH`] ago.
    pub(crate) fn line_start(&self) -> usize {
        let from = self.end().saturating_sub(REACH);
        from + memchr::memrchr(b'\n', self.since(from)).map_or(0, |at| at + 1)
    }

    /// Whether the text before `position` looks like a shell's prompt.
    pub(crate) fn follows_prompt(&self, position: usize) -> bool {
        matches!(
            self.before(position),
            [.., b'#' | b'$' | b'>'] | [.., b'#' | b'$' | b'>' | b'%', b' ']
        )
    }

    pub(crate) fn before(&self, position: usize) -> &[u8] {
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
    match line.len().checked_sub(WIDTH) {
        Some(cut @ 1..) => format!("…{}", String::from_utf8_lossy(&line[cut..])),
        _ => String::from_utf8_lossy(line).into_owned(),
    }
}
