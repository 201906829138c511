//! Contents on their way from and to the server.

use super::RUNTIME;
use super::{Uplink, WORTH_MENTIONING};
use crate::receipt::Record;
use crate::round::Round;
use crate::{Event, Sink};
use graph_cache::Digest;
use graph_cache::store::Entry;
use graph_plan::NodeId;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// How many results are in memory at once, on their way in either direction.
const AT_ONCE: usize = 256;

/// Brings the contents of these results here, where the store knows only their names. What does not
/// arrive is lost, as an evicted blob is.
pub(crate) fn download(round: &Round<'_>, keys: impl Iterator<Item = Digest>) {
    let Some(uplink) = round.uplink else { return };
    let is_elsewhere = |entry: &Entry| {
        !entry.remote.is_empty() && !entry.blobs().all(|blob| round.store.holds(entry, blob))
    };
    let mut downloads = JoinSet::new();
    let arrived = |downloads: &mut JoinSet<Option<Entry>>| {
        if let Some(Ok(Some(entry))) = RUNTIME.block_on(downloads.join_next()) {
            _ = round.store.record(&entry);
        }
    };
    for mut entry in keys
        .filter_map(|key| round.store.get(&key))
        .filter(is_elsewhere)
    {
        if !uplink.is_up() {
            break;
        } else if downloads.len() == AT_ONCE {
            arrived(&mut downloads);
        }
        let remote = uplink.remote().clone();
        let download = async move { remote.download_all(&mut entry).await.ok().and(Some(entry)) };
        downloads.spawn_on(download, &RUNTIME);
    }
    while !downloads.is_empty() {
        arrived(&mut downloads);
    }
}

/// Downloads the outputs of several targets side by side, ahead of restoring them one by one.
pub(crate) fn download_targets(round: &Round<'_>, nodes: impl Iterator<Item = NodeId>) {
    if round.uplink.is_none() {
        return;
    }
    let mut nodes: Vec<NodeId> = nodes.collect();
    nodes.sort_unstable();
    nodes.dedup();
    let records = nodes.into_iter().filter_map(|id| {
        let node = round.node(id);
        (!node.finding.on_disk).then(|| round.records(id, &node).ok())?
    });
    let records = records.flatten();
    download(round, records.filter_map(|record| record.key_if_absent()));
}

impl Record {
    /// Its key, if some of its outputs are not on disk.
    pub(crate) fn key_if_absent(&self) -> Option<Digest> {
        let mut stamps = self.outputs.iter().map(|made| made.stamp);
        stamps
            .any(|stamp| stamp == graph_cache::Stamp::ABSENT)
            .then_some(self.key)
    }
}

pub(super) struct Uploads {
    tasks: Mutex<JoinSet<()>>,
    turns: Arc<Semaphore>,
}

impl Default for Uploads {
    fn default() -> Self {
        Self {
            tasks: Mutex::default(),
            turns: Arc::new(Semaphore::new(AT_ONCE)),
        }
    }
}

impl Uploads {
    pub(super) fn wait(&mut self, sink: Sink<'_>) {
        let all = std::mem::take(self.tasks.get_mut()).join_all();
        let mut all = std::pin::pin!(all);
        let soon = async { tokio::time::timeout(WORTH_MENTIONING, &mut all).await };
        if RUNTIME.block_on(soon).is_err() {
            sink(&Event::Blocked("uploads to the remote cache"));
            RUNTIME.block_on(all);
        }
    }
}

impl Uplink {
    /// Runs an upload beside the build, which waits for it only at its end.
    pub(crate) fn in_background(&self, upload: impl Future + Send + 'static) {
        let turns = self.uploads.turns.clone();
        let in_turn = async move {
            let _turn = turns.acquire().await;
            upload.await;
        };
        let mut tasks = self.uploads.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_on(in_turn, &RUNTIME);
    }

    pub(crate) fn store(&self) -> Arc<graph_cache::store::Store> {
        self.store.clone()
    }
}
