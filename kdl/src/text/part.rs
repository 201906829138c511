//! The parts of a [`Text`]. A placeholder is filled when an action is due.

use crate::{Label, Text};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The placeholders that have a fixed name.
pub(crate) const BUILT_IN: [(&str, Placeholder); 6] = [
    ("out", Placeholder::Out),
    ("inputs", Placeholder::Inputs),
    ("root", Placeholder::Root),
    ("file", Placeholder::File),
    ("dir", Placeholder::Dir),
    ("stem", Placeholder::Stem),
];

/// A stretch of a [`Text`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextPart {
    /// What the author typed. In a script, this alone is shell syntax.
    Literal(String),
    /// A `let`, a template's `param` or a matrix axis, with its words.
    Variable {
        name: String,
        words: Vec<Text>,
    },
    Placeholder(Placeholder),
    /// `-I{{inputs...}}`: `word`, once for each word of its part at the position `list`.
    Repeat {
        word: Text,
        list: usize,
    },
    /// `let … for=`: the words of the last case whose [`Placeholder::Matches`] is filled.
    Choice {
        cases: Vec<(Placeholder, Vec<Text>)>,
        default: Vec<Text>,
    },
}

/// What is known only when an action is about to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placeholder {
    Out,
    Inputs,
    Root,
    File,
    Dir,
    Stem,
    /// Another target's output folder, or those of its outputs that a glob names.
    Output {
        label: Label,
        glob: Option<Text>,
    },
    /// `{{dut.serial}}`: an attribute of the board held under that alias.
    Board {
        alias: String,
        attribute: String,
    },
    /// A value that a console script recorded.
    Recorded(String),
    /// The file of an `each` if it matches the glob of a `let … for=`, and else nothing.
    Matches {
        variable: String,
        glob: String,
    },
}

impl Placeholder {
    /// Whether it is `{{file}}`, `{{dir}}` or `{{stem}}`.
    pub fn is_per_file(&self) -> bool {
        matches!(self, Self::File | Self::Dir | Self::Stem)
    }
}

/// With its braces.
impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{{")?;
        match self {
            Self::Output { label, glob: None } => label.fmt(f),
            Self::Output {
                label,
                glob: Some(glob),
            } => write!(f, "{label}/{glob}"),
            Self::Board { alias, attribute } => write!(f, "{alias}.{attribute}"),
            Self::Recorded(name) | Self::Matches { variable: name, .. } => f.write_str(name),
            _ => BUILT_IN
                .iter()
                .filter(|(_, placeholder)| placeholder == self)
                .try_for_each(|(name, _)| f.write_str(name)),
        }?;
        f.write_str("}}")
    }
}

/// With a space between the words of a list.
pub(crate) fn joined(parts: &[TextPart], fill: &dyn Fn(&Placeholder) -> Vec<String>) -> String {
    let mut string = String::new();
    for part in parts {
        match part {
            TextPart::Literal(text) => string += text,
            _ => string += &part.words(fill).join(" "),
        }
    }
    string
}

impl TextPart {
    pub(crate) fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// The texts directly inside it.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &Text> {
        let (own, cases): (&[Text], &[_]) = match self {
            Self::Variable { words, .. } => (words, &[]),
            Self::Placeholder(Placeholder::Output { glob, .. }) => (glob.as_slice(), &[]),
            Self::Repeat { word, .. } => (std::slice::from_ref(word), &[]),
            Self::Choice { cases, default } => (default, cases),
            Self::Literal(_) | Self::Placeholder(_) => (&[], &[]),
        };
        own.iter().chain(cases.iter().flat_map(|(_, words)| words))
    }

    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        let (own, cases): (&mut [Text], &mut [_]) = match self {
            Self::Variable { words, .. } => (words, &mut []),
            Self::Placeholder(Placeholder::Output { glob, .. }) => (glob.as_mut_slice(), &mut []),
            Self::Repeat { word, .. } => (std::slice::from_mut(word), &mut []),
            Self::Choice { cases, default } => (default, cases),
            Self::Literal(_) | Self::Placeholder(_) => (&mut [], &mut []),
        };
        (own.iter_mut()).chain(cases.iter_mut().flat_map(|(_, words)| words))
    }

    /// Adds text, to the last part if that is a literal too.
    pub(crate) fn push_literal(parts: &mut Vec<Self>, text: &str) {
        match parts.last_mut() {
            Some(Self::Literal(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => parts.push(Self::Literal(text.into())),
        }
    }

    pub(crate) fn words(&self, fill: &dyn Fn(&Placeholder) -> Vec<String>) -> Vec<String> {
        match self {
            Self::Literal(text) => vec![text.clone()],
            Self::Variable { words, .. } => {
                words.iter().flat_map(|word| word.words(fill)).collect()
            }
            Self::Placeholder(placeholder) => fill(placeholder),
            Self::Repeat { word, list } => {
                let before = joined(&word.parts[..*list], fill);
                let after = joined(&word.parts[list + 1..], fill);
                let items = word.parts[*list].words(fill).into_iter();
                items.map(|it| [&*before, &it, &after].concat()).collect()
            }
            Self::Choice { cases, default } => {
                let case = cases.iter().rfind(|(test, _)| !fill(test).is_empty());
                let words = case.map_or(default, |(_, words)| words);
                words.iter().flat_map(|word| word.words(fill)).collect()
            }
        }
    }
}
