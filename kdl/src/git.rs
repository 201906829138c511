//! `{{git.commit}}` and `{{git.describe}}`.
//!
//! They are read as attributes of a board called `git`, and get their values only inside a target
//! that needs no such board. So a `let` that no target uses never starts git.

use crate::{GitValue, Loader, Placeholder, Span, Spanned, Text, TextPart};
use std::cell::OnceCell;

pub(crate) const ALIAS: &str = "git";

/// Git's values for one target.
pub(crate) struct Git<'a> {
    loader: &'a dyn Loader,
    error: OnceCell<Spanned<String>>,
}

impl<'a> Git<'a> {
    pub(crate) fn new(loader: &'a dyn Loader) -> Self {
        Self {
            loader,
            error: OnceCell::new(),
        }
    }

    /// Why a value was missing. Only that target fails, so that the rest of its package still
    /// builds from a tarball.
    pub(crate) fn take_error(&mut self) -> Option<Spanned<String>> {
        self.error.take()
    }

    /// Turns each of git's placeholders in `part` into a variable that holds its value.
    pub(crate) fn fill(&self, part: &mut TextPart, span: &Span) {
        let (alias, attribute) = match part {
            TextPart::Placeholder(Placeholder::Board { alias, attribute }) => {
                (alias.as_str(), attribute.as_str())
            }
            _ => {
                let inner = part.texts_mut().flat_map(|text| &mut text.parts);
                return inner.for_each(|part| self.fill(part, span));
            }
        };
        let asked = match (alias, attribute) {
            (ALIAS, "commit") => GitValue::Commit,
            (ALIAS, "describe") => GitValue::Describe,
            _ => return,
        };
        let name = format!("{ALIAS}.{attribute}");
        let value = self.loader.git(asked).unwrap_or_else(|why| {
            _ = self.error.set(Spanned {
                value: format!("`{{{{{name}}}}}` has no value: {why}"),
                span: span.clone(),
            });
            "unknown".into()
        });
        *part = TextPart::Variable {
            name,
            words: vec![Text::literal(value)],
        };
    }
}
