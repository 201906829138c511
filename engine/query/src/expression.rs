//! An expression, once it is known to be well formed.

use graph_kdl::{Kind, Pattern, Spanned};

/// A question whose answer is a set of targets or of files.
#[derive(Debug)]
pub struct Query {
    pub(crate) root: Root,
    /// Whether it has `deps`, `rdeps` or `path`.
    pub(crate) follows_edges: bool,
}

#[derive(Debug)]
pub(crate) enum Root {
    Targets(Chain<Targets>),
    Files(Chain<Files>),
}

/// Terms that are applied from left to right to the empty set. Being flat, it may be of any length.
pub(crate) type Chain<Term> = Vec<(Operator, Term)>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operator {
    Union,
    Difference,
    Intersection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Dependencies,
    Dependents,
}

#[derive(Debug)]
pub(crate) enum Targets {
    Pattern(Spanned<Pattern>),
    Nested(Chain<Self>),
    /// With the most edges to follow.
    Reach(Direction, Chain<Self>, usize),
    Path(Chain<Self>, Chain<Self>),
    Kind(Kind, Chain<Self>),
    Tag(String, Chain<Self>),
    Needs(String),
    Owners(Chain<Files>),
    Affected(Spanned<String>),
}

#[derive(Debug)]
pub(crate) enum Files {
    Glob(Spanned<String>),
    Nested(Chain<Self>),
    Inputs(Chain<Targets>),
}

impl Operator {
    pub(crate) fn keeps(self, in_left: bool, in_right: bool) -> bool {
        match self {
            Self::Union => in_left || in_right,
            Self::Difference => in_left && !in_right,
            Self::Intersection => in_left && in_right,
        }
    }
}

impl Query {
    /// Patterns that reach every target on which the answer depends, so that a question about one
    /// corner of a workspace neither loads the rest nor fails on its mistakes.
    pub(crate) fn universe(&self) -> Vec<Spanned<Pattern>> {
        let mut patterns = Vec::new();
        let is_bounded = match &self.root {
            Root::Targets(chain) => bound_targets(chain, &mut patterns),
            Root::Files(chain) => bound_files(chain, &mut patterns),
        };
        if is_bounded {
            patterns
        } else {
            vec![everything()]
        }
    }
}

pub(crate) fn everything() -> Spanned<Pattern> {
    Spanned {
        value: Pattern::Beneath(String::new()),
        span: Default::default(),
    }
}

fn bound_targets(chain: &Chain<Targets>, patterns: &mut Vec<Spanned<Pattern>>) -> bool {
    chain.iter().all(|(_, term)| match term {
        Targets::Pattern(pattern) => {
            patterns.push(pattern.clone());
            true
        }
        Targets::Nested(inner)
        | Targets::Reach(Direction::Dependencies, inner, _)
        | Targets::Kind(_, inner)
        | Targets::Tag(_, inner) => bound_targets(inner, patterns),
        Targets::Path(from, to) => bound_targets(from, patterns) && bound_targets(to, patterns),
        Targets::Reach(Direction::Dependents, ..)
        | Targets::Needs(_)
        | Targets::Owners(_)
        | Targets::Affected(_) => false,
    })
}

fn bound_files(chain: &Chain<Files>, patterns: &mut Vec<Spanned<Pattern>>) -> bool {
    chain.iter().all(|(_, term)| match term {
        Files::Glob(_) => true,
        Files::Nested(inner) => bound_files(inner, patterns),
        Files::Inputs(targets) => bound_targets(targets, patterns),
    })
}
