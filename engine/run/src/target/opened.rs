//! All that the actions of one target share.

use super::inputs::{Chosen, Mention, candidates};
use super::past::Past;
use super::{Input, Origin};
use crate::action::{Action, Grants, Narrowing};
use crate::error::{Context, Halt};
use crate::files::Seen;
use crate::receipt::Record;
use crate::round::Round;
use crate::toolbox::Kit;
use crate::wants::Wants;
use graph_cache::{Digest, FileKind, Packed, Stamps, encode, parallel};
use graph_kdl::{Body, Hole, Kind, Target};
use graph_plan::layout::out_folder;
use graph_plan::{
    Glob, Head, IngredientKind, Ingredients, NodeId, Planned, Source, Sources, has_hole,
    per_file_inputs,
};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

pub(crate) struct Opened<'a> {
    pub node: NodeId,
    pub head: &'a Head<'a>,
    pub target: Target,
    pub folder: String,
    pub sources: Sources,
    pub seen: Stamps,
    /// One for each source.
    pub files: Vec<Seen>,
    /// The other files that depfiles list.
    pub extras: Mutex<BTreeMap<String, Seen>>,
    pub wants: Vec<u8>,
    pub kit: Arc<Kit<'a>>,
    /// What every action may read, sorted, and the output folders among that which are taken whole.
    pub shared: Vec<Input>,
    pub whole_folders: Vec<(NodeId, String)>,
    /// What is in every key, beside the shared inputs.
    pub ingredients: Ingredients<'a>,
    /// The digest of those, and of the shared inputs that no depfile can drop.
    pub base: Digest,
    pub narrowing: Option<Narrowing>,
    pub grants: OnceLock<Grants>,
    pub past: Past<'a>,
}

impl<'a> Opened<'a> {
    pub(crate) fn new(round: &Round<'a>, node: NodeId) -> Result<Self, Halt> {
        let head = &round.plan[node];
        let (Planned { sources, seen }, past) = plan_and_past(round, node)?;
        let target = head.target();
        let wants = encode(&if head.kind == Kind::Task {
            Wants::default()
        } else {
            Wants::of(&target, &sources)
        });
        let kit = round.toolbox.kit(Packed(&wants))?;
        let look = |source: &Source| match past.files.get(&*source.path) {
            Some(&unchanged) => Ok(unchanged),
            None => round
                .toolbox
                .files
                .look(&source.path)
                .cannot(format_args!("read `{}`", source.path)),
        };
        let files = parallel::map(&sources.files, 256, look);
        let files = files.into_iter().collect::<Result<_, _>>()?;
        let mut ingredients = match &target.recipe.body {
            Body::Fetch(fetch) => crate::action::fetch_ingredients(fetch),
            _ => Ingredients::declared(&target, &sources),
        };
        ingredients.0.extend(kit.ingredients.0.iter().cloned());
        let mut opened = Self {
            node,
            head,
            target,
            sources,
            seen,
            files,
            wants,
            kit,
            ingredients,
            past,
            folder: out_folder(head.label),
            extras: Mutex::default(),
            shared: Vec::new(),
            whole_folders: Vec::new(),
            base: Digest::default(),
            narrowing: None,
            grants: OnceLock::new(),
        };
        opened.add_groups(round);
        opened.add_linked_folders(round)?;
        opened.gather_shared(round)?;
        Ok(opened)
    }

    /// The same inputs make another command when a member moves from one group to another.
    fn add_groups(&mut self, round: &Round<'a>) {
        let plan = round.plan;
        let deps = plan.deps(self.node).iter();
        for &group in deps.filter(|&&dep| plan[dep].kind == Kind::Group) {
            let members = plan.members(group).into_iter().map(|id| plan[id].label);
            self.ingredients.add(
                IngredientKind::Dependency,
                format!("the list of members of {}", plan[group].label),
                Digest::of_value(&Vec::from_iter(members)),
            );
        }
    }

    /// A folder that is named may be a symlink, which an action can copy as such.
    fn add_linked_folders(&mut self, round: &Round<'a>) -> Result<(), Halt> {
        for (path, stamp) in self.seen.list() {
            if stamp.is_symlink() && stamp.kind() == FileKind::Folder {
                let path = path.to_string_lossy().into_owned();
                let link = round.toolbox.files.look(&path);
                let digest = link.cannot(format_args!("read `{path}`"))?.digest;
                self.ingredients
                    .add(IngredientKind::Setting, format!("link `{path}`"), digest);
            }
        }
        Ok(())
    }

    fn gather_shared(&mut self, round: &Round<'a>) -> Result<(), Halt> {
        let recipe = &self.target.recipe;
        let Chosen {
            mut inputs,
            mut folders,
            ..
        } = Chosen::of_deps(round, self.node, recipe)?;
        for mention in Mention::all(recipe)
            .iter()
            .filter(|mention| !mention.is_per_file())
        {
            let chosen = mention.choose(round, self.node, None)?;
            inputs.extend(chosen.inputs);
            folders.extend(chosen.folders);
        }
        inputs.extend(
            (0..self.files.len())
                .filter(|&at| self.sources.files[at].uses.shared)
                .map(|at| self.source(at)),
        );
        Input::settle(&mut inputs);
        // A file that the body names stays an input when git comes to ignore it, but leaves the list.
        let unlisted = inputs
            .iter()
            .filter(|it| it.named && !it.listed && matches!(it.origin, Origin::Source(_)));
        let unlisted: Vec<&str> = unlisted.map(|input| &*input.path).collect();
        if !unlisted.is_empty() && has_hole(recipe, &Hole::Inputs) {
            self.ingredients.add(
                IngredientKind::Setting,
                "`{{inputs}}`",
                Digest::of_value(&unlisted),
            );
        }
        if recipe.depfile.is_some() {
            if has_hole(recipe, &Hole::Inputs) {
                inputs
                    .iter_mut()
                    .for_each(|input| input.passed |= input.listed);
            }
            self.narrowing = Some(Narrowing::new(&inputs));
            let names = Narrowing::names(&inputs, &self.each(round)?);
            self.ingredients
                .add(IngredientKind::Setting, "set of inputs", names);
        }
        (self.shared, self.whole_folders) = (inputs, folders);
        let declared = self.ingredients.digest(Digest::default());
        self.base = Input::ingredients(self.always_keyed()).digest(declared);
        Ok(())
    }

