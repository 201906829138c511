//! Makes an order for a server's worker of an action and its inputs.

use crate::context::Context;
use crate::remote::{Order, OrderedAction, RemoteBlob, RemoteClient, Workers, on_disk};
use crate::target::ResolvedTarget;
use crate::tools::values_of;
use graph_action::{ActionSpec, Input, Origin};
use graph_cache::store::Content;
use graph_cache::{Digest, hash_file};
use graph_exec::{ActionResult, Listener};
use graph_kdl::Kind;
use graph_plan::NodeId;
use graph_plan::layout::beneath;
use graph_remote::{RemoteInput, RemoteJob, Sha};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

/// Sends the actions of one pass.
pub(super) struct Sender<'s, 'a> {
    pub client: &'s RemoteClient,
    pub context: &'s Context<'a>,
}

impl Sender<'_, '_> {
    /// `None` if it has to run here after all. The flags say whether the server may remember the
    /// result, and whether it may answer from memory.
    pub(super) fn execute(
        &self,
        target: &ResolvedTarget<'_>,
        workers: Workers,
        spec: &ActionSpec,
        [remember, reuse]: [bool; 2],
        listener: &dyn Listener,
    ) -> Option<ActionResult> {
        let inputs = spec.inputs.iter().filter(|it| it.placed_from.is_none());
        let inputs = inputs.map(|input| Some((input.path.clone(), self.ship(input)?)));
        let (inputs, request) = (
            inputs.collect::<Option<BTreeMap<_, _>>>()?,
            target.tools.request(),
        );
        let work = OrderedAction {
            tools: workers.digest,
            spec: without_node_numbers(spec),
            scripts: request.scripts.clone(),
            variables: values_of(&request.variables),
            keeps_outputs_of_failure: target.head.kind == Kind::Test,
        };
        let order = Order {
            tools: request.tools.clone(),
            system_name: self.context.workspace.settings.system.clone(),
            work: Some(work),
        };
        listener.started();
        let job = RemoteJob {
            remember: remember && workers.is_confined,
            reuse,
            ..RemoteJob::default()
        };
        let needs_outputs = self.context.wanted[target.id] || !remember;
        let toolchain = (target.toolchain(self.context).ok()?).portable_digest(self.context.host);
        self.client
            .execute(&order, inputs, job, needs_outputs, toolchain, listener)
    }

    /// `None` for what the protocol cannot carry, and for a file that has changed.
    fn ship(&self, input: &Input) -> Option<RemoteInput> {
        beneath("", &input.path)?;
        match input.content.clone() {
            Content::Symlink { target } => Some(RemoteInput::Symlink { target }),
            Content::Folder { mode } => {
                (mode == Content::EXECUTABLE).then_some(RemoteInput::Folder)
            }
            Content::File { inode: Some(_), .. } => None,
            Content::File { digest, .. } => {
                let (sha, source) = self
                    .client
                    .blobs
                    .by_digest
                    .get(digest, || self.blob(input, digest))?;
                Some(RemoteInput::File {
                    sha,
                    executable: input.content.is_program(),
                    source,
                })
            }
        }
    }

    fn blob(&self, input: &Input, digest: Digest) -> Option<RemoteBlob> {
        if let Origin::Output(dep) = input.origin {
            if let Some(blob) = self.known_to_server(dep)?.get(&digest) {
                return Some(blob.clone());
            }
            self.context
                .finished
                .materialize(dep, false, &|wait| wait())
                .ok()?;
        }
        let path = self.context.host.root.join(&input.path);
        let blob = on_disk(path.clone())?;
        (hash_file(&File::open(path).ok()?).ok()? == digest).then_some(blob)
    }

    fn known_to_server(&self, dep: NodeId) -> Option<Arc<FxHashMap<Digest, RemoteBlob>>> {
        Some(
            self.client
                .blobs
                .outputs
                .get(*self.context.finished.state(dep)?.result, || {
                    let (records, mut known) = (
                        self.context.finished.records(dep).into_iter().flatten(),
                        FxHashMap::default(),
                    );
                    for entry in records
                        .filter_map(|record| self.client.store.get(&record.key))
                        .map(Arc::new)
                    {
                        let named = |(_, blob)| Some((Sha::in_entry(&entry, blob)?, blob));
                        known.extend(entry.files().filter_map(named).map(|(sha, blob)| {
                            (
                                blob.digest,
                                (sha, self.client.remote().source(&entry, blob)),
                            )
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
        Arc::new(Vec::from_iter(spec.inputs.shared.iter().map(plain)).into()),
        spec.inputs.own.iter().map(plain).collect(),
    );
    spec
}
