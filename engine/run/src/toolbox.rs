//! What a target takes from this machine: tools, variables and the system itself.

use crate::error::{Context, Halt};
use crate::files::Files;
use crate::remote::{Uplink, Workforce, is_portable};
use graph_cache::{Digest, Hasher, Ledger, Observation, Packed, StampList, Stamps, encode};
use graph_kdl::{Body, Hole, Target};
use graph_plan::{IngredientKind, Ingredients, Sources, programs};
use graph_tools::Tool;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::env;
use std::hash::Hash;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// Few of these differ in a workspace, so each is met once.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Wants {
    /// Each with the folder from which it is looked for.
    pub tools: Vec<(String, String)>,
    /// Programs of the workspace that go on `PATH`.
    pub scripts: Vec<String>,
    pub variables: Vec<String>,
    /// The root's absolute path.
    pub root: bool,
    /// The system's packages and sandbox.
    system: bool,
    /// A server's workers may meet them instead.
    portable: bool,
}

impl Wants {
    pub(crate) fn of(target: &Target, sources: &Sources) -> Self {
        let recipe = &target.recipe;
        let mut wants = Self {
            variables: recipe
                .pass_env
                .iter()
                .chain(&sources.variables)
                .cloned()
                .collect(),
            root: recipe
                .texts()
                .iter()
                .any(|text| text.holes().contains(&&Hole::Root)),
            system: !matches!(recipe.body, Body::Fetch(_)),
            ..Self::default()
        };
        wants.variables.retain(|name| {
            !recipe.secret_env.contains(name) && recipe.env.iter().all(|(set, _)| set != name)
        });
        let named = programs(recipe)
            .into_iter()
            .map(|(program, _)| program)
            .chain(sources.tools.iter().cloned());
        for program in named.filter(|_| wants.system) {
            if program.starts_with('/') || !program.contains('/') {
                wants.tools.push((program, String::new()));
                continue;
            }
            wants.tools.extend(
                graph_tools::interpreter_of(Path::new(&program)).map(|tool| (tool, String::new())),
            );
            if recipe.tools.iter().any(|tool| tool.value == program) {
                wants.scripts.push(program);
            }
        }
        wants.tools.extend(crate::action::cargo_tools(recipe));
        wants.tools.sort_unstable();
        wants.tools.dedup();
        let has_cargo = wants.tools.iter().any(|(tool, _)| tool == "cargo");
        wants.portable = !wants.root && !has_cargo && is_portable(target, sources);
        wants
    }

    /// What a worker has to provide.
    pub(crate) fn tools_alone(&self) -> Self {
        Self {
            tools: self.tools.clone(),
            system: self.system,
            ..Self::default()
        }
    }
}

/// Wants, met.
pub(crate) struct Kit<'a> {
    pub wants: Wants,
    pub ingredients: Ingredients<'a>,
    pub digest: Digest,
    /// In the order of the wants.
    pub tools: Vec<Found<'a>>,
    pub system: Option<Found<'a>>,
    /// Set if its actions go to a server's workers.
    pub workforce: Option<Workforce>,
}

/// A tool, as the ledger keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Found<'a> {
    pub digest: Digest,
    /// The caller's variables that led to it, and their digest.
    #[serde(borrow)]
    variables: Vec<&'a str>,
    values: Digest,
    /// The files whose content is in the digest.
    pub keyed: StampList<'a>,
    tool: Packed<'a>,
}

impl Found<'_> {
    pub(crate) fn tool(&self) -> Tool {
        self.tool.unpack()
    }
}

/// Computes each value once, however many threads ask for it.
pub(crate) struct Once<K, V>(Mutex<FxHashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Once<K, V> {
    pub(crate) fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(compute).clone()
    }
}

pub(crate) struct Toolbox<'a> {
    root: &'a Path,
    ledger: &'a Ledger,
    pub files: Files<'a>,
    /// The workspace's own name for the system.
    system_name: Option<&'a str>,
    /// Under `--remote-exec`.
    pub workers: Option<(&'a Uplink, crate::Sink<'a>)>,
    found: Once<(String, String), Result<Found<'a>, Halt>>,
    kits: Once<Vec<u8>, Result<Arc<Kit<'a>>, Halt>>,
}

