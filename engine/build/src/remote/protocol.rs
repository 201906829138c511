//! What `graph` says to the copy of itself that it sends to a worker, and what it hears back.
//!
//! The copy runs the action with the same executor, so verdicts, logs and timeouts are the same. It
//! also hashes the outputs, so that later keys need no download. Both ends are one program, so
//! these formats need no version.

use super::{RemoteClient, Workers};
use graph_action::ActionSpec;
use graph_cache::store::Entry;
use graph_cache::{Digest, encode};
use graph_exec::Used;
use graph_plan::ToolName;
use graph_plan::layout::{STATE, join};
use graph_remote::{BlobSource, RemoteInput, RemoteJob, Unavailable, unseal, vetted};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// These lie beside the folder `ROOT`, which stands for the workspace's root.
pub(super) const ORDER: &str = "order";
const PROGRAM: &str = "graph";
const ROOT: &str = "work";
/// The server's timeout is this much longer than the action's, which the copy enforces.
const OVERHEAD: Duration = Duration::from_secs(120);

/// The one output that the server keeps: each content once, named by its digest.
pub(super) fn contents_folder() -> String {
    join(STATE, "contents")
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub tools: Vec<ToolName>,
    pub system_name: Option<String>,
    /// With none, the worker only says what its tools are.
    pub work: Option<OrderedAction>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OrderedAction {
    /// What the first worker said of its tools.
    pub tools: Digest,
    pub spec: ActionSpec,
    pub scripts: Vec<String>,
    /// The caller's variables that it asks for.
    pub variables: Vec<(String, String)>,
    /// What a failed test leaves shows why it failed.
    pub keeps_outputs_of_failure: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Tools(Workers),
    /// The worker is at fault.
    Unfit(String),
    Ran(Box<Ran>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ran {
    /// Why the action failed, if it did.
    pub failure: Option<String>,
    pub entry: Entry,
    pub used: Used,
    /// The [portable digest](graph_exec::Toolchain::portable_digest) of its tools.
    pub toolchain: Digest,
}

impl RemoteClient {
    /// Runs an order on a worker, with `inputs` from the root. Also says whether the server answered
    /// from memory, which `job`'s flags allow or forbid.
    pub(super) fn place(
        &self,
        order: &Order,
        inputs: BTreeMap<String, RemoteInput>,
        mut job: RemoteJob,
    ) -> Result<(Report, bool), Unavailable> {
        let remote = self.remote();
        let unfit = |why: &str| {
            remote.warn(format!("has a worker that {why}, so actions ran here"));
            Unavailable::Missing
        };
        let file = |(sha, source), executable| RemoteInput::File {
            sha,
            executable,
            source,
        };
        job.inputs = inputs
            .into_iter()
            .map(|(path, input)| (join(ROOT, &path), input))
            .collect();
        job.inputs.extend([
            (ROOT.into(), RemoteInput::Folder),
            (ORDER.into(), file(BlobSource::bytes(encode(order)), false)),
            (PROGRAM.into(), file(self.blobs.own_program()?, true)),
        ]);
        // Some workers make the input root their `/`, and mount only `/usr` in it.
        let into_usr = |name: &str| {
            (
                name.into(),
                RemoteInput::Symlink {
                    target: join("usr", name),
                },
            )
        };
        job.inputs
            .extend(["bin", "lib", "lib64", "sbin"].map(into_usr));
        job.arguments = vec![format!("../{PROGRAM}"), "internal".into(), "worker".into()];
        job.env
            .insert("PATH".into(), graph_exec::SYSTEM_PATH.into());
        job.working_folder = ROOT.into();
        job.output = order.work.as_ref().map(|_| contents_folder());
        job.platform.clone_from(&self.platform);
        let timeout = order
            .work
            .as_ref()
            .map_or(Some(Duration::ZERO), |work| work.spec.policy.timeout);
        job.timeout = timeout.map(|timeout| timeout.saturating_add(OVERHEAD));
        let finished = self.wait(remote.execute(&job))?;
        match unseal(&finished.stdout).and_then(|report| postcard::from_bytes(report).ok()) {
            Some(Report::Unfit(why)) => Err(unfit(&why)),
            Some(Report::Ran(mut ran)) => {
                ran.entry = vetted(ran.entry).ok_or_else(|| unfit("named an impossible output"))?;
                Ok((Report::Ran(ran), finished.reused))
            }
            Some(report) => Ok((report, finished.reused)),
            None => {
                let (code, said) = (
                    finished.exit_code,
                    String::from_utf8_lossy(&finished.stderr),
                );
                Err(unfit(&format!(
                    "cannot run graph (exit {code}: {:.300})",
                    said.trim()
                )))
            }
        }
    }
}
