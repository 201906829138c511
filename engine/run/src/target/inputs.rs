//! The files that an action may read: sources, and other targets' outputs.

use super::outputs;
use crate::error::Halt;
use crate::receipt::Made;
use crate::round::Round;
use graph_cache::Digest;
use graph_cache::store::Content;
use graph_kdl::{Files, Hole, Label, Pattern, Recipe, Text};
use graph_plan::layout::{beneath, join, out_folder};
use graph_plan::{Glob, IngredientKind, Ingredients, NodeId};
use rustc_hash::FxHashSet;
use std::ops::Range;

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub path: String,
    pub digest: Digest,
    pub origin: Origin,
    /// It is part of `{{inputs}}`.
    pub listed: bool,
    /// Something other than a wildcard or a whole folder asks for it.
    pub named: bool,
    /// The command is handed its path.
    pub passed: bool,
    /// It is an output and a symlink, so its digest is of the link's text alone.
    pub is_bare_link: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// Its position among the target's sources.
    Source(usize),
    Output(NodeId),
}

impl Input {
    fn output(dep: NodeId, made: &Made) -> Self {
        Self {
            path: made.path.clone(),
            digest: made.content.digest(),
            origin: Origin::Output(dep),
            listed: false,
            named: false,
            passed: false,
            is_bare_link: matches!(made.content, Content::Symlink { .. }),
        }
    }

    /// The other outputs of its target that it leads to, if it is a symlink.
    pub(super) fn linked(&self, round: &Round<'_>) -> Result<Vec<Self>, Halt> {
        let (Origin::Output(dep), true) = (self.origin, self.is_bare_link) else {
            return Ok(Vec::new());
        };
        let made = outputs::made_by(round, dep)?;
        let own = made.binary_search_by(|made| made.path.cmp(&self.path));
        let mut found = Vec::from_iter(own.ok());
        follow_links(round, &made, &mut found);
        let others = found.iter().skip(1);
        Ok(others.map(|&at| Self::output(dep, &made[at])).collect())
    }

    pub(crate) fn add_to<'s>(&'s self, ingredients: &mut Ingredients<'s>) {
        let kind = match self.origin {
            Origin::Source(_) => IngredientKind::File,
            Origin::Output(_) => IngredientKind::Dependency,
        };
        ingredients.add(kind, &*self.path, self.digest);
    }

    pub(crate) fn ingredients<'s>(inputs: impl IntoIterator<Item = &'s Self>) -> Ingredients<'s> {
        let mut ingredients = Ingredients::default();
        inputs
            .into_iter()
            .for_each(|input| input.add_to(&mut ingredients));
        ingredients
    }

    /// Sorts inputs by path, and merges those of one path.
    pub(crate) fn settle(inputs: &mut Vec<Self>) {
        inputs.sort_by(|a, b| a.path.cmp(&b.path));
        inputs.dedup_by(|again, first| {
            let same = again.path == first.path;
            first.listed |= same && again.listed;
            first.named |= same && again.named;
            first.passed |= same && again.passed;
            same
        });
    }
}

/// The items of a list sorted by path that a glob beneath `folder` can match.
pub(super) fn candidates<T>(sorted: &[T], path: impl Fn(&T) -> &str, base: &str) -> Range<usize> {
    let start = sorted.partition_point(|item| path(item) < base);
    start..start + sorted[start..].partition_point(|item| path(item).starts_with(base))
}

/// Adds the positions that the symlinks among those `found` lead to, since a link alone is of no use.
fn follow_links(round: &Round<'_>, made: &[Made], found: &mut Vec<usize>) {
    let (mut met, mut next): (Option<FxHashSet<usize>>, _) = (None, 0);
    while let Some(&link) = found.get(next) {
        if let Some(end) = made[link].leads_to(&round.address) {
            let met = met.get_or_insert_with(|| found.iter().copied().collect());
            let is_reached = |path: &str| path == end || beneath(&end, path).is_some();
            let near = candidates(made, |made| &made.path, &end);
            found.extend(near.filter(|&at| is_reached(&made[at].path) && met.insert(at)));
        }
        next += 1;
    }
}

/// Some outputs of a dependency.
#[derive(Default)]
pub(crate) struct Chosen {
    /// What a hole that names them becomes.
    pub words: Vec<String>,
    pub inputs: Vec<Input>,
    /// The output folders that are taken whole.
    pub folders: Vec<(NodeId, String)>,
}

/// One mention of another target's outputs.
pub(crate) struct Mention<'r> {
    pub label: &'r Label,
    pub glob: Option<&'r Text>,
    /// It stands in `inputs`, and not in a command.
    pub listed: bool,
}

impl<'r> Mention<'r> {
    /// Those in `inputs` and in holes.
    pub(crate) fn all(recipe: &'r Recipe) -> Vec<Self> {
        let listed = recipe
            .inputs
            .iter()
            .filter_map(|input| Self::in_files(&input.files));
        let holes =
            recipe
                .texts()
                .into_iter()
                .flat_map(Text::holes)
                .filter_map(|hole| match hole {
                    Hole::Output { label, glob } => Some(Self {
                        label,
                        glob: glob.as_ref(),
                        listed: false,
                    }),
                    _ => None,
                });
        listed.chain(holes).collect()
    }

