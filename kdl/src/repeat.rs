//! `-I{{dirs...}}`: a word that is repeated for each word of a list.

use crate::context::ValueContext;
use crate::shell::is_inert;
use crate::{Diagnostic, Placeholder, Span, Text, TextPart};

/// Replaces the part at `list`, and the rest of the word around it, with a list of such words.
/// Returns that list's position.
pub(crate) fn expand(
    parts: &mut Vec<TextPart>,
    list: usize,
    span: &Span,
    context: ValueContext<'_>,
) -> Option<usize> {
    let is_end = |c: char| match context.in_shell {
        true => !is_inert(c),
        false => c.is_whitespace(),
    };
    let mut tail = parts.split_off(list + 1);
    let list = parts.pop()?;
    let (before, after) = (take_end(parts, is_end), take_start(&mut tail, is_end));
    let previous = parts
        .last()
        .and_then(|it| it.literal()?.chars().next_back());
    let next = tail.first().and_then(|it| it.literal()?.chars().next());
    let is_syntax = |c: &char| !c.is_whitespace() && !"\"'`;&|()<>".contains(*c);
    if let Some(c) = previous.into_iter().chain(next).find(is_syntax) {
        let message = format!("a repeated word is plain text, so `{c}` cannot be part of it");
        let help = "loop over the list with `for`, or make the words in a `let`";
        return context
            .report
            .ok(Err(Diagnostic::new(message, span).help(help)));
    }

    let text = |parts| Text {
        parts,
        span: span.clone(),
    };
    let name = match &list {
        TextPart::Variable { name, .. } => name.clone(),
        other => text(vec![other.clone()]).to_string(),
    };
    let affix_bytes = crate::scope::measure(&[text([&before[..], &after].concat())]).0;
    let items = text(vec![list]).split();
    (context.report).charge(affix_bytes.saturating_mul(items.len()), span)?;
    let words = items.into_iter().map(|item| {
        let word = text([&before[..], &item.parts, &after].concat());
        match item.parts[..] {
            // How many words these have is known only when the action runs.
            [
                TextPart::Placeholder(Placeholder::Inputs | Placeholder::Output { .. })
                | TextPart::Repeat { .. }
                | TextPart::Choice { .. },
            ] => text(vec![TextPart::Repeat {
                word,
                list: before.len(),
            }]),
            _ => word,
        }
    });
    let words = words.collect();
    let position = parts.len();
    parts.push(TextPart::Variable { name, words });
    parts.append(&mut tail);
    Some(position)
}

/// Removes and returns what follows the last character that ends a word.
fn take_end(parts: &mut Vec<TextPart>, is_end: impl Fn(char) -> bool + Copy) -> Vec<TextPart> {
    let has_end = |part: &TextPart| part.literal().is_some_and(|text| text.contains(is_end));
    let start = parts.iter().rposition(has_end).map_or(0, |at| at + 1);
    let mut word = Vec::new();
    if let [.., TextPart::Literal(text)] = &mut parts[..start] {
        let kept = text.trim_end_matches(|c| !is_end(c)).len();
        TextPart::push_literal(&mut word, &text.split_off(kept));
    }
    word.extend(parts.drain(start..));
    word
}

/// Removes and returns what comes before the first character that ends a word.
fn take_start(parts: &mut Vec<TextPart>, is_end: impl Fn(char) -> bool + Copy) -> Vec<TextPart> {
    let has_end = |part: &TextPart| part.literal().is_some_and(|text| text.contains(is_end));
    let end = parts.iter().position(has_end).unwrap_or(parts.len());
    let mut word = Vec::from_iter(parts.drain(..end));
    if let Some(TextPart::Literal(text)) = parts.first_mut() {
        let rest = text.split_off(text.find(is_end).unwrap_or_default());
        TextPart::push_literal(&mut word, &std::mem::replace(text, rest));
    }
    word
}
