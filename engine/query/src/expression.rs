//! An expression, once it is known to be well formed.

use graph_kdl::{Kind, Pattern, Spanned};

/// A question whose answer is a set of targets or of files.
#[derive(Debug)]
pub struct Query {
    pub(crate) root: Expression,
    /// Whether it has `deps`, `rdeps` or `path`.
    pub(crate) follows_edges: bool,
}

#[derive(Debug)]
pub(crate) enum Expression {
    Targets(Chain<TargetTerm>),
    Files(Chain<FileTerm>),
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
pub(crate) enum TargetTerm {
    Pattern(Spanned<Pattern>),
    Nested(Chain<Self>),
    /// With the most edges to follow.
    Reach(Direction, Chain<Self>, usize),
    Path(Chain<Self>, Chain<Self>),
    Kind(Kind, Chain<Self>),
    Tag(String, Chain<Self>),
    Needs(String),
    Owners(Chain<FileTerm>),
    Affected(Spanned<String>),
}

#[derive(Debug)]
pub(crate) enum FileTerm {
    Glob(Spanned<String>),
    Nested(Chain<Self>),
    Inputs(Chain<TargetTerm>),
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
            Expression::Targets(chain) => bound_targets(chain, &mut patterns),
            Expression::Files(chain) => bound_files(chain, &mut patterns),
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

fn bound_targets(chain: &Chain<TargetTerm>, patterns: &mut Vec<Spanned<Pattern>>) -> bool {
    chain.iter().all(|(_, term)| match term {
        TargetTerm::Pattern(pattern) => {
            patterns.push(pattern.clone());
            true
        }
        TargetTerm::Nested(inner)
        | TargetTerm::Reach(Direction::Dependencies, inner, _)
        | TargetTerm::Kind(_, inner)
        | TargetTerm::Tag(_, inner) => bound_targets(inner, patterns),
        TargetTerm::Path(from, to) => bound_targets(from, patterns) && bound_targets(to, patterns),
        TargetTerm::Reach(Direction::Dependents, ..)
        | TargetTerm::Needs(_)
        | TargetTerm::Owners(_)
        | TargetTerm::Affected(_) => false,
    })
}

fn bound_files(chain: &Chain<FileTerm>, patterns: &mut Vec<Spanned<Pattern>>) -> bool {
    chain.iter().all(|(_, term)| match term {
        FileTerm::Glob(_) => true,
        FileTerm::Nested(inner) => bound_files(inner, patterns),
        FileTerm::Inputs(targets) => bound_targets(targets, patterns),
    })
}
