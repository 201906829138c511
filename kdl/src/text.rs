//! Strings with `{{ }}` in them.

use crate::braces::BUILT_IN;
use crate::{Label, Span};
use serde::{Deserialize, Serialize};
use std::fmt;

/// No path or argument can hold it.
const GAP: &str = "\0";

/// A string whose variables are known and whose holes the runner fills.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub parts: Vec<Part>,
    #[serde(skip)]
    pub span: Span,
}

/// A stretch of a [`Text`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    /// What the author typed. In a script, this alone is shell syntax.
    Literal(String),
    /// A `let`, a template's `param` or a matrix axis, with its words.
    Variable {
        name: String,
        words: Vec<Text>,
    },
    Hole(Hole),
    /// `-I{{inputs...}}`: `word`, once for each word of its part at the position `list`.
    Repeat {
        word: Text,
        list: usize,
    },
    /// `let … for=`: the words of the last case whose [`Hole::Matches`] is filled.
    Choice {
        cases: Vec<(Hole, Vec<Text>)>,
        default: Vec<Text>,
    },
}

/// What is known only when an action is about to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hole {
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

impl Text {
    /// Plain text that has no place.
    pub fn literal(text: impl Into<String>) -> Self {
        Self {
            parts: vec![Part::Literal(text.into())],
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

    /// The holes in it, those inside variables and inside other holes too.
    pub fn holes(&self) -> Vec<&Hole> {
        let mut holes = Vec::new();
        self.visit_holes(&mut |hole| holes.push(hole));
        holes
    }

    pub(crate) fn visit_holes<'t>(&'t self, visit: &mut dyn FnMut(&'t Hole)) {
        for part in &self.parts {
            match part {
                Part::Literal(_) => continue,
                Part::Hole(hole) => visit(hole),
                Part::Choice { cases, .. } => cases.iter().for_each(|(test, _)| visit(test)),
                Part::Variable { .. } | Part::Repeat { .. } => {}
            }
            part.texts().for_each(|inner| inner.visit_holes(visit));
        }
    }

    /// As arguments: a list that is the whole text gives one for each of its words.
    pub fn words(&self, fill: &dyn Fn(&Hole) -> Vec<String>) -> Vec<String> {
        match self.parts.as_slice() {
            [only] => only.words(fill),
            _ => vec![self.string(fill)],
        }
    }

    /// As one string, with a space between the words of a list.
    pub fn string(&self, fill: &dyn Fn(&Hole) -> Vec<String>) -> String {
        joined(&self.parts, fill)
    }

    /// The string, if it has no holes.
    pub fn plain(&self) -> Option<String> {
        self.holes()
            .is_empty()
            .then(|| self.string(&|_| Vec::new()))
    }

    /// The variables in it, those inside variables too, with their words.
    pub fn variables(&self) -> Vec<(&str, &[Text])> {
        let mut variables = Vec::new();
        for part in &self.parts {
            if let Part::Variable { name, words } = part {
                variables.push((name.as_str(), words.as_slice()));
            }
            if !matches!(part, Part::Literal(_) | Part::Hole(_)) {
                variables.extend(part.texts().flat_map(Self::variables));
            }
        }
        variables
    }

    /// One text for each word of a list that is the whole text, all at this text's place.
    pub(crate) fn split(mut self) -> Vec<Self> {
        let [Part::Variable { words, .. }] = self.parts.as_mut_slice() else {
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
    pub(crate) fn lead(&self) -> &str {
        match self.parts.first() {
            Some(Part::Literal(text)) => text,
            _ => "",
        }
    }

    /// A string in which `GAP` stands for each part that is no literal.
    pub(crate) fn outline(&self) -> String {
        let pieces = self.parts.iter().map(|part| match part {
            Part::Literal(text) => text,
            _ => GAP,
        });
        pieces.collect()
    }

    /// Texts made of this one's outline, each with its gaps filled again, in their order.
    pub(crate) fn refilled(&self, outlines: &[String]) -> Vec<Self> {
        let mut fillings = (self.parts.iter()).filter(|part| !matches!(part, Part::Literal(_)));
        let refill = |outline: &String| {
            let mut parts = Vec::new();
            for (index, piece) in outline.split(GAP).enumerate() {
                if index > 0 {
                    parts.extend(fillings.next().cloned());
                }
                Part::push_literal(&mut parts, piece);
            }
            parts.shrink_to_fit();
            let span = self.span.clone();
            Self { parts, span }
        };
        outlines.iter().map(refill).collect()
    }

    fn flatten_into(&self, parts: &mut Vec<Part>) {
        for part in &self.parts {
            match part {
                Part::Literal(text) => Part::push_literal(parts, text),
                Part::Hole(_) | Part::Choice { .. } => parts.push(part.clone()),
                Part::Repeat { word, .. } => word.flatten_into(parts),
                Part::Variable { words, .. } => {
                    for (index, word) in words.iter().enumerate() {
                        Part::push_literal(parts, if index > 0 { " " } else { "" });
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
            Part::Literal(text) => f.write_str(&text.replace("{{", r#"{{"{{"}}"#)),
            Part::Hole(hole) => hole.fmt(f),
            Part::Choice { cases, .. } => cases.iter().take(1).try_for_each(|it| it.0.fmt(f)),
            Part::Variable { .. } | Part::Repeat { .. } => Ok(()),
        })
    }
}

impl Hole {
    /// Whether it is `{{file}}`, `{{dir}}` or `{{stem}}`.
    pub fn is_per_file(&self) -> bool {
        matches!(self, Self::File | Self::Dir | Self::Stem)
    }
}

/// With its braces.
impl fmt::Display for Hole {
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
                .filter(|(_, hole)| hole == self)
                .try_for_each(|(name, _)| f.write_str(name)),
        }?;
        f.write_str("}}")
    }
}

fn joined(parts: &[Part], fill: &dyn Fn(&Hole) -> Vec<String>) -> String {
    let mut string = String::new();
    for part in parts {
        match part {
            Part::Literal(text) => string += text,
            _ => string += &part.words(fill).join(" "),
        }
    }
    string
}

impl Part {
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
            Self::Hole(Hole::Output { glob, .. }) => (glob.as_slice(), &[]),
            Self::Repeat { word, .. } => (std::slice::from_ref(word), &[]),
            Self::Choice { cases, default } => (default, cases),
            Self::Literal(_) | Self::Hole(_) => (&[], &[]),
        };
        own.iter().chain(cases.iter().flat_map(|(_, words)| words))
    }

    pub(crate) fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        let (own, cases): (&mut [Text], &mut [_]) = match self {
            Self::Variable { words, .. } => (words, &mut []),
            Self::Hole(Hole::Output { glob, .. }) => (glob.as_mut_slice(), &mut []),
            Self::Repeat { word, .. } => (std::slice::from_mut(word), &mut []),
            Self::Choice { cases, default } => (default, cases),
            Self::Literal(_) | Self::Hole(_) => (&mut [], &mut []),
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

    pub(crate) fn words(&self, fill: &dyn Fn(&Hole) -> Vec<String>) -> Vec<String> {
        match self {
            Self::Literal(text) => vec![text.clone()],
            Self::Variable { words, .. } => {
                words.iter().flat_map(|word| word.words(fill)).collect()
            }
            Self::Hole(hole) => fill(hole),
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
