//! Finds where each word, string and comment of a file ends.

use super::source::{SourceText, is_blank, is_newline};
use crate::{Diagnostic, limits};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TokenKind {
    /// A bare string, a number or a keyword.
    Word,
    /// A string with quotes of any kind.
    Quoted,
    Equals,
    Open,
    Close,
    Semicolon,
    Newline,
    /// `\`, which joins the next line to this one.
    Continuation,
    /// `/-`, which comments out what follows.
    Slashdash,
    LineComment,
    BlockComment,
}

#[derive(Clone, Copy)]
pub(super) struct KdlToken<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub start: usize,
}

impl KdlToken<'_> {
    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// Ends after an error, since nothing tells where an unclosed string was meant to end.
pub(super) fn tokens<'a>(
    source: &'a SourceText<'a>,
) -> impl Iterator<Item = Result<KdlToken<'a>, Diagnostic>> {
    let mut rest = &source.text[source.start..];
    std::iter::from_fn(move || {
        let mut here = std::mem::take(&mut rest);
        here = here.strip_prefix(' ').unwrap_or(here);
        if !here.bytes().next()?.is_ascii_graphic() {
            here = here.trim_start_matches(is_blank);
        }
        let start = source.text.len() - here.len();
        Some(match measure(here, here.chars().next()?) {
            Ok((kind, len)) => {
                rest = &here[len..];
                Ok(KdlToken {
                    kind,
                    text: &here[..len],
                    start,
                })
            }
            Err(Unclosed {
                opening,
                what,
                help,
            }) => Err(source.error(start..start + opening, format!("this {what}"), help)),
        })
    })
}

/// Counts before anything is built. Two bytes are the least that a word and its end take.
pub(super) fn check_words(source: &SourceText<'_>) -> Result<(), Diagnostic> {
    if source.text.len() < 2 * limits::WORDS {
        return Ok(());
    }
    let mut words = tokens(source)
        .flatten()
        .filter(|token| matches!(token.kind, TokenKind::Word | TokenKind::Quoted));
    words.nth(limits::WORDS).map_or(Ok(()), |word| {
        let message = format!("this file has over {} names and values", limits::WORDS);
        Err(source.error(word.range(), message, "split it into several packages"))
    })
}

struct Unclosed {
    opening: usize,
    what: &'static str,
    help: String,
}

#[inline]
fn measure(text: &str, first: char) -> Result<(TokenKind, usize), Unclosed> {
    Ok(match first {
        '"' => (TokenKind::Quoted, quoted(text, 0)?),
        '#' if text[leading_hashes(text)..].starts_with('"') => {
            (TokenKind::Quoted, quoted(text, leading_hashes(text))?)
        }
        '=' => (TokenKind::Equals, 1),
        '{' => (TokenKind::Open, 1),
        '}' => (TokenKind::Close, 1),
        ';' => (TokenKind::Semicolon, 1),
        '\\' => (TokenKind::Continuation, 1),
        '\r' if text.starts_with("\r\n") => (TokenKind::Newline, 2),
        _ if is_newline(first) => (TokenKind::Newline, first.len_utf8()),
        '/' if text.starts_with("/-") => (TokenKind::Slashdash, 2),
        '/' if text.starts_with("//") => (
            TokenKind::LineComment,
            text.find(is_newline).unwrap_or(text.len()),
        ),
        '/' if text.starts_with("/*") => (TokenKind::BlockComment, block_comment(text)?),
        _ => (TokenKind::Word, word(text)),
    })
}

pub(super) fn leading_hashes(text: &str) -> usize {
    text.bytes().take_while(|&byte| byte == b'#').count()
}

/// An unquoted glob or URL stays one word, to be refused, and does not begin a comment.
fn word(text: &str) -> usize {
    let ends = |&(at, c): &(usize, char)| match c {
        '/' => {
            text[at..].starts_with("/* ")
                || (text[at..].starts_with("//") && !text[..at].ends_with(':'))
        }
        _ => c.is_whitespace() || matches!(c, '"' | '=' | '{' | '}' | ';' | '\\'),
    };
    let letters = text.bytes().take_while(u8::is_ascii_lowercase).count();
    let mut rest = (text[letters..].char_indices()).map(|(at, c)| (letters + at, c));
    rest.find(ends).map_or(text.len(), |(at, _)| at)
}

/// With `hashes` before its quotes, it is raw.
fn quoted(text: &str, hashes: usize) -> Result<usize, Unclosed> {
    let quotes = if text[hashes..].starts_with("\"\"\"") {
        3
    } else {
        1
    };
    let opening = hashes + quotes;
    let closes = |rest: &[u8]| {
        let (marks, after) = rest.split_at(quotes.min(rest.len()));
        let after = after.iter().take(hashes).take_while(|&&byte| byte == b'#');
        marks.iter().filter(|&&byte| byte == b'"').count() == quotes && after.count() == hashes
    };
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    let start = opening + text[opening..].bytes().take_while(is_plain).count();
    let mut chars = text[start..].char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        match c {
            '"' if closes(&text.as_bytes()[start + at..]) => return Ok(start + at + opening),
            '\\' if hashes == 0
                && chars
                    .next()
                    .is_some_and(|(_, escaped)| escaped.is_whitespace()) =>
            {
                while chars.next_if(|(_, c)| c.is_whitespace()).is_some() {}
            }
            _ if quotes == 1 && is_newline(c) => break,
            _ => {}
        }
    }
    let closing = "\"".repeat(quotes) + &"#".repeat(hashes);
    Err(match quotes {
        1 => Unclosed {
            opening,
            what: "string is not closed on its line",
            help: format!(
                "close it with {closing}, or put several lines between \"\"\" and \"\"\""
            ),
        },
        _ => Unclosed {
            opening,
            what: "string is never closed",
            help: format!("close it with {closing} on a line of its own"),
        },
    })
}

fn block_comment(text: &str) -> Result<usize, Unclosed> {
    let (mut depth, mut at) = (0, 0);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        match pair {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Ok(at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    let help = "close it with `*/`; comments nest, so a glob's `/*` inside it opens another".into();
    Err(Unclosed {
        opening: 2,
        what: "comment is never closed",
        help,
    })
}
