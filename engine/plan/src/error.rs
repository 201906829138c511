//! Why there is no plan.

use graph_kdl::{Diagnostic, Span};

/// Why a request or a workspace cannot be planned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The request or a target file is wrong.
    #[error("{}", .0.iter().map(|mistake| &*mistake.message).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Diagnostic>),
    /// A file could not be read, or a program that the planner asks failed.
    #[error("{0}")]
    Infrastructure(String),
}

impl From<Diagnostic> for PlanError {
    fn from(mistake: Diagnostic) -> Self {
        Self::Invalid(vec![mistake])
    }
}

impl From<Vec<Diagnostic>> for PlanError {
    fn from(mistakes: Vec<Diagnostic>) -> Self {
        Self::Invalid(mistakes)
    }
}

impl PlanError {
    /// With each mistake that has no place put at `span`.
    #[must_use]
    pub fn placed(mut self, span: &Span) -> Self {
        if let Self::Invalid(mistakes) = &mut self {
            let unplaced = mistakes.iter_mut().filter(|it| it.span.file.is_none());
            unplaced.for_each(|mistake| mistake.span = span.clone());
        }
        self
    }

    /// Every value, or else every mistake, each once.
    pub fn collect<T>(results: impl IntoIterator<Item = Result<T, Self>>) -> Result<Vec<T>, Self> {
        let results = results.into_iter();
        let mut values = Vec::with_capacity(results.size_hint().0);
        let mut mistakes: Vec<Diagnostic> = Vec::new();
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(Self::Invalid(more)) => mistakes.extend(more),
                Err(error) => return Err(error),
            }
        }
        mistakes.sort_by(|a, b| {
            (&a.span.file, a.span.start, &a.message).cmp(&(&b.span.file, b.span.start, &b.message))
        });
        mistakes.dedup();
        if mistakes.is_empty() {
            Ok(values)
        } else {
            Err(Self::Invalid(mistakes))
        }
    }
}
