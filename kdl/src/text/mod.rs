//! Strings with `{{ }}` in them.

mod part;

pub(crate) use part::BUILT_IN;
pub use part::{Placeholder, TextPart};

use crate::Span;
use part::joined;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Hides a part while the text around it is edited. No path or argument can hold it.
const MASK: &str = "\0";

/// A string whose variables are known and whose placeholders the runner fills.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub parts: Vec<TextPart>,
    #[serde(skip)]
    pub span: Span,
}

impl Text {
    /// Plain text that has no place.
    pub fn literal(text: impl Into<String>) -> Self {
        Self {
            parts: vec![TextPart::Literal(text.into())],
            span: Span::default(),
        }
    }

    /// The text as it was typed, if it has no `{{ }}`.
    pub(crate) fn as_literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [only] => only.literal(),
            _ => None,
        }
    }

    /// The placeholders in it, those inside variables and inside other placeholders too.
    pub fn placeholders(&self) -> Vec<&Placeholder> {
        let mut placeholders = Vec::new();
        self.visit_placeholders(&mut |placeholder| placeholders.push(placeholder));
        placeholders
    }

    pub(crate) fn visit_placeholders<'t>(&'t self, visit: &mut dyn FnMut(&'t Placeholder)) {
        for part in &self.parts {
            match part {
                TextPart::Literal(_) => continue,
                TextPart::Placeholder(placeholder) => visit(placeholder),
                TextPart::Choice { cases, .. } => cases.iter().for_each(|(test, _)| visit(test)),
                TextPart::Variable { .. } | TextPart::Repeat { .. } => {}
            }
            part.texts()
                .for_each(|inner| inner.visit_placeholders(visit));
        }
    }

    /// As arguments: a list that is the whole text gives one for each of its words.
    pub fn words(&self, fill: &dyn Fn(&Placeholder) -> Vec<String>) -> Vec<String> {
        match self.parts.as_slice() {
            [only] => only.words(fill),
            _ => vec![self.string(fill)],
        }
    }

    /// As one string, with a space between the words of a list.
    pub fn string(&self, fill: &dyn Fn(&Placeholder) -> Vec<String>) -> String {
        joined(&self.parts, fill)
    }

    /// The string, if it has no placeholders.
    pub fn plain(&self) -> Option<String> {
        self.placeholders()
            .is_empty()
            .then(|| self.string(&|_| Vec::new()))
    }

    /// The variables in it, those inside variables too, with their words.
    pub fn variables(&self) -> Vec<(&str, &[Text])> {
        let mut variables = Vec::new();
        for part in &self.parts {
            if let TextPart::Variable { name, words } = part {
                variables.push((name.as_str(), words.as_slice()));
            }
            if !matches!(part, TextPart::Literal(_) | TextPart::Placeholder(_)) {
                variables.extend(part.texts().flat_map(Self::variables));
            }
        }
        variables
    }

    /// One text for each word of a list that is the whole text, all at this text's place.
    pub(crate) fn split(mut self) -> Vec<Self> {
        let [TextPart::Variable { words, .. }] = self.parts.as_mut_slice() else {
            return vec![self];
        };
        let words = std::mem::take(words).into_iter().flat_map(Self::split);
        words
            .map(|word| Self {
                span: self.span.clone(),
                ..word
            })
            .collect()
    }

    /// With each variable replaced by its words, which is wrong for a script alone.
    pub(crate) fn flatten(self) -> Self {
        if self.as_literal().is_some_and(|text| !text.is_empty()) {
            return self;
        }
        let mut parts = Vec::new();
        self.flatten_into(&mut parts);
        Self { parts, ..self }
    }

    /// The literal text that it begins with, which may be only the start of a longer one.
    pub(crate) fn literal_prefix(&self) -> &str {
        match self.parts.first() {
            Some(TextPart::Literal(text)) => text,
            _ => "",
        }
    }

    /// A string in which `MASK` stands for each part that is no literal.
    pub(crate) fn masked(&self) -> String {
        let pieces = self.parts.iter().map(|part| match part {
            TextPart::Literal(text) => text,
            _ => MASK,
        });
        pieces.collect()
    }

    /// Texts made from pieces of [`Self::masked`], with the hidden parts put back in their order.
    pub(crate) fn unmask(&self, strings: &[String]) -> Vec<Self> {
        let mut hidden = (self.parts.iter()).filter(|part| !matches!(part, TextPart::Literal(_)));
        let restore = |masked: &String| {
            let mut parts = Vec::new();
            for (index, piece) in masked.split(MASK).enumerate() {
                if index > 0 {
                    parts.extend(hidden.next().cloned());
                }
                TextPart::push_literal(&mut parts, piece);
            }
            parts.shrink_to_fit();
            let span = self.span.clone();
            Self { parts, span }
        };
        strings.iter().map(restore).collect()
    }

    fn flatten_into(&self, parts: &mut Vec<TextPart>) {
        for part in &self.parts {
            match part {
                TextPart::Literal(text) => TextPart::push_literal(parts, text),
                TextPart::Placeholder(_) | TextPart::Choice { .. } => parts.push(part.clone()),
                TextPart::Repeat { word, .. } => word.flatten_into(parts),
                TextPart::Variable { words, .. } => {
                    for (index, word) in words.iter().enumerate() {
                        TextPart::push_literal(parts, if index > 0 { " " } else { "" });
                        word.flatten_into(parts);
                    }
                }
            }
        }
    }
}

/// As its author would write it, with each variable replaced by its words.
impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        self.flatten_into(&mut parts);
        parts.iter().try_for_each(|part| match part {
            TextPart::Literal(text) => f.write_str(&text.replace("{{", r#"{{"{{"}}"#)),
            TextPart::Placeholder(placeholder) => placeholder.fmt(f),
            TextPart::Choice { cases, .. } => cases.iter().take(1).try_for_each(|it| it.0.fmt(f)),
            TextPart::Variable { .. } | TextPart::Repeat { .. } => Ok(()),
        })
    }
}
