//! How far beyond its inputs a target may read.

use crate::diff::{Change, Diff, is_in_git_folder};
use graph_crates::path::{ancestors, parent};
use graph_crates::{Subcommand, is_documentation};
use graph_kdl::{Files, InputArgument, Kind, Step, Target, Text};
use graph_plan::Sources;
use rustc_hash::FxHashSet;

/// The changes that select a target, beside those that make it differ.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// The sandbox holds it to its inputs.
    Inputs,
    /// It does, but a Cargo test fails if it looks for a file that is hidden from it.
    NewFiles,
    /// Nothing does, so a file that is no target's input may be one that it forgot.
    Unclaimed,
    /// Nothing does, and it has not said what it reads.
    Anything,
    /// Git's own files are among its inputs, and no diff shows those.
    History,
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
        let is_gits = |files: &Files| match files {
            Files::Sources(text) => is_in_git_folder(&text.string(&|_| Vec::new())),
            Files::Outputs { .. } => false,
        };
        match recipe.unconfined || *kind == Kind::Task {
            _ if recipe.files().any(is_gits) => Self::History,
            true if declares => Self::Unclaimed,
            true => Self::Anything,
            false if recipe.steps().iter().any(runs_tests) => Self::NewFiles,
            false => Self::Inputs,
        }
    }
}

/// Whether its declaration has a path with `..`. Above the root, the sandbox hides no file's name,
/// size or mode.
pub(crate) fn may_climb(Target { recipe, .. }: &Target) -> bool {
    let climbs = |text: &&Text| {
        let text = text.string(&|_| Vec::new());
        text.split(|it| it != '.').any(|dots| dots == "..")
    };
    recipe.texts().iter().any(climbs)
}

fn runs_tests(step: &Step) -> bool {
    matches!(step, Step::Cargo(it) if Subcommand::of(&it.subcommand).runs_programs())
}

/// A new file that is hidden from a target, and that a listing of one of its folders may show.
pub(crate) fn new_beside_inputs<'d>(diff: &'d Diff, sources: &Sources) -> Option<&'d str> {
    let of_crates = sources.crates.iter().flat_map(|own| own.files.iter());
    let inputs = FxHashSet::from_iter(sources.files.iter().map(|it| &it.path).chain(of_crates));
    let new = diff.changes.iter().filter(|it| it.1.may_bring_files());
    let mut hidden = new.filter(|it| !inputs.contains(&it.1.path)).peekable();
    hidden.peek()?;
    let mut folders = FxHashSet::from_iter(inputs.iter().map(|it| parent(it)));
    let has_input_at_root = folders.contains("");
    folders.extend(folders.clone().into_iter().flat_map(ancestors));
    // Otherwise each new page of a manual would select every test. One that lists these folders
    // would have met a hidden file already.
    for folder in sources.crates.iter().flat_map(|it| ancestors(&it.folder)) {
        folders.remove(folder);
    }
    let tested = sources.crates.iter().filter(|it| it.user.is_none());
    let is_root_tested = tested.clone().any(|it| it.folder.is_empty());
    folders.extend(tested.map(|it| &*it.folder));
    folders.retain(|it| !it.trim_start_matches(['.', '/']).is_empty());
    let folders = FxHashSet::from_iter(folders.into_iter().map(|it| diff.real(it)));
    let is_near = |(git_path, Change { path, .. }): &(&String, &Change)| {
        let is_for_root = match parent(path) {
            "" => has_input_at_root && !is_documentation(path),
            // Any other file there is an input, or another crate's.
            _ => is_root_tested && is_documentation(path),
        };
        is_for_root || ancestors(git_path).any(|it| folders.contains(it))
    };
    hidden.find(is_near).map(|it| &*it.1.path)
}
