//! Choosing among the outputs of a target's dependencies.

use crate::inputs::starting_with;
use crate::{ActionError, Input, Location, Origin};
use graph_cache::store::{Content, Output};
use graph_kdl::{Files, Label, Pattern, Placeholder, Recipe, Text};
use graph_plan::layout::{ancestors, beneath, join, split_label};
use graph_plan::{Glob, NodeId};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A direct dependency. A group has several members, and any other target is its own.
pub struct Dependency<'a> {
    pub label: &'a str,
    /// Those that have an output folder.
    pub members: Vec<Member>,
}

pub struct Member {
    pub node: NodeId,
    pub folder: String,
    /// Sorted by their paths, which start at the root.
    pub outputs: Arc<[Output]>,
}

/// One mention of another target's outputs.
pub(crate) struct Mention<'r> {
    pub label: &'r Label,
    pub glob: Option<&'r Text>,
    /// It stands in `inputs`, and not in a command.
    pub listed: bool,
    /// It may name nothing.
    pub optional: bool,
}

/// Some outputs of the dependencies.
#[derive(Default)]
pub(crate) struct Chosen {
    /// What a placeholder that names them becomes.
    pub words: Vec<String>,
    pub inputs: Vec<Input>,
}

/// A target's dependencies, in the order of their labels.
pub(crate) struct Dependencies<'a> {
    pub all: Vec<Dependency<'a>>,
    pub location: &'a Location,
    /// Their outputs are only a guess, so one that is named is taken to exist.
    pub are_guessed: bool,
}

impl<'r> Mention<'r> {
    /// Those in `inputs` and in placeholders.
    pub(crate) fn all(recipe: &'r Recipe) -> Vec<Self> {
        let listed = recipe.inputs.iter().filter_map(|input| {
            Some(Self {
                optional: input.optional,
                ..Self::in_files(&input.files)?
            })
        });
        let placeholders = recipe.texts().into_iter().flat_map(Text::placeholders);
        let in_commands = placeholders.filter_map(|placeholder| match placeholder {
            Placeholder::Output { label, glob } => Some(Self {
                label,
                glob: glob.as_ref(),
                listed: false,
                optional: false,
            }),
            _ => None,
        });
        listed.chain(in_commands).collect()
    }

    pub(crate) fn in_files(files: &'r Files) -> Option<Self> {
        match files {
            Files::Outputs { label, glob } => Some(Self {
                label: &label.value,
                glob: glob.as_ref(),
                listed: true,
                optional: false,
            }),
            Files::Sources(_) => None,
        }
    }

    pub(crate) fn is_per_file(&self) -> bool {
        self.glob
            .is_some_and(|glob| !glob.placeholders().is_empty())
    }
}

