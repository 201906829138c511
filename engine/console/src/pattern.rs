//! A compiled pattern, and whether a match of it could still change.

use crate::escapes::EscapeFilter;
use crate::failure::{ConsoleFailure, OrCannot, Result};
use regex::bytes::{Captures, Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};

pub(crate) struct OutputPattern {
    pub(crate) regex: Regex,
    /// As a script would write it.
    pub(crate) shown: String,
    pub(crate) spans_lines: bool,
    is_text: bool,
}

/// What the next character of output could do to a match, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stability {
    Final,
    /// Only punctuation could lengthen it.
    Lengthens,
    /// It could be undone, as by anything after a `$`.
    Vanishes,
    /// A letter or a digit would lengthen it, as after `\d+` or `.*`.
    Grows,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum PatternSource {
    Text(String),
    Regex(String),
}

impl OutputPattern {
    pub(crate) fn new(source: &PatternSource) -> Result<Self> {
        match source {
            // As from a variable that is not set. It would let any guest pass.
            PatternSource::Text(text) | PatternSource::Regex(text) if text.is_empty() => Err(
                ConsoleFailure::new("the pattern is empty, and would match anything"),
            ),
            PatternSource::Text(text) => Self::text(text),
            PatternSource::Regex(regex) => Self::regex(regex),
        }
    }

    pub(crate) fn text(text: &str) -> Result<Self> {
        let mut plain = Vec::new();
        EscapeFilter::default().strip(text.as_bytes(), &mut plain);
        Ok(Self {
            shown: format!("{text:?}"),
            is_text: true,
            ..Self::regex(&regex::escape(&String::from_utf8_lossy(&plain)))?
        })
    }

    pub(crate) fn regex(source: &str) -> Result<Self> {
        let action = format!("use the pattern `{source}`");
        let plain = with_plain_line_ends(source);
        let regex = RegexBuilder::new(&plain)
            .multi_line(true)
            .build()
            .or_cannot(&action)?;
        let mut parser = regex_syntax::ParserBuilder::new().utf8(false).build();
        Ok(Self {
            regex,
            shown: format!("regex=\"{source}\""),
            spans_lines: can_match_newline(&parser.parse(&plain).or_cannot(&action)?),
            is_text: false,
        })
    }

    /// The named groups that took part in a match.
    pub(crate) fn groups(&self, found: &Captures<'_>) -> Vec<(String, String)> {
        (self.regex.capture_names().flatten())
            .filter_map(|name| {
                let value = String::from_utf8_lossy(found.name(name)?.as_bytes());
                Some((name.to_owned(), value.into_owned()))
            })
            .collect()
    }

    /// Tries the match at `start` again with each character that might come next.
    /// White space at its end does not count, so `PASSED\s*$` is final after a line end.
    pub(crate) fn stability(&self, text: &[u8], start: usize) -> Stability {
        if self.is_text {
            return Stability::Final;
        }
        // Enough for `^` and `\b` to see the character before.
        let context = start.min(4);
        let mut probe = text[start - context..].to_vec();
        let length = probe.len();
        let matched = |probe: &[u8]| {
            let found = self.regex.find_at(probe, context)?;
            (found.start() == context).then(|| found.as_bytes().trim_ascii_end().len())
        };
        let now = matched(&probe);
        let last = String::from_utf8_lossy(&text[text.len().saturating_sub(4)..])
            .chars()
            .last();
        let mut stability = Stability::Final;
        for next in (' '..='~').chain(['\n', 'é', '中']).chain(last) {
            probe.truncate(length);
            probe.extend_from_slice(next.encode_utf8(&mut [0; 4]).as_bytes());
            stability = stability.max(match matched(&probe) {
                then if then == now => Stability::Final,
                None => Stability::Vanishes,
                Some(_) if next.is_alphanumeric() => Stability::Grows,
                Some(_) => Stability::Lengthens,
            });
        }
        stability
    }
}

/// The text has no CR, so a pattern's CR or CRLF stands for its line end.
fn with_plain_line_ends(source: &str) -> String {
    let plain = |piece: &str| {
        let piece = piece.replace('\r', r"\r").replace('\n', r"\n");
        piece.replace(r"\r\n", r"\n").replace(r"\r", r"\n")
    };
    if !source.contains('\r') && !source.contains(r"\r") {
        return source.to_owned();
    }
    // An escaped backslash begins no escape.
    source
        .split(r"\\")
        .map(plain)
        .collect::<Vec<_>>()
        .join(r"\\")
}

fn can_match_newline(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.contains(&b'\n'),
        HirKind::Class(Class::Unicode(class)) => class
            .iter()
            .any(|range| (range.start()..=range.end()).contains(&'\n')),
        HirKind::Class(Class::Bytes(class)) => class
            .iter()
            .any(|range| (range.start()..=range.end()).contains(&b'\n')),
        kind => kind.subs().iter().any(can_match_newline),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_may_spell_a_line_end_as_the_wire_does() {
        for source in [r"a\r\nb", "a\r\nb", r"a\r?\nb", r"a\rb", r"[^\r\n]\sb"] {
            assert!(
                OutputPattern::regex(source)
                    .unwrap()
                    .regex
                    .is_match(b"a\nb"),
                "{source}"
            );
        }
        assert!(
            OutputPattern::text(r"C:\root")
                .unwrap()
                .regex
                .is_match(br"C:\root")
        );
    }
}