    /// The shared inputs that no depfile can drop.
    pub(super) fn always_keyed(&self) -> impl Iterator<Item = &Input> {
        let inputs = self.shared.iter();
        inputs.filter(|input| self.narrowing.is_none() || !Narrowing::may_drop(input))
    }

    pub(crate) fn source(&self, at: usize) -> Input {
        let source = &self.sources.files[at];
        let (listed, named) = (source.uses.listed, source.uses.named);
        Input {
            path: source.path.clone(),
            digest: self.files[at].digest,
            origin: Origin::Source(at),
            listed,
            named,
            passed: false,
            is_bare_link: false,
        }
    }

    /// What an action may read at this path.
    pub(crate) fn input<'s>(&'s self, action: &'s Action, path: &str) -> Option<&'s Input> {
        [&self.shared, &action.own].into_iter().find_map(|sorted| {
            let at = sorted.binary_search_by(|input| input.path.as_str().cmp(path));
            Some(&sorted[at.ok()?])
        })
    }

    /// The files of its `each`, sorted.
    pub(crate) fn each(&self, round: &Round<'a>) -> Result<Vec<Input>, Halt> {
        let Some(mention) = self.target.recipe.each.as_ref().and_then(Mention::in_files) else {
            return Ok((0..self.files.len())
                .filter(|&at| self.sources.files[at].uses.each)
                .map(|at| self.source(at))
                .collect());
        };
        let mut files = mention.choose(round, self.node, None)?.inputs;
        files.retain(|file| file.listed);
        files.iter_mut().for_each(|file| file.listed = false);
        Ok(files)
    }

    /// What only the action for this file may read, itself included.
    pub(crate) fn inputs_for(
        &self,
        round: &Round<'a>,
        file: Input,
        mentions: &[Mention<'_>],
    ) -> Result<Vec<Input>, Halt> {
        let mut own = Vec::new();
        for mention in mentions {
            own.extend(mention.choose(round, self.node, Some(&file.path))?.inputs);
        }
        for text in per_file_inputs(&self.target.recipe) {
            let glob = Glob::new(&Glob::for_file(text, &file.path), &text.span)?;
            let near = candidates(&self.sources.files, |source| &source.path, &glob.start());
            own.extend(
                near.filter(|&at| glob.matches(&self.sources.files[at].path))
                    .map(|at| Input {
                        listed: true,
                        ..self.source(at)
                    }),
            );
        }
        own.extend(file.linked(round)?);
        own.push(file);
        Input::settle(&mut own);
        Ok(own)
    }

    pub(crate) fn per_file_mentions(&self) -> Vec<Mention<'_>> {
        Mention::all(&self.target.recipe)
            .into_iter()
            .filter(Mention::is_per_file)
            .collect()
    }

    /// What a hole for another target's outputs becomes.
    pub(crate) fn outputs_named(
        &self,
        round: &Round<'a>,
        label: &graph_kdl::Label,
        glob: Option<&graph_kdl::Text>,
        file: Option<&str>,
    ) -> Chosen {
        // A mention that names nothing has already failed the target.
        Mention {
            label,
            glob,
            listed: true,
        }
        .choose(round, self.node, file)
        .unwrap_or_default()
    }

    /// Whether a result may be stored and used again.
    pub(crate) fn is_cacheable(&self) -> bool {
        let recipe = &self.target.recipe;
        let by_default = self.head.kind != Kind::Test || recipe.needs.is_empty();
        self.head.kind != Kind::Task && !recipe.unconfined && recipe.cache.unwrap_or(by_default)
    }

    /// Whether the cache may answer for its actions in this build.
    pub(crate) fn may_be_cached(&self, round: &Round<'_>) -> bool {
        self.is_cacheable() && !round.request.force.applies_to(self.head.kind)
    }

    pub(crate) fn may_reuse(&self, round: &Round<'_>, record: &Record) -> bool {
        record.verdict.is_pass()
            && (self.past.may_reuse_anything || record.reusable && self.may_be_cached(round))
    }

    /// How the action for the same file ended last time.
    pub(crate) fn earlier(&self, action: &Action) -> Option<&Record> {
        let records = &self.past.records;
        Some(
            &records[records
                .binary_search_by(|record| record.file.cmp(&action.file))
                .ok()?],
        )
    }
}

/// A target's sources, which its receipt has unless they were planned again, and what else that says.
fn plan_and_past<'a>(round: &Round<'a>, node: NodeId) -> Result<(Planned, Past<'a>), Halt> {
    let mut state = round.node(node);
    let planned = state.planned.take().map(|planned| *planned);
    let Some(receipt) = state.finding.receipt else {
        let planned = planned.expect("a target with no receipt has been planned");
        return Ok((planned, Past::default()));
    };
    let details = receipt.details(round.ledger, round.plan[node].label)?;
    let planned = planned.unwrap_or_else(|| Planned {
        sources: details.sources.unpack(),
        seen: receipt.seen.into(),
    });
    Ok((
        planned,
        Past::new(receipt, details, &state.finding.touched, state.made_earlier),
    ))
}
