//! What `graph` says to the copy of itself that it sends to a worker, and what it hears back.
//!
//! The copy runs the action as it would run here, so verdicts, logs and timeouts are the same. It
//! also hashes the outputs, so that later keys need no download. Both ends are one program, so
//! these formats need no version.

use super::RUNTIME;
use super::{Uplink, Workforce};
use crate::action::Launch;
use graph_cache::store::Entry;
use graph_cache::{Digest, encode};
use graph_plan::layout::{STATE, join};
use graph_remote::{Input, Job, Source, Unavailable, unseal, vetted};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// These lie beside the folder `ROOT`, which stands for the workspace's root.
pub(super) const ORDER: &str = "order";
const PROGRAM: &str = "graph";
const ROOT: &str = "work";
/// Where a worker's tools are looked for.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The server's timeout is this much longer than the action's, which the copy enforces.
const OVERHEAD: Duration = Duration::from_secs(120);

/// The one output that the server keeps: each content once, named by its digest.
pub(super) fn contents_folder() -> String {
    join(STATE, "contents")
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    /// Encoded [`Wants`](crate::wants::Wants), with nothing but tools and the system.
    pub wants: Vec<u8>,
    pub system_name: Option<String>,
    /// With none, the worker only says what its tools are.
    pub work: Option<Work>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Work {
    /// The tools that the key speaks of.
    pub tools: Digest,
    pub launch: Launch,
    pub scripts: Vec<String>,
    pub out: String,
    /// Made before the action starts.
    pub folders: Vec<String>,
    /// The outputs to take, if not all.
    pub only: Option<Vec<String>>,
    /// The inputs, if they must be writable.
    pub writable: Option<Vec<String>>,
    pub is_test: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    Tools(Workforce),
    /// The worker is at fault.
    Unfit(String),
    Ran {
        /// Why the action failed, if it did.
        failure: Option<String>,
        entry: Entry,
        /// The absolute path of the folder that it ran in.
        root: String,
    },
}

impl Uplink {
    /// Runs an order on a worker, with `inputs` from the root. Also says whether the server answered
    /// from memory, which `job`'s flags allow or forbid.
    pub(crate) fn place(
        &self,
        order: &Order,
        inputs: BTreeMap<String, Input>,
        mut job: Job,
    ) -> Result<(Report, bool), Unavailable> {
        let remote = self.remote();
        let unfit = |why: &str| {
            remote.warn(format!("has a worker that {why}, so actions ran here"));
            Unavailable::Missing
        };
        let file = |(sha, source), executable| Input::File {
            sha,
            executable,
            source,
        };
        let inputs = inputs
            .into_iter()
            .map(|(path, input)| (join(ROOT, &path), input));
        job.inputs = inputs.collect();
        job.inputs.extend([
            (ROOT.into(), Input::Folder),
            (ORDER.into(), file(Source::bytes(encode(order)), false)),
            (PROGRAM.into(), file(self.parcels.own_program()?, true)),
        ]);
        // Some workers make the input root their `/`, and mount only `/usr` in it.
        job.inputs
            .extend(["bin", "lib", "lib64", "sbin"].map(|name| {
                let target = join("usr", name);
                (name.into(), Input::Symlink { target })
            }));
        job.arguments = vec![format!("../{PROGRAM}"), "internal".into(), "worker".into()];
        job.env.insert("PATH".into(), PATH.into());
        job.working_folder = ROOT.into();
        job.output = order.work.as_ref().map(|_| contents_folder());
        job.platform.clone_from(&self.platform);
        let timeout = order
            .work
            .as_ref()
            .map_or(Some(Duration::ZERO), |work| work.launch.timeout);
        job.timeout = timeout.map(|timeout| timeout.saturating_add(OVERHEAD));

        let finished = RUNTIME.block_on(remote.execute(&job))?;
        match unseal(&finished.stdout).and_then(|report| postcard::from_bytes(report).ok()) {
            Some(Report::Unfit(why)) => Err(unfit(&why)),
            Some(Report::Ran {
                failure,
                entry,
                root,
            }) => {
                let entry = vetted(entry).ok_or_else(|| unfit("named an impossible output"))?;
                Ok((
                    Report::Ran {
                        failure,
                        entry,
                        root,
                    },
                    finished.reused,
                ))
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