impl<'a> Toolbox<'a> {
    pub(crate) fn new(root: &'a Path, ledger: &'a Ledger, system_name: Option<&'a str>) -> Self {
        Self {
            root,
            ledger,
            files: Files::new(ledger),
            system_name,
            workers: None,
            found: Once::default(),
            kits: Once::default(),
        }
    }

    /// `wants` is an encoded [`Wants`].
    pub(crate) fn kit(&self, wants: Packed<'_>) -> Result<Arc<Kit<'a>>, Halt> {
        self.kits.get(wants.0.to_vec(), || {
            self.assemble(wants.unpack()).map(Arc::new)
        })
    }

    fn assemble(&self, wants: Wants) -> Result<Kit<'a>, Halt> {
        let mut ingredients = Ingredients::default();
        let mut tools = Vec::new();
        for (name, folder) in &wants.tools {
            let tool = self.find(name, folder)?;
            ingredients.add(IngredientKind::Tool, name.clone(), tool.digest);
            tools.push(tool);
        }
        for name in &wants.variables {
            ingredients.add(
                IngredientKind::Environment,
                name.clone(),
                digest_of_variables([&**name]),
            );
        }
        if wants.root {
            ingredients.add(
                IngredientKind::System,
                "the root's path",
                Digest::of(self.root.as_os_str().as_bytes()),
            );
        }
        let system = wants.system.then(|| self.find("", "")).transpose()?;
        if let Some(system) = &system {
            let packages = self.system_name.map_or(system.digest, Digest::of);
            let machine = Digest::of_value(&(packages, env::consts::ARCH));
            ingredients.add(
                IngredientKind::System,
                "the system's set of packages",
                machine,
            );
            if !graph_process::landlock_is_enforced() {
                ingredients.add(
                    IngredientKind::System,
                    "running with no sandbox",
                    Digest::default(),
                );
            }
        }
        let mut workforce = None;
        if let Some((workers, sink)) = self.workers.filter(|_| wants.portable) {
            let alone = encode(&wants.tools_alone());
            let here = self.kit(Packed(&alone))?.digest;
            workforce = workers.workforce(alone, self.system_name, sink);
            if let Some(there) = workforce.filter(|there| there.digest != here) {
                ingredients.add(
                    IngredientKind::System,
                    "the workers' set of tools",
                    there.digest,
                );
            }
        }
        Ok(Kit {
            wants,
            workforce,
            digest: ingredients.digest(Digest::default()),
            ingredients,
            tools,
            system,
        })
    }

    /// The empty name is the system.
    fn find(&self, name: &str, folder: &str) -> Result<Found<'a>, Halt> {
        self.found.get((name.to_owned(), folder.to_owned()), || {
            let record = ("tool", &*format!("{name}\0{folder}"));
            let context = Digest::of(self.root.as_os_str().as_bytes());
            let saved = self.ledger.recall::<Found<'a>>(record, context);
            if let Some(found) = saved.filter(|found| {
                found.values == digest_of_variables(found.variables.iter().copied())
            }) {
                return Ok(found);
            }
            let tool = match name {
                "" => graph_tools::system(),
                _ => graph_tools::find(name, &self.root.join(folder))
                    .map_err(|error| Halt::Surroundings(error.to_string()))?,
            };
            let mut seen: Vec<_> = tool
                .watched
                .iter()
                .map(|path| Observation::of(path.to_string_lossy()))
                .collect();
            let (mut hasher, mut keyed) = (Hasher::default(), Stamps::default());
            for (name, path) in &tool.keyed {
                let path = path.to_string_lossy();
                let file = self
                    .files
                    .look_once(&path)
                    .cannot(format_args!("read `{path}`"))?;
                hasher.field(name).digest(&file.digest);
                keyed.push(&*path, file.stamp);
                seen.push(Observation {
                    path,
                    stamp: file.stamp,
                    content: None,
                });
            }
            let variables: Vec<&str> = tool.variables.iter().map(String::as_str).collect();
            let found = Found {
                digest: hasher.field(encode(&tool.facts)).finish(),
                values: digest_of_variables(variables.iter().copied()),
                variables,
                keyed: keyed.list(),
                tool: Packed(&encode(&tool)),
            };
            Ok(self.ledger.remember(record, context, seen, &found))
        })
    }
}

/// A variable that is not set differs from an empty one.
fn digest_of_variables<'n>(names: impl IntoIterator<Item = &'n str>) -> Digest {
    Digest::of_value(&names.into_iter().map(env::var_os).collect::<Vec<_>>())
}
