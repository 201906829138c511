//! Meets what targets ask for with this machine's tools and the caller's variables.

use crate::folders::real_folders_above;
use crate::once::Once;
use crate::remote::{RemoteClient, Workers};
use crate::{Sink, withdrawn};
use graph_action::{ActionError, ErrorContext};
use graph_cache::store::Store;
use graph_cache::{BuildDatabase, Digest, Observation, Packed, encode};
use graph_exec::{Host, Toolchain};
use graph_plan::{ToolName, real_outputs};
use graph_tools::{Tool, ToolError};
use serde::{Deserialize, Serialize};
use std::env::{self, VarError};
use std::sync::{Arc, OnceLock};

/// Few of these differ in a workspace, so each is met once.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ToolRequest {
    pub tools: Vec<ToolName>,
    /// Programs of the workspace that go on `PATH`.
    pub scripts: Vec<String>,
    pub variables: Vec<String>,
    pub secrets: Vec<String>,
    /// A server's workers may meet it instead.
    pub is_portable: bool,
    /// Then a pass that has been withdrawn calls for a second look, as a new tool does.
    pub is_for_test: bool,
}

/// What a request is met with.
pub(crate) struct Tools<'a> {
    request: ToolRequest,
    /// Each is a [`Tool`].
    found: Vec<Packed<'a>>,
    /// It changes with all that a target's keys could take from here.
    pub digest: Digest,
    /// Set if its actions go to a server's workers.
    pub workers: Option<Workers>,
    toolchain: OnceLock<Result<Toolchain, ActionError>>,
}

/// A tool, as the build database keeps it.
#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    /// The caller's variables that led to it, and their digest.
    #[serde(borrow)]
    variables: Vec<&'a str>,
    values: Digest,
    tool: Packed<'a>,
}

pub(crate) struct ToolCache<'a> {
    host: &'a Host,
    database: &'a BuildDatabase,
    store: &'a Store,
    /// The workspace's own name for the system.
    system_name: Option<&'a str>,
    /// Under `--remote-exec`.
    workers: Option<(&'a RemoteClient, Sink<'a>)>,
    found: Once<ToolName, Result<Packed<'a>, ActionError>>,
    met: Once<Vec<u8>, Result<Arc<Tools<'a>>, ActionError>>,
}

impl<'a> ToolCache<'a> {
    pub(crate) fn new(
        host: &'a Host,
        database: &'a BuildDatabase,
        store: &'a Store,
        system_name: Option<&'a str>,
        workers: Option<(&'a RemoteClient, Sink<'a>)>,
    ) -> Self {
        Self {
            host,
            database,
            store,
            system_name,
            workers,
            found: Once::default(),
            met: Once::default(),
        }
    }

    /// `request` is an encoded [`ToolRequest`].
    pub(crate) fn meet(&self, request: Packed<'_>) -> Result<Arc<Tools<'a>>, ActionError> {
        self.met.get(request.0.to_vec(), || {
            self.assemble(request.unpack()).map(Arc::new)
        })
    }

    fn assemble(&self, request: ToolRequest) -> Result<Tools<'a>, ActionError> {
        let find = |name: &ToolName| self.found.get(name.clone(), || self.find(name));
        let found: Vec<_> = request.tools.iter().map(find).collect::<Result<_, _>>()?;
        let variables = || {
            request
                .variables
                .iter()
                .chain(&request.secrets)
                .map(String::as_str)
        };
        if let Some(name) =
            variables().find(|name| matches!(env::var(name), Err(VarError::NotUnicode(_))))
        {
            return Err(ActionError::Infrastructure(format!(
                "the environment variable `{name}` is not UTF-8"
            )));
        }
        let workers = self.workers.filter(|_| request.is_portable);
        let workers = workers
            .and_then(|(client, sink)| client.workers(&request.tools, self.system_name, sink));
        let machine = (
            crate::cache::salt(self.system_name),
            workers,
            &self.host.home,
            request.is_for_test.then(|| withdrawn::latest(self.store)),
        );
        let digest = Digest::of_value(&(&found, digest_of_variables(variables()), machine));
        Ok(Tools {
            request,
            found,
            digest,
            workers,
            toolchain: OnceLock::new(),
        })
    }

    /// From the database, if the files and variables that led to it are the same.
    fn find(
        &self,
        ToolName {
            name,
            folder,
            variables: further,
            is_optional,
        }: &ToolName,
    ) -> Result<Packed<'a>, ActionError> {
        let (root, record) = (
            &self.host.root,
            ("tool", &*format!("{name}\0{folder}\0{further:?}")),
        );
        let saved = self
            .database
            .remembered::<Saved<'a>>(root, record, Digest::default());
        if let Some(saved) =
            saved.filter(|it| it.values == digest_of_variables(it.variables.iter().copied()))
        {
            return Ok(saved.tool);
        }
        let tool = match graph_tools::find(
            name,
            root.join(folder).components().as_path(),
            &real_outputs(root),
            further,
        ) {
            Err(ToolError::NotFound(_)) if *is_optional => {
                return Ok(self.database.lend(&Packed(&encode(&Tool::default()))));
            }
            found => found.map_err(|error| ActionError::Infrastructure(error.to_string()))?,
        };
        if tool.is_unwatchable {
            return Ok(self.database.lend(&Packed(&encode(&tool))));
        }
        let readable = tool.readable.iter().filter_map(|it| it.to_str());
        let real_folders = real_folders_above(root, readable);
        let seen = tool
            .watched
            .iter()
            .map(|path| Observation::of(root, path.to_string_lossy()))
            .chain(real_folders.into_iter().map(Observation::of_folder))
            .collect();
        let variables: Vec<&str> = tool.variables.iter().map(String::as_str).collect();
        let unwatched = Tool {
            watched: Vec::new(),
            variables: Vec::new(),
            ..tool.clone()
        };
        let saved = Saved {
            values: digest_of_variables(variables.iter().copied()),
            variables,
            tool: Packed(&encode(&unwatched)),
        };
        Ok(self
            .database
            .remember::<Saved<'a>>(record, Digest::default(), seen, &saved)
            .tool)
    }
}

impl Tools<'_> {
    pub(crate) fn request(&self) -> &ToolRequest {
        &self.request
    }

    /// Only a build that `installs` puts its folder of links on disk.
    pub(crate) fn toolchain(&self, host: &Host, installs: bool) -> Result<&Toolchain, ActionError> {
        let assemble = || {
            let tools = Vec::from_iter(self.found.iter().map(|it| it.unpack::<Tool>()));
            let scripts = Vec::from_iter(self.request.scripts.iter().map(String::as_str));
            let toolchain = Toolchain::new(
                &host.location,
                &tools,
                &scripts,
                values_of(&self.request.variables),
            );
            installs
                .then(|| toolchain.install())
                .transpose()
                .cannot("make a folder for the tools")?;
            Ok(toolchain)
        };
        self.toolchain
            .get_or_init(assemble)
            .as_ref()
            .map_err(Clone::clone)
    }
}

/// Those of the caller's variables that are set.
pub(crate) fn values_of(names: &[String]) -> Vec<(String, String)> {
    names
        .iter()
        .filter_map(|name| Some((name.clone(), env::var(name).ok()?)))
        .collect()
}

/// A variable that is not set differs from an empty one.
fn digest_of_variables<'n>(names: impl IntoIterator<Item = &'n str>) -> Digest {
    Digest::of_value(&Vec::from_iter(names.into_iter().map(env::var_os)))
}
