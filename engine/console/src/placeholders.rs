//! Filling the placeholders of a session's strings.

use crate::failure::{ConsoleFailure, Result};
use crate::pattern::PatternSource;
use graph_kdl::console::PatternSpec;
use graph_kdl::{Placeholder, Text, TextPart};
use std::collections::BTreeMap;

/// Recorded values, by name.
pub(crate) type RecordedValues = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub(crate) struct Placeholders<'a> {
    pub(crate) known: &'a [(Placeholder, Vec<String>)],
    pub(crate) recorded: &'a RecordedValues,
}

impl Placeholders<'_> {
    fn value(&self, placeholder: &Placeholder) -> Option<Vec<String>> {
        match placeholder {
            Placeholder::Recorded(name) => Some(vec![self.recorded.get(name)?.clone()]),
            _ => Some(
                self.known
                    .iter()
                    .find(|(it, _)| it == placeholder)?
                    .1
                    .clone(),
            ),
        }
    }

    pub(crate) fn words(&self, texts: &[Text]) -> Result<Vec<String>> {
        for placeholder in texts.iter().flat_map(Text::placeholders) {
            if let Placeholder::Recorded(name) = placeholder
                && !self.recorded.contains_key(name)
            {
                return Err(ConsoleFailure::new(format!(
                    "nothing has been recorded as `{name}` yet; `set {name}=\"…\"` gives it a first value"
                )));
            }
        }
        let fill = |placeholder: &Placeholder| self.value(placeholder).unwrap_or_default();
        Ok(texts.iter().flat_map(|text| text.words(&fill)).collect())
    }

    pub(crate) fn string(&self, text: &Text) -> Result<String> {
        Ok(self.words(std::slice::from_ref(text))?.join(" "))
    }

    pub(crate) fn optional(&self, text: &Option<Text>) -> Result<Option<String>> {
        text.as_ref().map(|text| self.string(text)).transpose()
    }

    pub(crate) fn pattern(&self, pattern: &PatternSpec) -> Result<PatternSource> {
        match pattern {
            PatternSpec::Text(text) => self.string(text).map(PatternSource::Text),
            PatternSpec::Regex(text) => self.regex(text).map(PatternSource::Regex),
        }
    }

    /// As a regular expression, in which what fills a placeholder matches only itself.
    fn regex(&self, text: &Text) -> Result<String> {
        let part = |part: &TextPart| match part {
            TextPart::Literal(source) => Ok(source.clone()),
            TextPart::Variable { words, .. } => {
                let words: Result<Vec<_>> = words.iter().map(|word| self.regex(word)).collect();
                Ok(words?.join(" "))
            }
            _ => {
                let alone = Text {
                    parts: vec![part.clone()],
                    ..Text::default()
                };
                Ok(regex::escape(&self.string(&alone)?))
            }
        };
        text.parts.iter().map(part).collect()
    }
}
