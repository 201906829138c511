//! A file's text, once it is known to be text that KDL allows.

use crate::{Diagnostic, Span, limits};
use std::ops::Range;
use std::sync::Arc;

const BOM: char = '\u{feff}';

pub(super) struct SourceText<'a> {
    file: Arc<str>,
    pub text: &'a str,
    /// Past the byte order mark.
    pub start: usize,
}

impl<'a> SourceText<'a> {
    pub(super) fn new(path: &str, bytes: &'a [u8]) -> Result<Self, Diagnostic> {
        let mut source = Self {
            file: path.into(),
            text: "",
            start: 0,
        };
        if bytes.len() > limits::FILE_BYTES {
            let message = format!("this file is over {} MiB", limits::FILE_BYTES >> 20);
            return Err(source.error(0..0, message, "split it into several packages"));
        }
        source.text =
            std::str::from_utf8(bytes).map_err(|error| source.not_utf8(error.valid_up_to()))?;
        source.start = if source.text.starts_with(BOM) {
            BOM.len_utf8()
        } else {
            0
        };
        match source.first_forbidden() {
            None => Ok(source),
            Some((at, '\0')) => Err(source.not_utf8(at)),
            Some((at, c)) => Err(source.error(
                at..at + c.len_utf8(),
                format!(
                    "KDL does not allow the invisible character U+{:04X}",
                    u32::from(c)
                ),
                format!("remove it, or in a string, write {}", c.escape_unicode()),
            )),
        }
    }

    fn first_forbidden(&self) -> Option<(usize, char)> {
        // With no early exit, this compiles to vector instructions.
        let may_begin_one = |byte| matches!(byte, 0..=0x08 | 0x0e..=0x1f | 0x7f | 0xe2 | 0xef);
        let bytes = self.text[self.start..].bytes();
        if !bytes.fold(false, |any, byte| any | may_begin_one(byte)) {
            return None;
        }
        let mut chars = self.text.char_indices();
        chars.find(|&(at, c)| is_forbidden(c) && at >= self.start)
    }

    fn not_utf8(&self, at: usize) -> Diagnostic {
        self.error(
            at..at,
            "this file is not UTF-8 text",
            "save it as UTF-8, not as UTF-16 or in a code page",
        )
    }

    pub(super) fn span(&self, range: Range<usize>) -> Span {
        Span {
            file: Some(self.file.clone()),
            start: range.start,
            len: range.len(),
        }
    }

    pub(super) fn error(
        &self,
        range: Range<usize>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        Diagnostic::new(message, &self.span(range)).help(help)
    }
}

/// Control characters, and those that change the direction of text.
fn is_forbidden(c: char) -> bool {
    matches!(c, '\0'..='\x08' | '\x0e'..='\x1f' | '\x7f' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | BOM)
}

/// KDL counts all of these as the end of a line.
pub(super) fn is_newline(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub(super) fn is_blank(c: char) -> bool {
    c.is_whitespace() && !is_newline(c)
}
