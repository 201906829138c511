//! What one word or string means, and how to fix one that is invalid.

use super::source::{SourceText, is_newline};
use super::tokens::{KdlToken, TokenKind, leading_hashes};
use crate::Diagnostic;
use crate::tree::{Literal, LiteralKind};
use kdl::{KdlEntry, KdlValue};
use smol_str::SmolStr;

fn decode(token: &str) -> Option<KdlValue> {
    KdlEntry::parse(token)
        .ok()
        .map(|entry| entry.value().clone())
}

/// The content of a string with quotes.
pub(super) fn string(token: &str) -> Option<String> {
    decode(token)?.as_string().map(String::from)
}

/// The number that a text spells, if it spells one.
pub(crate) fn number(text: &str) -> Option<KdlValue> {
    let plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
    plain
        .then(|| decode(text))?
        .filter(|value| !value.is_string())
}

pub(super) fn literal(token: KdlToken<'_>, source: &SourceText<'_>) -> Result<Literal, Diagnostic> {
    let (text, kind) = match token.kind {
        TokenKind::Quoted => quoted(token, source)?,
        _ => (
            token.text.into(),
            word(
                token.text,
                source.text[token.range().end..].starts_with('"'),
            )
            .map_err(|(message, help)| source.error(token.range(), message, help))?,
        ),
    };
    Ok(Literal {
        text,
        kind,
        span: source.span(token.range()),
    })
}

fn word(word: &str, before_quote: bool) -> Result<LiteralKind, (String, String)> {
    let refuse = |message: String, help: &str| Err((message, help.into()));
    let is_numeric = || {
        let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
        let digits = unsigned.strip_prefix('.').unwrap_or(unsigned);
        digits.starts_with(|c: char| c.is_ascii_digit())
    };
    match word {
        "#true" | "#false" | "#null" | "#inf" | "#-inf" | "#nan" => Ok(LiteralKind::Keyword),
        "true" | "false" | "null" | "inf" | "-inf" | "nan" => refuse(
            format!("a bare `{word}` is not KDL 2"),
            &format!("write #{word}, or \"{word}\" for the text"),
        ),
        "<<<<<<<" | ">>>>>>>" => refuse(
            "this is the marker of a merge conflict".into(),
            "resolve the conflict",
        ),
        _ if before_quote && word.trim_end_matches('#') == "r" => {
            refuse("a raw string of KDL 2 has no `r`".into(), "write #\"…\"#")
        }
        _ if word.bytes().all(|byte| byte.is_ascii_alphabetic()) => Ok(LiteralKind::Verbatim(0)),
        _ if word.starts_with('#') => refuse(
            format!("`{word}` has no meaning"),
            "a comment begins with `//`, and the keywords are #true and #false",
        ),
        _ if word.starts_with(['\'', '`', '‘', '’', '“', '”', '„', '«', '»', '「', '＂']) => {
            refuse(
                "a string needs straight double quotes".into(),
                "write it as \"text\"",
            )
        }
        _ if word.starts_with(['[', ',', '，']) => refuse(
            "a list has no brackets or commas".into(),
            "part its values with spaces, as in \"a\" \"b\"",
        ),
        _ if word.contains(['｛', '｝', '；', '＝']) => refuse(
            format!("`{word}` has a full-width sign"),
            "type `{`, `}`, `;` and `=` in ASCII, or quote the text",
        ),
        _ if word.starts_with('(') => refuse(
            "a type annotation has no meaning in a target file".into(),
            "remove it, or quote the text",
        ),
        _ if is_numeric() && number(word).is_some() => Ok(LiteralKind::Number),
        _ if is_numeric() || word.contains(['/', '(', ')', '[', ']', '#']) => refuse(
            format!("`{word}` needs quotes"),
            &format!("write \"{word}\""),
        ),
        _ => Ok(LiteralKind::Verbatim(0)),
    }
}

fn quoted(
    token: KdlToken<'_>,
    source: &SourceText<'_>,
) -> Result<(SmolStr, LiteralKind), Diagnostic> {
    let written = token.text;
    let hashes = leading_hashes(written);
    let several_lines = written[hashes..].strip_prefix("\"\"\"");
    if several_lines.is_none() && (hashes > 0 || !written.as_bytes().contains(&b'\\')) {
        return Ok((
            written[hashes + 1..written.len() - hashes - 1].into(),
            LiteralKind::Verbatim(hashes + 1),
        ));
    }
    if let Some(text) = string(written) {
        let kind = LiteralKind::Decoded(brace_offsets(&text, written));
        return Ok((text.into(), kind));
    }
    let error = |at: usize, len: usize, message: &str, help: &str| {
        source.error(token.start + at..token.start + at + len, message, help)
    };
    Err(
        if several_lines.is_some_and(|rest| !rest.starts_with(is_newline)) {
            error(
                hashes,
                3,
                "nothing may follow the opening \"\"\" on its line",
                "begin the text on the next line, with no space after the quotes",
            )
        } else if let Some((at, escape)) = bad_escape(written).filter(|_| hashes == 0) {
            let raw = if several_lines.is_some() {
                "#\"\"\" … \"\"\"#"
            } else {
                "#\"…\"#"
            };
            let help = match escape {
                "\\/" => format!(
                    "KDL 2 writes a plain `/`; to keep the backslash, use a raw string, {raw}"
                ),
                _ => format!(
                    "double the backslash, or use a raw string, {raw}, which has no escapes"
                ),
            };
            error(
                at,
                escape.len(),
                &format!("`{escape}` is not an escape"),
                &help,
            )
        } else {
            error(
                written.len() - hashes - 3,
                3,
                "the closing \"\"\" does not fit the lines above it",
                "put it on a line of its own, and begin every line with at least its very spaces and tabs",
            )
        },
    )
}

fn bad_escape(written: &str) -> Option<(usize, &str)> {
    let mut chars = written.char_indices();
    while let Some((at, _)) = chars.find(|&(_, c)| c == '\\') {
        let (_, escaped) = chars.next()?;
        let good = match escaped {
            'u' => {
                let digits = written[at + 2..]
                    .strip_prefix('{')
                    .and_then(|rest| rest.split_once('}'));
                digits.is_some_and(|(digits, _)| string(&format!("\"\\u{{{digits}}}\"")).is_some())
            }
            _ => escaped.is_whitespace() || "\"\\bfnrts".contains(escaped),
        };
        if !good {
            return Some((at, &written[at..at + 1 + escaped.len_utf8()]));
        }
    }
    None
}

/// Each brace's offset in the text and as written, unless a `\u{…}` spoils the count.
fn brace_offsets(text: &str, written: &str) -> Box<[(usize, usize)]> {
    let offsets = |text: &str| {
        text.match_indices(['{', '}'])
            .map(|(at, _)| at)
            .collect::<Vec<_>>()
    };
    let (decoded, written) = (offsets(text), offsets(written));
    if decoded.len() == written.len() {
        decoded.into_iter().zip(written).collect()
    } else {
        Box::default()
    }
}
