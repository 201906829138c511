//! Strings with `{{ }}` in them.

use crate::{Label, Span};
use serde::{Deserialize, Serialize};

/// A string whose variables are known and whose holes the runner fills.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub parts: Vec<Part>,
    #[serde(skip)]
    pub span: Span,
}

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
}

impl Text {
    pub fn literal(text: impl Into<String>) -> Self {
        Self {
            parts: vec![Part::Literal(text.into())],
            span: Span::default(),
        }
    }

    /// The holes in it, those inside variables and inside other holes too.
    pub fn holes(&self) -> Vec<&Hole> {
        let mut holes = Vec::new();
        for part in &self.parts {
            match part {
                Part::Literal(_) => {}
                Part::Variable { words, .. } => holes.extend(words.iter().flat_map(Self::holes)),
                Part::Hole(hole) => {
                    holes.push(hole);
                    if let Hole::Output {
                        glob: Some(glob), ..
                    } = hole
                    {
                        holes.extend(glob.holes());
                    }
                }
            }
        }
        holes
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
        self.parts
            .iter()
            .map(|part| part.words(fill).join(" "))
            .collect()
    }

    /// The string, if it has no holes.
    pub fn plain(&self) -> Option<String> {
        self.holes()
            .is_empty()
            .then(|| self.string(&|_| Vec::new()))
    }
}

impl Part {
    fn words(&self, fill: &dyn Fn(&Hole) -> Vec<String>) -> Vec<String> {
        match self {
            Self::Literal(text) => vec![text.clone()],
            Self::Variable { words, .. } => {
                words.iter().flat_map(|word| word.words(fill)).collect()
            }
            Self::Hole(hole) => fill(hole),
        }
    }
}