    pub(crate) fn in_files(files: &'r Files) -> Option<Self> {
        match files {
            Files::Outputs { label, glob } => Some(Self {
                label: &label.value,
                glob: glob.as_ref(),
                listed: true,
            }),
            Files::Sources(_) => None,
        }
    }

    pub(crate) fn is_per_file(&self) -> bool {
        self.glob.is_some_and(|glob| !glob.holes().is_empty())
    }

    /// What it names for the action of `file`, in the target `node`.
    pub(crate) fn choose(
        &self,
        round: &Round<'_>,
        node: NodeId,
        file: Option<&str>,
    ) -> Result<Chosen, Halt> {
        let (label, deps) = (self.label.to_string(), round.plan.deps(node));
        let dep = deps[deps
            .binary_search_by_key(&&*label, |&dep| round.plan[dep].label)
            .expect("a mention is a dependency")];
        let mut chosen = Chosen::default();
        let Some(text) = self.glob else {
            chosen.add_whole(round, dep, self.listed)?;
            return Ok(chosen);
        };
        let pattern = Glob::for_file(text, file.unwrap_or_default());
        let glob = Glob::new(&pattern, &text.span)?;
        let members = round.plan.members(dep);
        for &member in &members {
            chosen.add_matching(round, member, &glob, self.listed)?;
        }
        if chosen.inputs.is_empty() {
            // A wildcard may match nothing only where nothing was made.
            let instead = some_outputs(round, &members)?;
            if glob.is_literal() || instead.is_some() {
                let instead = instead.as_deref().unwrap_or("nothing");
                return Err(Halt::Failed(format!(
                    "{label} has no output `{pattern}`: it made {instead}"
                )));
            }
        }
        Ok(chosen)
    }
}

/// A few names from each target's folder, for a message.
fn some_outputs(round: &Round<'_>, targets: &[NodeId]) -> Result<Option<String>, Halt> {
    let mut names = Vec::new();
    for &target in targets {
        let folder = out_folder(round.plan[target].label);
        for made in outputs::made_by(round, target)?.iter().take(5) {
            names.extend(beneath(&folder, &made.path).map(|name| format!("`{name}`")));
        }
    }
    Ok((!names.is_empty()).then(|| names.join(", ")))
}

impl Chosen {
    /// All the outputs of a target's `deps`.
    pub(crate) fn of_deps(round: &Round<'_>, node: NodeId, recipe: &Recipe) -> Result<Self, Halt> {
        let mut chosen = Self::default();
        let (exact, wildcards): (Vec<_>, Vec<_>) = recipe
            .deps
            .iter()
            .map(|dep| &dep.value)
            .partition(|dep| matches!(dep, Pattern::Exact(_)));
        let exact: FxHashSet<String> = exact.iter().map(ToString::to_string).collect();
        for &dep in round.plan.deps(node) {
            let head = &round.plan[dep];
            let label = || Label {
                package: head.package().to_owned(),
                name: head.name().to_owned(),
            };
            if exact.contains(head.label)
                || wildcards.iter().any(|pattern| pattern.matches(&label()))
            {
                chosen.add_whole(round, dep, false)?;
            }
        }
        Ok(chosen)
    }

    /// Adds the outputs of `dep` that the glob matches, and those that their symlinks lead to.
    fn add_matching(
        &mut self,
        round: &Round<'_>,
        dep: NodeId,
        glob: &Glob,
        listed: bool,
    ) -> Result<(), Halt> {
        let folder = out_folder(round.plan[dep].label);
        let base = join(&folder, glob.base());
        let made = outputs::made_by(round, dep)?;
        let is_match =
            |&at: &usize| beneath(&folder, &made[at].path).is_some_and(|it| glob.matches(it));
        let near = candidates(&made, |made| &made.path, &base);
        let mut found: Vec<usize> = near.filter(is_match).collect();
        let matched = found.len();
        if glob.is_literal() {
            self.words.extend((matched > 0).then(|| base.clone()));
        } else {
            self.words
                .extend(found.iter().map(|&at| made[at].path.clone()));
        }
        follow_links(round, &made, &mut found);
        for (position, at) in found.into_iter().enumerate() {
            // A literal folder is one word, and the files in it are not.
            let is_a_word = !glob.is_literal() || made[at].path == base;
            self.inputs.push(Input {
                listed: listed && position < matched,
                named: glob.is_literal(),
                passed: !listed && is_a_word,
                ..Input::output(dep, &made[at])
            });
        }
        Ok(())
    }

    fn add_whole(&mut self, round: &Round<'_>, dep: NodeId, listed: bool) -> Result<(), Halt> {
        for member in round
            .plan
            .members(dep)
            .into_iter()
            .filter(|&member| round.plan[member].has_outputs)
        {
            self.inputs
                .extend(outputs::made_by(round, member)?.iter().map(|made| Input {
                    listed,
                    ..Input::output(member, made)
                }));
            self.words.push(out_folder(round.plan[member].label));
            self.folders
                .push((member, out_folder(round.plan[member].label)));
        }
        Ok(())
    }
}
