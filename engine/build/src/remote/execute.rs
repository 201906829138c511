//! Has a worker carry out an order.

use super::RemoteClient;
use super::protocol::{Order, Report};
use crate::once::Once;
use graph_action::ActionError;
use graph_cache::Digest;
use graph_cache::store::Entry;
use graph_exec::{Access, ActionResult, Listener, OWN_PROGRAM};
use graph_remote::{BlobSource, RemoteInput, RemoteJob, Sha, Unavailable};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// A content under the server's name for it.
pub(crate) type RemoteBlob = (Sha, BlobSource);

/// What has been hashed for the server in this build.
#[derive(Default)]
pub(crate) struct InputBlobs {
    program: OnceLock<Option<RemoteBlob>>,
    pub by_digest: Once<Digest, Option<RemoteBlob>>,
    /// By a target's result: those of its contents that came from the server.
    pub outputs: Once<Digest, Arc<FxHashMap<Digest, RemoteBlob>>>,
}

pub(crate) fn on_disk(path: PathBuf) -> Option<RemoteBlob> {
    let sha = Sha::of_reader(File::open(&path).ok()?).ok()?;
    Some((
        sha,
        BlobSource::new(move || Ok(Box::new(File::open(&path)?))),
    ))
}

impl InputBlobs {
    pub(super) fn own_program(&self) -> Result<RemoteBlob, Unavailable> {
        self.program
            .get_or_init(|| on_disk(OWN_PROGRAM.clone()))
            .clone()
            .ok_or(Unavailable::Missing)
    }
}

impl RemoteClient {
    /// `None` if it has to run here after all. Its outputs may stay on the server unless `needs_outputs`.
    /// `toolchain` is the portable digest of the tools that it would have here.
    pub(crate) fn execute(
        &self,
        order: &Order,
        inputs: BTreeMap<String, RemoteInput>,
        job: RemoteJob,
        needs_outputs: bool,
        toolchain: Digest,
        listener: &dyn Listener,
    ) -> Option<ActionResult> {
        let (Report::Ran(mut ran), reused) = self.place(order, inputs, job).ok()? else {
            return None;
        };
        self.replay_log(&mut ran.entry, listener)?;
        let must_download = needs_outputs || ran.failure.is_some() || self.store.read_only();
        must_download
            .then(|| self.wait(self.remote().download_all(&mut ran.entry)))
            .transpose()
            .ok()?;
        (ran.used.own).extend((ran.toolchain != toolchain).then_some(Access::Workers));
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
}
