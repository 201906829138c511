//! Here-documents. A quoted one with a value in it becomes an unquoted one, with its text escaped.

use super::ScriptItem::{self, Char, Value};
use super::lexer::{Lexer, Quoting, ends_word};
use std::ops::Range;

pub(super) struct Heredoc {
    delimiter: String,
    /// Where the delimiter stands in the output.
    written: Range<usize>,
    quoted: bool,
    /// `<<-`
    strips_tabs: bool,
}

impl<'a> Lexer<'a, '_> {
    /// After `<<`.
    pub(super) fn heredoc_operator(&mut self) {
        let strips_tabs = self.copy('-');
        while self.copy(' ') || self.copy('\t') {}
        let start = self.out.len();
        let (mut delimiter, mut quote, mut quoted) = (String::new(), None, false);
        while let Some(&Char(c)) = self
            .rest
            .first()
            .filter(|&item| quote.is_some() || !ends_word(Some(item)))
        {
            self.copy(c);
            quoted |= matches!(c, '\'' | '"' | '\\');
            match (c, quote, self.rest.first()) {
                ('\'' | '"', None, _) => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                ('\\', None, Some(&Char(next))) => {
                    self.copy(next);
                    delimiter.push(next);
                }
                _ => delimiter.push(c),
            }
        }
        self.heredocs.push(Heredoc {
            delimiter,
            written: start..self.out.len(),
            quoted,
            strips_tabs,
        });
    }

    /// After a newline.
    pub(super) fn heredoc_bodies(&mut self) {
        let mut renamed = Vec::new();
        for heredoc in std::mem::take(&mut self.heredocs) {
            let (body, last_line) = self.split_body(&heredoc);
            if !body.iter().any(|item| matches!(item, Value(_))) {
                self.copy_plain(body);
                self.copy_plain(last_line);
            } else if heredoc.quoted {
                renamed.push((heredoc.written, self.unquote(body)));
            } else {
                let after = std::mem::replace(&mut self.rest, body);
                while !self.rest.is_empty() {
                    self.expanding(Quoting::Heredoc);
                }
                self.rest = after;
                self.copy_plain(last_line);
            }
        }
        for (written, delimiter) in renamed.into_iter().rev() {
            self.out.replace_range(written, &delimiter);
        }
    }

    /// Takes the body and the line that ends it.
    fn split_body(&mut self, heredoc: &Heredoc) -> (&'a [ScriptItem<'a>], &'a [ScriptItem<'a>]) {
        let (whole, mut len, mut continued) = (self.rest, 0, false);
        for line in whole.split_inclusive(|item| *item == Char('\n')) {
            let text = line.strip_suffix(&[Char('\n')]).unwrap_or(line);
            let stripped = text
                .iter()
                .copied()
                .skip_while(|item| heredoc.strips_tabs && *item == Char('\t'));
            if !continued && stripped.eq(heredoc.delimiter.chars().map(Char)) {
                self.rest = &whole[len + line.len()..];
                return (&whole[..len], line);
            }
            let backslashes = text
                .iter()
                .rev()
                .take_while(|item| **item == Char('\\'))
                .count();
            continued = !heredoc.quoted && backslashes % 2 == 1;
            len += line.len();
        }
        self.rest = &[];
        (whole, &[])
    }

    /// Writes a quoted body as an unquoted one, and gives its new delimiter.
    fn unquote(&mut self, body: &[ScriptItem<'_>]) -> String {
        let mut text = String::new();
        for item in body {
            match *item {
                Char(c @ ('\\' | '$' | '`')) => text.extend(['\\', c]),
                Char(c) => text.push(c),
                Value(words) => text += &self.values.variable(&words.join(" ")),
            }
        }
        let mut delimiter = String::from("GRAPH_END");
        while text.contains(&delimiter) {
            delimiter = delimiter.repeat(2);
        }
        let newline = if text.ends_with('\n') { "" } else { "\n" };
        self.out += &format!("{text}{newline}{delimiter}\n");
        delimiter
    }
}
