//! Sends an action and its inputs to a worker.

use super::protocol::{Order, Report, Work};
use super::{RemoteClient, Workers};
use crate::context::Context;
use crate::once::Once;
use crate::target::ResolvedTarget;
use crate::tools::values_of;
use graph_action::{ActionError, ActionSpec, Input, Origin};
use graph_cache::store::{Content, Entry};
use graph_cache::{Digest, hash_file};
use graph_exec::{ActionResult, Listener, OWN_PROGRAM};
use graph_kdl::Kind;
use graph_plan::NodeId;
use graph_plan::layout::beneath;
use graph_remote::{BlobSource, RemoteInput, RemoteJob, Sha, Unavailable};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// A content under the server's name for it.
type Blob = (Sha, BlobSource);

/// What has been hashed for the server in this build.
#[derive(Default)]
pub(super) struct InputBlobs {
    program: OnceLock<Option<Blob>>,
    by_digest: Once<Digest, Option<Blob>>,
    /// By a target's result: those of its contents that came from the server.
    outputs: Once<Digest, Arc<FxHashMap<Digest, Blob>>>,
}

fn on_disk(path: PathBuf) -> Option<Blob> {
    let sha = Sha::of_reader(File::open(&path).ok()?).ok()?;
    Some((
        sha,
        BlobSource::new(move || Ok(Box::new(File::open(&path)?))),
    ))
}

impl InputBlobs {
    pub(super) fn own_program(&self) -> Result<Blob, Unavailable> {
        self.program
            .get_or_init(|| on_disk(OWN_PROGRAM.clone()))
            .clone()
            .ok_or(Unavailable::Missing)
    }
}

impl RemoteClient {
    /// `None` if it has to run here after all. The flags say whether the server may remember the
    /// result, and whether it may answer from memory.
    pub(crate) fn execute(
        &self,
        context: &Context<'_>,
        target: &ResolvedTarget<'_>,
        workers: Workers,
        spec: &ActionSpec,
        [remember, reuse]: [bool; 2],
        listener: &dyn Listener,
    ) -> Option<ActionResult> {
        let inputs = spec.inputs.iter().filter(|it| it.placed_from.is_none());
        let inputs = inputs.map(|input| Some((input.path.clone(), self.ship(context, input)?)));
        let (inputs, request) = (
            inputs.collect::<Option<BTreeMap<_, _>>>()?,
            target.tools.request(),
        );
        let work = Work {
            tools: workers.digest,
            spec: without_node_numbers(spec),
            scripts: request.scripts.clone(),
            variables: values_of(&request.variables),
            keeps_outputs_of_failure: target.head.kind == Kind::Test,
        };
        let order = Order {
            tools: request.tools.clone(),
            system_name: context.workspace.settings.system.clone(),
            work: Some(work),
        };
        listener.started();
        let job = RemoteJob {
            remember: remember && workers.is_confined,
            reuse,
            ..RemoteJob::default()
        };
        let (Report::Ran(mut ran), reused) = self.place(&order, inputs, job).ok()? else {
            return None;
        };
        self.replay_log(&mut ran.entry, listener)?;
        let must_download = context.wanted[target.id]
            || !remember
            || ran.failure.is_some()
            || self.store.read_only();
        must_download
            .then(|| self.wait(self.remote().download_all(&mut ran.entry)))
            .transpose()
            .ok()?;
        Some(ActionResult {
            outcome: ran
                .failure
                .map_or(Ok(()), |message| Err(ActionError::Failed(message))),
            duration: (!reused).then_some(ran.entry.duration),
            used: ran.used,
            remote: Some(ran.entry),
        })
    }

    fn replay_log(&self, entry: &mut Entry, listener: &dyn Listener) -> Option<()> {
        let Some(log) = entry.log else {
            return Some(());
        };
        self.wait(self.remote().download(entry, [log].into()))
            .ok()?;
        let (mut log, mut piece) = (self.store.contents(entry, log).ok()?, vec![0; 64 << 10]);
        loop {
            match log.read(&mut piece).ok()? {
                0 => return Some(()),
                count => listener.printed(&piece[..count]),
            }
        }
    }

    /// `None` for what the protocol cannot carry, and for a file that has changed.
    fn ship(&self, context: &Context<'_>, input: &Input) -> Option<RemoteInput> {
        beneath("", &input.path)?;
        match input.content.clone() {
            Content::Symlink { target } => Some(RemoteInput::Symlink { target }),
            Content::Folder { mode } => {
                (mode == Content::EXECUTABLE).then_some(RemoteInput::Folder)
            }
            Content::File { mode, .. } if mode != Content::usual_mode(mode) => None,
            Content::File { digest, .. } => {
                let (sha, source) = self
                    .blobs
                    .by_digest
                    .get(digest, || self.blob(context, input, digest))?;
                Some(RemoteInput::File {
                    sha,
                    executable: input.content.is_program(),
                    source,
                })
            }
        }
    }

    fn blob(&self, context: &Context<'_>, input: &Input, digest: Digest) -> Option<Blob> {
        if let Origin::Output(dep) = input.origin {
            if let Some(blob) = self.known_to_server(context, dep)?.get(&digest) {
                return Some(blob.clone());
            }
            context
                .finished
                .materialize(dep, false, &|wait| wait())
                .ok()?;
        }
        let path = context.host.root.join(&input.path);
        let blob = on_disk(path.clone())?;
        (hash_file(&File::open(path).ok()?).ok()? == digest).then_some(blob)
    }

    fn known_to_server(
        &self,
        context: &Context<'_>,
        dep: NodeId,
    ) -> Option<Arc<FxHashMap<Digest, Blob>>> {
        Some(
            self.blobs
                .outputs
                .get(*context.finished.state(dep)?.result, || {
                    let (records, mut known) = (
                        context.finished.records(dep).into_iter().flatten(),
                        FxHashMap::default(),
                    );
                    for entry in records
                        .filter_map(|record| self.store.get(&record.key))
                        .map(Arc::new)
                    {
                        let named = |(_, blob)| Some((Sha::in_entry(&entry, blob)?, blob));
                        known.extend(entry.files().filter_map(named).map(|(sha, blob)| {
                            (blob.digest, (sha, self.remote().source(&entry, blob)))
                        }));
                    }
                    Arc::new(known)
                }),
        )
    }
}

/// A target's number differs from request to request, and the server would take that for other work.
fn without_node_numbers(spec: &ActionSpec) -> ActionSpec {
    let plain = |input: &Input| match input.origin {
        Origin::Output(_) => Input {
            origin: Origin::Output(0),
            ..input.clone()
        },
        _ => input.clone(),
    };
    let mut spec = spec.clone();
    (spec.inputs.shared, spec.inputs.own) = (
        spec.inputs.shared.iter().map(plain).collect(),
        spec.inputs.own.iter().map(plain).collect(),
    );
    spec
}
