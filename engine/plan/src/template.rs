//! All that a target's actions take from the tree and ask of the machine.

use crate::gateway::Db;
use crate::layout::{join, normalize, split};
use crate::search::{Declared, sources};
use crate::{PlanError, Sources, programs};
use graph_crates::Subcommand;
use graph_kdl::{Body, Cargo, Recipe, Step};
use serde::{Deserialize, Serialize};

/// The caller's variables that Cargo's tests get without asking.
pub const TEST_VARIABLES: [&str; 2] = ["RUST_BACKTRACE", "RUST_LOG"];

/// With its declaration and its dependencies' outputs, this decides a target's actions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    pub sources: Sources,
    pub requirements: Requirements,
}

/// What a target asks of the machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirements {
    /// Sorted.
    pub tools: Vec<ToolName>,
    /// The programs of the workspace that it starts, and whether each goes on `PATH`.
    pub scripts: Vec<(String, bool)>,
    /// The caller's variables that it gets, secrets apart.
    pub variables: Vec<String>,
    pub cargo: Option<CargoUse>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ToolName {
    /// On the caller's `PATH`, or absolute.
    pub name: String,
    /// The folder whose toolchain file chooses it.
    pub folder: String,
    /// Those of the target's `env` that choose a version.
    pub variables: Vec<(String, String)>,
    /// It is left out where it is not installed.
    pub is_optional: bool,
}

/// How a target uses Cargo.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CargoUse {
    /// For each step that compiles: the manifest of its workspace, and the one that it names.
    pub workspaces: Vec<[String; 2]>,
    /// One of its own programs may start Cargo, on any package.
    pub is_open_ended: bool,
}

impl ToolName {
    pub fn new(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }
}

#[salsa::tracked]
pub(crate) fn requirements<'db>(
    db: &'db dyn Db,
    declared: Declared<'db>,
) -> Result<Requirements, PlanError> {
    let sources = sources(db, declared).as_ref().map_err(Clone::clone)?;
    let recipe = &declared.target(db).unpack().recipe;
    let mut all = Requirements::default();
    if matches!(recipe.body, Body::Fetch(_)) {
        return Ok(all);
    }
    let passed = recipe.pass_env.iter().chain(&sources.variables);
    let is_set =
        |name| recipe.secret_env.contains(name) || recipe.env.iter().any(|(set, _)| set == name);
    all.variables
        .extend(passed.filter(|name| !is_set(name)).cloned());
    let named = programs(recipe).into_iter().map(|(program, _)| program);
    for program in named.chain(sources.tools.iter().cloned()) {
        if program.starts_with('/') || !program.contains('/') {
            all.tools.push(ToolName::new(program));
        } else {
            let is_on_path = recipe.tools.iter().any(|tool| tool.value == program);
            all.scripts.push((program, is_on_path));
        }
    }
    let starts_cargo = all.tools.iter().any(|tool| split(&tool.name).1 == "cargo");
    if let Some(file) = crate::crates::toolchain_file_of_cwd(db, recipe) {
        let is_rusts =
            |it: &&mut ToolName| it.name.starts_with("cargo") || it.name.starts_with("rust");
        (all.tools.iter_mut().filter(is_rusts))
            .for_each(|it| it.folder = split(&file).0.to_owned());
    }
    for step in cargo_steps(recipe) {
        let folder = split(&manifest_of(step)).0.to_owned();
        let tool = |name, is_optional| ToolName {
            name,
            folder: folder.clone(),
            variables: Vec::new(),
            is_optional,
        };
        let subcommand = Subcommand::of(&step.subcommand);
        let is_plug_in = subcommand.is_plug_in();
        if matches!(subcommand, Subcommand::Test | Subcommand::Nextest) {
            let is_new = |name: &&str| !recipe.has_env(name);
            all.variables
                .extend(TEST_VARIABLES.into_iter().filter(is_new).map(Into::into));
        }
        all.tools.push(tool("cargo".to_owned(), false));
        all.tools
            .extend(is_plug_in.then(|| tool(format!("cargo-{}", step.subcommand), true)));
    }
    let choices = recipe
        .env
        .iter()
        .filter(|it| it.0 == "RUSTUP_TOOLCHAIN" || it.0.ends_with("ENV_VERSION"));
    let choices = Vec::from_iter(choices.filter_map(|it| Some((it.0.clone(), it.1.plain()?))));
    (all.tools.iter_mut()).for_each(|it| it.variables.clone_from(&choices));
    all.tools.sort_unstable();
    all.tools.dedup();
    all.cargo = (starts_cargo || cargo_steps(recipe).next().is_some()).then(|| CargoUse {
        workspaces: workspaces(recipe, sources),
        is_open_ended: starts_cargo || all.tools.iter().any(|tool| tool.is_optional),
    });
    Ok(all)
}

fn cargo_steps(recipe: &Recipe) -> impl Iterator<Item = &Cargo> {
    recipe.steps().iter().filter_map(|step| match step {
        Step::Cargo(cargo) => Some(cargo),
        Step::Run { .. } | Step::Sh(_) => None,
    })
}

fn manifest_of(step: &Cargo) -> String {
    normalize(step.manifest.as_ref().map_or("Cargo.toml", |it| &it.value))
}

fn workspaces(recipe: &Recipe, sources: &Sources) -> Vec<[String; 2]> {
    let workspace_of = |step| {
        let manifest = manifest_of(step);
        let mut crates = sources.crates.iter();
        let member = crates.find(|it| join(&it.folder, "Cargo.toml") == manifest);
        [
            member.map_or(&manifest, |it| &it.manifest).clone(),
            manifest,
        ]
    };
    let compiling = cargo_steps(recipe).filter(|step| step.subcommand != "fmt");
    compiling.map(workspace_of).collect()
}
