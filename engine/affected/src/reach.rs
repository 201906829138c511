//! How far beyond its inputs a target may read.

use graph_kdl::{Files, InputArgument, Kind, Step, Target};

/// The changes that select a target, beside those that make it differ.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// The sandbox holds it to its inputs.
    Inputs,
    /// Nothing does, so a file that is no target's input may be one that it forgot.
    Unclaimed,
    /// Nothing does, and it has not said what it reads.
    Anything,
}

impl Reach {
    pub(crate) fn of(Target { kind, recipe, .. }: &Target) -> Self {
        // A `crate` block adds outputs and placed files to the targets that build its crate.
        let has_cargo = recipe.steps().iter().any(|it| matches!(it, Step::Cargo(_)));
        let is_own = |it: &InputArgument| {
            !has_cargo || it.at.is_none() && matches!(it.files, Files::Sources(_))
        };
        let declares =
            recipe.inputs.iter().any(is_own) || recipe.each.is_some() || !recipe.crates.is_empty();
        match recipe.unconfined || *kind == Kind::Task {
            true if declares => Self::Unclaimed,
            true => Self::Anything,
            false => Self::Inputs,
        }
    }
}
