//! The one layout of `graph fmt`. It changes only the space between tokens.

use super::literal::string;
use super::source::{SourceText, is_blank};
use super::tokens::{KdlToken, TokenKind, check_words, tokens};
use crate::Diagnostic;

const INDENT: &str = "    ";

/// Indents by four spaces, puts one space between values, and keeps at most one empty line in a
/// row. Comments, line breaks and the spelling of each value stay.
pub fn format(path: &str, bytes: &[u8]) -> Result<String, Vec<Diagnostic>> {
    let source = SourceText::new(path, bytes).map_err(|error| vec![error])?;
    check_words(&source).map_err(|error| vec![error])?;
    super::parser::parse(&source)?;
    let mut layout = Layout::default();
    tokens(&source)
        .flatten()
        .for_each(|token| layout.add(token));
    if !layout.out.is_empty() {
        layout.out.push('\n');
    }
    Ok(layout.out)
}

#[derive(Default)]
struct Layout {
    out: String,
    depth: usize,
    /// The indentation of the line being written.
    indent: usize,
    last: Option<TokenKind>,
    /// The line breaks since `last`.
    newlines: usize,
    /// The line ends in `\`, perhaps with a comment after it.
    continued: bool,
    /// The line ends in `{`, likewise.
    opened: bool,
}

impl Layout {
    fn add(&mut self, token: KdlToken<'_>) {
        if token.kind == TokenKind::Newline {
            self.newlines += 1;
            return;
        }
        self.depth -= usize::from(token.kind == TokenKind::Close);
        match (self.last, token.kind) {
            (None, _) => {}
            _ if self.newlines > 0 => self.break_line(token.kind),
            (
                Some(TokenKind::Equals | TokenKind::Slashdash),
                TokenKind::Word | TokenKind::Quoted | TokenKind::Open,
            )
            | (Some(TokenKind::Word | TokenKind::Quoted), TokenKind::Equals)
            | (Some(TokenKind::Open), TokenKind::Close)
            | (_, TokenKind::Semicolon) => {}
            _ => self.out.push(' '),
        }
        let text = token.text.replace("\r\n", "\n");
        match token.kind {
            TokenKind::Quoted => self.out += &indented(&text, self.indent + 1).unwrap_or(text),
            TokenKind::BlockComment => self.out += &text.replace('\r', "\n"),
            _ => self.out += text.trim_end(),
        }
        self.depth += usize::from(token.kind == TokenKind::Open);
        self.opened =
            token.kind == TokenKind::Open || (self.opened && token.kind == TokenKind::LineComment);
        self.continued |= token.kind == TokenKind::Continuation;
        (self.last, self.newlines) = (Some(token.kind), 0);
    }

    fn break_line(&mut self, next: TokenKind) {
        let continued = std::mem::take(&mut self.continued);
        // After a `\`, an empty line is what ends the node.
        let keeps_gap =
            continued || (!std::mem::take(&mut self.opened) && next != TokenKind::Close);
        self.out += if self.newlines > 1 && keeps_gap {
            "\n\n"
        } else {
            "\n"
        };
        self.indent = self.depth + usize::from(continued && self.newlines == 1);
        self.out += &INDENT.repeat(self.indent);
    }
}

/// A string of several lines, moved sideways as a whole, if that leaves its content the same.
fn indented(written: &str, levels: usize) -> Option<String> {
    let (opening, rest) = written.split_once('\n')?;
    let closing = rest.rsplit('\n').next()?;
    let old = &closing[..closing.len() - closing.trim_start_matches(is_blank).len()];
    let mut moved = String::from(opening);
    for line in rest.split('\n') {
        moved.push('\n');
        if !line.chars().all(is_blank) {
            moved += &INDENT.repeat(levels);
            moved += line.strip_prefix(old)?;
        }
    }
    (opening.ends_with("\"\"\"") && string(&moved) == string(written)).then_some(moved)
}