impl Dependencies<'_> {
    pub(crate) fn members(&self, label: &Label) -> &[Member] {
        let label = label.to_string();
        let at = self.all.binary_search_by_key(&&*label, |it| it.label);
        &self.all[at.expect("a mention is a dependency")].members
    }

    /// All the outputs of the targets that `deps` names.
    pub(crate) fn of_deps(&self, recipe: &Recipe) -> Vec<Input> {
        let patterns = recipe.deps.iter().map(|dep| &dep.value);
        let (exact, wildcards): (Vec<_>, Vec<_>) =
            patterns.partition(|it| matches!(it, Pattern::Exact(_)));
        let exact: FxHashSet<String> = exact.iter().map(ToString::to_string).collect();
        let mut chosen = Chosen::default();
        for Dependency { label, members } in &self.all {
            let (package, name) = split_label(label);
            let parsed = || Label {
                package: package.to_owned(),
                name: name.to_owned(),
            };
            if exact.contains(*label) || wildcards.iter().any(|it| it.matches(&parsed())) {
                members
                    .iter()
                    .for_each(|member| chosen.add_whole(member, false));
            }
        }
        chosen.inputs
    }

    /// What a mention names in the action for `file`.
    pub(crate) fn choose(
        &self,
        mention: &Mention<'_>,
        file: Option<&str>,
    ) -> Result<Chosen, ActionError> {
        let (members, mut chosen) = (self.members(mention.label), Chosen::default());
        let Some(text) = mention.glob else {
            members
                .iter()
                .for_each(|member| chosen.add_whole(member, mention.listed));
            return Ok(chosen);
        };
        let pattern = Glob::for_file(text, file.unwrap_or_default());
        let glob = Glob::new(&pattern, &text.span)?;
        members
            .iter()
            .for_each(|member| self.add_matching(&mut chosen, member, &glob, mention.listed));
        if chosen.inputs.is_empty() && !self.are_guessed && !mention.optional {
            let made = members.iter().flat_map(|member| {
                let first = member.outputs.iter().take(5);
                first.filter_map(|it| Some(format!("`{}`", beneath(&member.folder, &it.path)?)))
            });
            let made = Vec::from_iter(made).join(", ");
            // A wildcard may match nothing only where nothing was made.
            if glob.is_literal() || !made.is_empty() {
                let (label, made) = (
                    mention.label,
                    if made.is_empty() { "nothing" } else { &made },
                );
                return Err(ActionError::Failed(format!(
                    "{label} has no output `{pattern}`: it made {made}"
                )));
            }
        }
        Ok(chosen)
    }

    /// Adds the outputs that the glob matches, and those that they imply.
    fn add_matching(&self, chosen: &mut Chosen, member: &Member, glob: &Glob, listed: bool) {
        let base = join(&member.folder, glob.base());
        let is_match = |output: &&Output| {
            beneath(&member.folder, &output.path).is_some_and(|it| glob.matches(it))
        };
        let mut found = Vec::from_iter(member.near(&base).iter().filter(is_match));
        let matched = found.len();
        if glob.is_literal() {
            chosen
                .words
                .extend((matched > 0 || self.are_guessed).then_some(base));
        } else {
            let leaves = found.iter().filter(|it| member.is_leaf(it));
            chosen.words.extend(leaves.map(|it| it.path.clone()));
        }
        self.add_implied(member, &mut found);
        let inputs = found.into_iter().enumerate();
        chosen
            .inputs
            .extend(inputs.map(|(position, it)| member.input(it, listed && position < matched)));
    }

    /// Adds the other outputs that an action can tell of when it is given those `found`.
    fn add_implied<'m>(&self, member: &'m Member, found: &mut Vec<&'m Output>) {
        self.follow_links(member, found);
        let above = BTreeSet::from_iter(found.iter().flat_map(|it| ancestors(&it.path)));
        let with_mode = |path: &str| member.near(path).first().filter(|it| it.path == path);
        found.extend(above.into_iter().filter_map(with_mode));
    }

    /// Adds the outputs that the symlinks among those `found` lead to, since a link alone is of no use.
    fn follow_links<'m>(&self, member: &'m Member, found: &mut Vec<&'m Output>) {
        let (mut met, mut next): (Option<FxHashSet<&str>>, _) = (None, 0);
        while let Some(link) = found.get(next) {
            if let Some(end) = self.location.link_end(link) {
                let met = met.get_or_insert_with(|| found.iter().map(|it| &*it.path).collect());
                let is_reached = |path: &str| path == end || beneath(&end, path).is_some();
                found.extend(
                    member
                        .near(&end)
                        .iter()
                        .filter(|it| is_reached(&it.path) && met.insert(&it.path)),
                );
            }
            next += 1;
        }
    }

    /// The other outputs of its target that an input implies.
    pub(crate) fn implied_by(&self, label: &Label, input: &Input) -> Vec<Input> {
        let is_its = |member: &&Member| input.origin == Origin::Output(member.node);
        let Some(member) = self.members(label).iter().find(is_its) else {
            return Vec::new();
        };
        let mut found = Vec::from_iter(member.near(&input.path).first());
        self.add_implied(member, &mut found);
        found
            .iter()
            .skip(1)
            .map(|it| member.input(it, false))
            .collect()
    }
}

impl Member {
    fn near(&self, start: &str) -> &[Output] {
        starting_with(&self.outputs, |it| &it.path, start)
    }

    /// A folder that holds something is among the outputs only for its mode.
    fn is_leaf(&self, output: &Output) -> bool {
        !matches!(output.content, Content::Folder { .. })
            || self.near(&[&output.path, "/"].concat()).is_empty()
    }

    fn input(&self, output: &Output, listed: bool) -> Input {
        let input = Input::new(
            output.path.clone(),
            output.content.clone(),
            Origin::Output(self.node),
        );
        Input {
            listed: listed && self.is_leaf(output),
            ..input
        }
    }
}

impl Chosen {
    fn add_whole(&mut self, member: &Member, listed: bool) {
        // The folder is there even if it is empty.
        let folder = Content::Folder {
            mode: Content::EXECUTABLE,
        };
        self.inputs.push(Input::new(
            member.folder.clone(),
            folder,
            Origin::Output(member.node),
        ));
        self.inputs
            .extend(member.outputs.iter().map(|it| member.input(it, listed)));
        self.words.push(member.folder.clone());
    }
}
