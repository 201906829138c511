//! From a target to its actions' inputs, outputs and policy.

use crate::dependencies::{Dependencies, Mention};
use crate::{
    ActionError, ActionSpec, Dependency, Input, Inputs, Location, Origin, Outputs, Policy,
    SharedInputs,
};
use graph_cache::store::Content;
use graph_cache::walk::MOST_LINKS;
use graph_kdl::resources::Need;
use graph_kdl::{Body, Each, Files, Kind, Placeholder, Target};
use graph_plan::layout::{OUT, beneath, join, normalize, split};
use graph_plan::{
    Glob, Template, has_placeholder, makes_artifacts, named_outputs, output_names, per_file_inputs,
};
use graph_plan::{GlobList, matches_per_file, refuse_clashes, shares_folder};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What a target is resolved from.
pub struct Given<'a> {
    pub target: Target,
    pub template: Template,
    /// Its output folder. Empty for a task that has none.
    pub folder: String,
    /// One for each of the template's sources, in their order.
    pub sources: Vec<Input>,
    /// What else every action may read: Cargo's own files, and where symlinks among the sources lead.
    pub implied: Vec<Input>,
    pub dependencies: Vec<Dependency<'a>>,
    /// The dependencies have not been built, so their outputs are only a guess.
    pub outputs_are_guessed: bool,
    pub location: &'a Location,
}

/// All that the actions of one target share.
pub struct Resolver<'a> {
    pub target: Target,
    pub template: Template,
    pub folder: String,
    pub shared: Arc<SharedInputs>,
    sources: Vec<Input>,
    pub(crate) dependencies: Dependencies<'a>,
}

/// One of a target's actions.
#[derive(Clone)]
pub struct Action {
    /// Its file, in a target with `each`.
    pub file: Option<String>,
    pub spec: ActionSpec,
}

type Attributes<'a> = &'a dyn Fn(&str, &str) -> Option<String>;

/// What is known of an action only when it is about to run.
#[derive(Clone, Copy, Default)]
pub struct RunOptions<'a> {
    /// The value of `{{alias.attribute}}`. Without it, such a placeholder stays as it is written.
    pub board: Option<Attributes<'a>>,
    /// The folder in `{{out}}` for one of the runs on several boards.
    pub folder: Option<&'a str>,
    /// From the command line, for a task or a test.
    pub arguments: &'a [String],
    /// Of a `cargo` step's test programs, for one shard.
    pub share: Option<&'a crate::Share>,
}

impl<'a> Resolver<'a> {
    pub fn new(given: Given<'a>) -> Result<Self, ActionError> {
        let Given {
            target,
            template,
            folder,
            sources,
            implied,
            ..
        } = given;
        let dependencies = Dependencies {
            all: given.dependencies,
            location: given.location,
            are_guessed: given.outputs_are_guessed,
        };
        let mut shared = dependencies.of_deps(&target.recipe);
        for mention in Mention::all(&target.recipe)
            .iter()
            .filter(|it| !it.is_per_file())
        {
            shared.extend(dependencies.choose(mention, None)?.inputs);
        }
        let with_uses = sources.iter().zip(&template.sources.files);
        shared.extend(
            with_uses
                .filter(|(_, it)| it.uses.shared)
                .map(|(input, _)| input.clone()),
        );
        shared.extend(implied);
        Input::settle(&mut shared);
        Ok(Self {
            target,
            template,
            folder,
            shared: Arc::new(shared.into()),
            sources,
            dependencies,
        })
    }

