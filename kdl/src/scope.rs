//! The variables that a value can see.

use crate::{Placeholder, Span, Text, TextPart};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The words of a `let`, a `param` or a matrix axis.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Variable {
    pub words: Vec<Text>,
    /// Its value before `graph.local.kdl` and `NAME+=value`, if those changed it.
    pub declared: Option<Arc<Variable>>,
    /// About how much memory a copy takes.
    #[serde(skip)]
    pub bytes: usize,
    #[serde(skip)]
    pub depth: usize,
    #[serde(skip)]
    pub state: VariableState,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum VariableState {
    #[default]
    Ready,
    /// Its declaration has a mistake, which its uses need not report again.
    Broken,
    /// It is declared here, below the `let` that is being read.
    Later(Span),
}

impl Variable {
    pub(crate) fn new(words: Vec<Text>) -> Self {
        let (bytes, depth) = measure(&words);
        Self {
            words,
            declared: None,
            bytes,
            depth,
            state: VariableState::Ready,
        }
    }

    pub(crate) fn unusable(state: VariableState) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }
}

/// About how much memory the texts take, and how deeply they nest.
pub(crate) fn measure<'t>(texts: impl IntoIterator<Item = &'t Text>) -> (usize, usize) {
    let (mut bytes, mut depth) = (0, 0);
    for text in texts {
        bytes += size_of::<Text>();
        for part in &text.parts {
            let own = match part {
                TextPart::Literal(text) | TextPart::Variable { name: text, .. } => text.len(),
                TextPart::Placeholder(placeholder) => placeholder_bytes(placeholder),
                TextPart::Choice { cases, .. } => {
                    let bytes =
                        |case: &(Placeholder, _)| size_of_val(case) + placeholder_bytes(&case.0);
                    cases.iter().map(bytes).sum()
                }
                TextPart::Repeat { .. } => 0,
            };
            let (inner_bytes, inner_depth) = measure(part.texts());
            bytes += size_of::<TextPart>() + own + inner_bytes;
            depth = depth.max(inner_depth + 1);
        }
    }
    (bytes, depth)
}

fn placeholder_bytes(placeholder: &Placeholder) -> usize {
    match placeholder {
        Placeholder::Output { label, .. } => label.package.len() + label.name.len(),
        Placeholder::Board { alias, attribute } => alias.len() + attribute.len(),
        Placeholder::Matches { variable, glob } => variable.len() + glob.len(),
        _ => 0,
    }
}

/// One level of variables: the root's, a package's, a template's or a matrix's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Scope {
    variables: BTreeMap<String, Arc<Variable>>,
    outer: Option<Arc<Scope>>,
}

impl Scope {
    pub(crate) fn within(outer: &Arc<Self>) -> Self {
        Self {
            variables: BTreeMap::new(),
            outer: Some(outer.clone()),
        }
    }

    pub(crate) fn define(&mut self, name: &str, variable: impl Into<Arc<Variable>>) {
        self.variables.insert(name.into(), variable.into());
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Variable> {
        self.levels()
            .find_map(|level| level.variables.get(name))
            .map(Arc::as_ref)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.levels()
            .flat_map(|level| level.variables.keys().map(String::as_str))
    }

    fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.outer.as_deref())
    }
}
