//! Mistakes in target files, each with its place and how to fix it.

use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A range of bytes in a file. The default is nowhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The file's path, relative to the root.
    pub file: Option<Arc<str>>,
    pub start: usize,
    pub len: usize,
}

/// A value and where it was written. The place is not serialised, so it enters no key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spanned<T> {
    pub value: T,
    #[serde(skip)]
    pub span: Span,
}

/// One mistake.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Diagnostic {
    pub message: String,
    pub span: Span,
    /// How to fix it.
    pub help: Option<String>,
    /// Other places that take part, each with a few words.
    pub related: Vec<(Span, String)>,
}

impl Diagnostic {
    /// With no help yet.
    pub fn new(message: impl Into<String>, span: &Span) -> Self {
        Self {
            message: message.into(),
            span: span.clone(),
            help: None,
            related: Vec::new(),
        }
    }

    /// Sets the help.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Adds another place that takes part.
    #[must_use]
    pub fn related(mut self, span: &Span, note: impl Into<String>) -> Self {
        self.related.push((span.clone(), note.into()));
        self
    }

    /// Replaces the help with "did you mean" when one of `known` is close to `word`.
    #[must_use]
    pub fn suggest<S: AsRef<str>>(self, word: &str, known: impl IntoIterator<Item = S>) -> Self {
        /// Comparing takes time and memory by the product of the lengths.
        const LONGEST: usize = 300;
        let length = word.chars().count();
        let most = length.max(3) / 3;
        let closest = known
            .into_iter()
            .filter(|candidate| word.len().max(candidate.as_ref().len()) <= LONGEST)
            .filter(|candidate| candidate.as_ref().chars().count().abs_diff(length) <= most)
            .map(|candidate| (strsim::osa_distance(word, candidate.as_ref()), candidate))
            .filter(|(distance, _)| *distance <= most)
            .min_by_key(|(distance, _)| *distance);
        match closest {
            Some((_, candidate)) => self.help(format!("did you mean `{}`?", candidate.as_ref())),
            None => self,
        }
    }
}