    /// In the order of their files.
    pub fn actions(&self, options: RunOptions<'_>) -> Result<Vec<Action>, ActionError> {
        let recipe = &self.target.recipe;
        let Some(each) = &recipe.each else {
            return Ok(vec![self.action(None, Vec::new(), options)?]);
        };
        let of_outputs = Vec::from_iter(each.files.iter().filter_map(Mention::in_files));
        let files = self.files_of(each, &of_outputs)?;
        let mentions = Vec::from_iter(
            Mention::all(recipe)
                .into_iter()
                .filter(Mention::is_per_file),
        );
        let names = Vec::from_iter(files.iter().map(|it| &*it.path));
        let sources = Vec::from_iter(self.sources.iter().map(|it| &*it.path));
        let globs = per_file_inputs(recipe).into_iter();
        let matches = globs.map(|text| matches_per_file(text, &names, &sources));
        let matches: Vec<_> = matches.collect::<Result<_, _>>()?;
        let action = |(position, file): (usize, Input)| {
            let mut own = Vec::new();
            for mention in &mentions {
                own.extend(self.dependencies.choose(mention, Some(&file.path))?.inputs);
            }
            let matching = matches.iter().flat_map(|it| &it[position]);
            own.extend(matching.map(|&at| Input {
                listed: true,
                ..self.sources[at].clone()
            }));
            own.extend(
                of_outputs
                    .iter()
                    .flat_map(|it| self.dependencies.implied_by(it.label, &file)),
            );
            own.push(Input {
                listed: false,
                ..file.clone()
            });
            Input::settle(&mut own);
            self.action(Some(file.path), own, options)
        };
        let actions = files.into_iter().enumerate().map(action);
        let actions: Vec<Action> = actions.collect::<Result<_, ActionError>>()?;
        refuse_one_folder(&actions)?;
        Ok(actions)
    }

