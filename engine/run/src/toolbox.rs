//! Meets targets' wants with this machine's tools, variables and system.

use crate::error::{Context, Halt};
use crate::files::Files;
use crate::once::Once;
use crate::remote::{Uplink, Workforce};
use crate::wants::Wants;
use graph_cache::{Digest, Hasher, Ledger, Name, Observation, Packed, StampList, Stamps, encode};
use graph_plan::{IngredientKind, Ingredients};
use graph_tools::Tool;
use serde::{Deserialize, Serialize};
use std::env::{self, VarError};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// Stands for the system where a tool's name is asked for.
const SYSTEM: &str = "";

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
            if let Err(VarError::NotUnicode(_)) = env::var(name) {
                return Err(Halt::Surroundings(format!(
                    "the environment variable `{name}` is not UTF-8"
                )));
            }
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
        let system = wants.system.then(|| self.find(SYSTEM, "")).transpose()?;
        if let Some(system) = &system {
            self.add_system(system, &mut ingredients);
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

    fn add_system(&self, system: &Found<'_>, ingredients: &mut Ingredients<'_>) {
        let mut add =
            |name: &'static str, digest| ingredients.add(IngredientKind::System, name, digest);
        let packages = self.system_name.map_or(system.digest, Digest::of);
        add(
            "the system's set of packages",
            Digest::of_value(&(packages, env::consts::ARCH)),
        );
        if !graph_process::landlock_is_enforced() {
            add("running with no sandbox", Digest::default());
        }
    }

    /// From the ledger, if the files and variables that led to it are the same.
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
                SYSTEM => graph_tools::system(),
                _ => graph_tools::find(name, &self.root.join(folder))
                    .map_err(|error| Halt::Surroundings(error.to_string()))?,
            };
            self.remember(record, context, &tool)
        })
    }

    /// Hashes a tool's files, and saves it with all the stamps that it rests on.
    fn remember(&self, record: Name<'_>, context: Digest, tool: &Tool) -> Result<Found<'a>, Halt> {
        let watched = tool.watched.iter().map(|path| path.to_string_lossy());
        let mut seen: Vec<_> = watched.map(Observation::of).collect();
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
            tool: Packed(&encode(tool)),
        };
        Ok(self.ledger.remember(record, context, seen, &found))
    }
}

/// A variable that is not set differs from an empty one.
fn digest_of_variables<'n>(names: impl IntoIterator<Item = &'n str>) -> Digest {
    Digest::of_value(&names.into_iter().map(env::var_os).collect::<Vec<_>>())
}
