//! Cargo's lasting folder, around an action that has a `cargo` step or the `cargo` tool.

use super::execute::Run;
use super::{Launch, Process, private_copy, quoted};
use crate::error::{Context, Halt};
use crate::machine::OWN_PROGRAM;
use graph_cache::Digest;
use graph_cargo::{Folder, Package, PrepareError};
use graph_kdl::{Cargo, Hole, Recipe, Step};
use graph_plan::layout::{STATE, join, normalize, split};
use graph_plan::{IngredientKind, programs};
use graph_process::Access;
use std::collections::BTreeMap;
use std::env;
use std::fs::File;

/// An action's turn in a folder, which ends when this is dropped.
pub(super) struct Turn {
    folder: Folder,
    workspaces: Vec<String>,
    _lock: File,
}

fn steps(recipe: &Recipe) -> impl Iterator<Item = &Cargo> {
    recipe.steps().iter().filter_map(|step| {
        if let Step::Cargo(cargo) = step {
            Some(cargo)
        } else {
            None
        }
    })
}

fn manifest_of(step: &Cargo) -> String {
    normalize(step.manifest.as_ref().map_or("Cargo.toml", |it| &it.value))
}

/// Whether something other than a plain step may start Cargo.
fn is_open_ended(recipe: &Recipe) -> bool {
    steps(recipe).any(|step| graph_cargo::Step::is_open_ended(&step.subcommand))
        || programs(recipe)
            .iter()
            .any(|(name, _)| split(name).1 == "cargo")
}

/// The tools of a recipe's steps, each with the folder whose toolchain file chooses it.
pub(crate) fn cargo_tools(recipe: &Recipe) -> impl Iterator<Item = (String, String)> {
    steps(recipe).flat_map(|step| {
        let folder = split(&manifest_of(step)).0.to_owned();
        let plug_in = format!("cargo-{}", step.subcommand);
        let wants_plug_in = graph_cargo::Step::is_open_ended(&step.subcommand)
            && super::hints::is_installed(&plug_in);
        ["cargo".to_owned()]
            .into_iter()
            .chain(wants_plug_in.then_some(plug_in))
            .map(move |name| (name, folder.clone()))
    })
}

/// A task's `arguments` are for the program or the tests that Cargo runs.
pub(super) fn process(
    step: &Cargo,
    out: &str,
    fill: &dyn Fn(&Hole) -> Vec<String>,
    arguments: &[String],
) -> Process {
    let mut args: Vec<String> = step.args.iter().flat_map(|arg| arg.words(fill)).collect();
    let needs_dashes = !arguments.is_empty()
        && !args.iter().any(|arg| arg == "--")
        && !graph_cargo::Step::is_open_ended(&step.subcommand);
    args.extend(needs_dashes.then(|| "--".to_owned()));
    args.extend_from_slice(arguments);
    let step = graph_cargo::Step {
        subcommand: step.subcommand.clone(),
        args,
        package: step.package.as_ref().map(|it| it.value.clone()),
        manifest: step.manifest.is_some().then(|| manifest_of(step)),
        target: step.target.clone(),
        profile: step.profile.clone(),
        features: step.features.clone(),
        out: out.to_owned(),
    };
    let words: Vec<_> = step.shown().iter().map(|word| quoted(word)).collect();
    Process::internal("cargo", &step, words.join(" "))
}

