//! Mistakes, with their lines and carets.

use graph_kdl::{Diagnostic, Span};
use std::io::{self, Write};

pub(crate) fn diagnostics(mistakes: &[Diagnostic]) {
    let mut text = String::new();
    for mistake in mistakes {
        text += &format!("error: {}\n{}", mistake.message, place(&mistake.span));
        for (span, note) in &mistake.related {
            text += &format!("note: {note}\n{}", place(span));
        }
        text.extend(mistake.help.iter().map(|help| format!("help: {help}\n")));
    }
    _ = io::stderr().write_all(text.as_bytes());
}

fn place(span: &Span) -> String {
    let Some((file, bytes)) = span
        .file
        .as_ref()
        .and_then(|file| Some((file, std::fs::read(&**file).ok()?)))
    else {
        return String::new();
    };
    let (before, after) = bytes.split_at(span.start.min(bytes.len()));
    let (before, after) = (
        String::from_utf8_lossy(before),
        String::from_utf8_lossy(after),
    );
    let (start, rest) = (
        before.rsplit('\n').next().unwrap_or_default(),
        after.lines().next().unwrap_or_default(),
    );
    let (line, column) = (before.matches('\n').count() + 1, start.chars().count() + 1);
    format!(
        " --> {file}:{line}:{column}\n  | {start}{rest}\n  | {}{}\n",
        " ".repeat(column - 1),
        "^".repeat(span.len.clamp(1, rest.len().max(1)))
    )
}
