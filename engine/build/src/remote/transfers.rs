//! Contents on their way from and to the server.

use super::{RUNTIME, RemoteClient, WORTH_MENTIONING};
use crate::{Event, Sink};
use graph_cache::Digest;
use graph_cache::store::Entry;

use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// How many results are in memory at once, on their way in either direction.
const AT_ONCE: usize = 256;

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

impl RemoteClient {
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

    /// Runs these side by side, for as long as the server is there.
    pub(crate) fn all<T: Send + 'static>(
        &self,
        transfers: impl Iterator<Item = impl Future<Output = T> + Send + 'static>,
    ) {
        let mut running = JoinSet::new();
        for transfer in transfers.take_while(|_| self.is_up()) {
            if running.len() == AT_ONCE {
                self.wait(running.join_next());
            }
            running.spawn_on(transfer, &RUNTIME);
        }
        self.wait(running.join_all());
    }

    /// Brings the contents of these results here, where the store knows only their names. What does
    /// not arrive is lost, as an evicted blob is.
    pub(crate) fn download(&self, keys: impl Iterator<Item = Digest>) {
        let is_elsewhere = |entry: &Entry| {
            !entry.remote.is_empty() && !entry.blobs().all(|blob| self.store.holds(entry, blob))
        };
        self.all(
            keys.filter_map(|key| self.store.get(&key))
                .filter(is_elsewhere)
                .map(|mut entry| {
                    let (remote, store) = (self.remote().clone(), self.store.clone());
                    async move {
                        remote
                            .download_all(&mut entry)
                            .await
                            .map(|()| store.record(&entry))
                    }
                }),
        );
    }
}