    /// The files of its `each`, sorted.
    fn files_of(&self, each: &Each, of_outputs: &[Mention<'_>]) -> Result<Vec<Input>, ActionError> {
        let with_uses = self.sources.iter().zip(&self.template.sources.files);
        let sources = with_uses.filter(|(_, it)| it.uses.each);
        let mut files = Vec::from_iter(sources.map(|(input, _)| input.clone()));
        // The planner has dealt with the files that are sources.
        if !of_outputs.is_empty() {
            let excluded = GlobList::new(&each.excludes)?;
            for mention in of_outputs {
                let made = self.dependencies.choose(mention, None)?.inputs.into_iter();
                files.extend(made.filter(|it| it.listed && !excluded.covers(&it.path)));
            }
            Input::settle(&mut files);
            let paths = Vec::from_iter(files.iter().map(|it| &it.path));
            refuse_clashes(&self.target.recipe, &paths)?;
        }
        if files.is_empty() && self.target.kind == Kind::Test && !self.dependencies.are_guessed {
            let message = "its `each` matches no file, so it would test nothing";
            return Err(ActionError::Failed(message.to_owned()));
        }
        Ok(files)
    }

    fn action(
        &self,
        file: Option<String>,
        own: Vec<Input>,
        options: RunOptions<'_>,
    ) -> Result<Action, ActionError> {
        let mut inputs = Inputs {
            shared: self.shared.clone(),
            own,
        };
        let placed = self.placed(&inputs, file.as_deref())?;
        if !placed.is_empty() {
            inputs.own.splice(..0, placed.into_iter().rev());
            Input::settle(&mut inputs.own);
        }
        let spec = self.spec(file.as_deref(), inputs, options)?;
        Ok(Action { file, spec })
    }

    /// The same action, for one of its runs.
    pub fn for_run(
        &self,
        action: &Action,
        options: RunOptions<'_>,
    ) -> Result<ActionSpec, ActionError> {
        self.spec(action.file.as_deref(), action.spec.inputs.clone(), options)
    }

    fn spec(
        &self,
        file: Option<&str>,
        inputs: Inputs,
        options: RunOptions<'_>,
    ) -> Result<ActionSpec, ActionError> {
        let outputs = self.outputs(file, options.folder)?;
        let mut spec = ActionSpec {
            inputs,
            outputs,
            policy: self.policy(),
            ..ActionSpec::default()
        };
        self.add_commands(&mut spec, file, options)?;
        Ok(spec)
    }

    fn policy(&self) -> Policy {
        let (recipe, is_task) = (&self.target.recipe, self.target.kind == Kind::Task);
        let console_wants_kvm =
            matches!(&recipe.body, Body::Console(session) if session.wants_kvm());
        Policy {
            on_terminal: is_task,
            confined: !is_task && !recipe.unconfined,
            writable_inputs: recipe.writable_inputs,
            network: recipe.network || self.target.kind == Kind::Test,
            kvm: self.template.sources.kvm || console_wants_kvm,
            timeout: recipe.timeout,
            jobs: recipe.jobs.unwrap_or(1),
            tool_folders: (recipe
                .tools
                .iter()
                .filter(|it| is_task && it.value.contains('/')))
            .map(|it| split(&it.value).0.to_owned())
            .collect(),
            cargo: self
                .template
                .requirements
                .cargo
                .clone()
                .filter(|_| !is_task),
        }
    }

    fn outputs(&self, file: Option<&str>, run: Option<&str>) -> Result<Outputs, ActionError> {
        let recipe = &self.target.recipe;
        let is_shared = file.is_some() && shares_folder(recipe);
        let mut folder = self.folder.clone();
        if let Some(file) = file.filter(|_| !is_shared && !folder.is_empty()) {
            let inside = beneath(OUT, file).unwrap_or(file).trim_start_matches('/');
            folder = join(&folder, &inside.replace("../", "__/"));
        }
        let (mut required, mut optional) = (Vec::new(), Vec::new());
        // On several boards, they must appear in each run's folder instead.
        if run.is_some() || !recipe.needs.iter().any(Need::fans_out) {
            for text in named_outputs(recipe).chain(&recipe.depfile) {
                required.extend(output_names(text, file)?);
            }
            for text in &recipe.optional_outputs {
                optional.extend(output_names(text, file)?);
            }
        }
        required.sort_unstable();
        required.dedup();
        optional.sort_unstable();
        optional.dedup();
        optional.retain(|name| required.binary_search(name).is_err());
        let depfile = recipe.depfile.as_ref().map(|text| output_names(text, file));
        Ok(Outputs {
            folder: run
                .filter(|_| !folder.is_empty())
                .map_or(folder.clone(), |run| join(&folder, run)),
            may_be_read: match self.target.kind {
                // What `graph` leaves of any other test is for people.
                Kind::Test => {
                    required.len() + optional.len() > 0
                        || has_placeholder(recipe, &Placeholder::Out)
                        || makes_artifacts(recipe)
                }
                kind => kind == Kind::Build,
            },
            required,
            optional,
            depfile: depfile.transpose()?.map(|names| names.concat()),
            is_shared,
        })
    }

    /// A copy of each input that has an `at=`, at its place.
    fn placed(&self, inputs: &Inputs, file: Option<&str>) -> Result<Vec<Input>, ActionError> {
        let (mut placed, file) = (Vec::new(), file.unwrap_or_default());
        for declared in &self.target.recipe.inputs {
            let Some(at) = &declared.at else { continue };
            let patterns = match &declared.files {
                Files::Sources(text) => vec![Glob::for_file(text, file)],
                Files::Outputs { label, glob } => {
                    let within = glob
                        .as_ref()
                        .map(|it| Glob::for_file(it, file))
                        .unwrap_or_default();
                    let members = self.dependencies.members(&label.value).iter();
                    members
                        .map(|it| join(&Glob::escape(&it.folder), &within))
                        .collect()
                }
            };
            for pattern in patterns {
                let glob = Glob::new(&pattern, &graph_kdl::Span::default())?;
                let matching = inputs
                    .starting_with(glob.base())
                    .filter(|it| glob.matches(&it.path));
                placed.extend(matching.map(|input| {
                    let path = join(at, beneath(glob.base(), &input.path).unwrap_or_default());
                    let input = source_behind(inputs, input).unwrap_or(input);
                    Input {
                        path,
                        placed_from: Some(input.path.clone()),
                        listed: false,
                        ..input.clone()
                    }
                }));
            }
        }
        Ok(placed)
    }
}

/// The file that a symlink among the sources leads to, which it would miss from another place.
fn source_behind<'i>(inputs: &'i Inputs, link: &'i Input) -> Option<&'i Input> {
    let next = |it: &&Input| match &it.content {
        Content::Symlink { target } if it.origin == Origin::Source => {
            inputs.get(&normalize(&join(split(&it.path).0, target)))
        }
        _ => None,
    };
    let mut way = std::iter::successors(Some(link), next).take(MOST_LINKS);
    way.find(|it| matches!(it.content, Content::File { .. }))
}

/// A source and an output may differ only by the `graph-out/` that their folders' names leave out.
fn refuse_one_folder(actions: &[Action]) -> Result<(), ActionError> {
    let mut files = FxHashMap::default();
    for action in actions {
        let (outputs, file) = (&action.spec.outputs, action.file.as_deref());
        if !outputs.is_shared
            && !outputs.folder.is_empty()
            && let Some((other, file)) = files.insert(&outputs.folder, file).flatten().zip(file)
        {
            return Err(ActionError::Failed(format!(
                "`{other}` and `{file}` would share `{}`: give each a target of its own",
                outputs.folder
            )));
        }
    }
    Ok(())
}