impl Run<'_, '_> {
    /// Call before taking a job slot, which the Cargo that has the folder could be using.
    pub(super) fn wait_for_cargo(&self, launch: &Launch) -> Result<Option<Turn>, Halt> {
        let (recipe, crates) = (&self.opened.target.recipe, &self.opened.sources.crates);
        if !self.has_cargo() {
            return Ok(None);
        }
        let workspace_of = |step| {
            let manifest = manifest_of(step);
            let member = crates
                .iter()
                .find(|it| join(&it.folder, "Cargo.toml") == manifest);
            member.map_or(manifest, |it| it.manifest.clone())
        };
        let compiling = steps(recipe).filter(|step| step.subcommand != "fmt");
        let workspaces: Vec<String> = compiling.map(workspace_of).collect();
        let open_ended = is_open_ended(recipe);
        // Build scripts remember where they ran, so a private copy has a folder to itself.
        let user = (&self.action.out, &self.action.file);
        let private = recipe.writable_inputs.then_some(user);
        let passed = self.opened.kit.wants.variables.iter();
        let passed = passed.filter_map(|name| Some((name.clone(), env::var(name).ok()?)));
        let variables = BTreeMap::from_iter(passed.chain(launch.env.iter().cloned()));
        let setting = (
            workspaces.first().filter(|_| !open_ended),
            private,
            variables,
        );
        let folder = Folder::new(&self.round.root.join(STATE), &setting, &user, open_ended);

        let lock = folder.lock_file().cannot("make Cargo's folder")?;
        if lock.try_lock().is_err() {
            self.step_aside(|| lock.lock())
                .cannot("lock Cargo's folder")?;
            if self.round.is_stopped() {
                return Err(Halt::Cancelled);
            }
        }
        Ok(Some(Turn {
            folder,
            workspaces,
            _lock: lock,
        }))
    }

    fn has_cargo(&self) -> bool {
        self.opened
            .kit
            .wants
            .tools
            .iter()
            .any(|(name, _)| split(name).1 == "cargo")
    }

    /// Makes the folder ready, and opens it to a launch that has its whole environment.
    pub(super) fn prepare_cargo(
        &mut self,
        turn: &Turn,
        launch: &mut Launch,
        access: &mut Access,
    ) -> Result<(), Halt> {
        let root = self.round.root;
        let place = launch.cwd.as_deref().unwrap_or(root);
        let action = self.as_cargo_sees_it(turn, launch)?;
        let prepared = turn.folder.prepare([root, place], &OWN_PROGRAM, &action);
        let prepared = prepared.map_err(|error| match error {
            PrepareError::OutdatedLock(_) => Halt::Failed(error.to_string()),
            PrepareError::Io(_) => Halt::Surroundings(error.to_string()),
        })?;
        // In a private copy, a lock file that was made just now is still missing.
        for made in prepared.read.iter().filter(|_| place != root) {
            let copy = place.join(made.strip_prefix(root).unwrap_or(made));
            if made.ends_with("Cargo.lock") && made.exists() && !copy.exists() {
                std::fs::copy(made, copy).cannot("copy Cargo.lock")?;
            }
        }
        launch
            .env
            .retain(|(name, _)| prepared.env.iter().all(|(set, _)| set != name));
        launch.env.extend(prepared.env);
        access.read.extend(prepared.read);
        access.write.extend(prepared.write);
        self.print(prepared.warnings.as_bytes(), false);
        Ok(())
    }

    fn as_cargo_sees_it<'s>(
        &'s self,
        turn: &'s Turn,
        launch: &'s Launch,
    ) -> Result<graph_cargo::Action<'s>, Halt> {
        let (recipe, sources, kit) = (
            &self.opened.target.recipe,
            &self.opened.sources,
            &self.opened.kit,
        );
        let env: BTreeMap<_, _> = launch
            .env
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .collect();
        let tools = kit
            .wants
            .tools
            .iter()
            .zip(&kit.tools)
            .map(|((name, folder), tool)| (join(folder, name), tool.digest));
        let system = kit
            .ingredients
            .0
            .iter()
            .filter(|it| it.kind == IngredientKind::System);
        let packages = sources.crates.iter().map(|it| Package {
            name: it.name.clone(),
            folder: it.folder.clone(),
        });
        let commands = Vec::from_iter(launch.processes.iter().map(|it| &it.args));
        Ok(graph_cargo::Action {
            command: Digest::of_value(&commands),
            workspaces: turn.workspaces.iter().map(String::as_str).collect(),
            packages: packages.collect(),
            files: self
                .inputs()
                .map(|input| (&*input.path, input.digest))
                .collect(),
            placed: private_copy::placed(self)?,
            readable: sources.readable.iter().map(String::as_str).collect(),
            tools: tools
                .chain(system.map(|it| (it.name.to_string(), it.digest)))
                .collect(),
            confined: !recipe.unconfined,
            env,
        })
    }
}
