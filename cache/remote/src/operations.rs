//! The operations in flight, and whether any worker is taking them.

use crate::connection::{Connection, Traffic};
use bazel_remote_apis::google::longrunning::CancelOperationRequest;
use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::{Duration, Instant};
use tokio::sync::SetOnce;

/// After this many call timeouts with every action queued, no worker will come.
const QUEUE_TIMEOUTS: u32 = 20;

#[derive(Default)]
pub(crate) struct Operations {
    /// Whether each is still queued, by name.
    queued: Mutex<HashMap<String, bool>>,
    last_progress: Mutex<Option<Instant>>,
    last_check: Mutex<Option<Instant>>,
    /// No worker came, or the server fell silent about one. It is still a cache.
    pub(crate) abandoned: SetOnce<()>,
}

impl Operations {
    pub(crate) fn update(&self, name: &str, is_queued: bool) {
        self.queued.lock().insert(name.to_owned(), is_queued);
    }

    pub(crate) fn end(&self, name: &str) {
        self.queued.lock().remove(name);
    }

    pub(crate) fn note_progress(&self) {
        *self.last_progress.lock() = Some(Instant::now());
    }

    /// Has this action and all later ones run here.
    pub(crate) fn abandon(&self, connection: &Connection, problem: String) {
        connection.health.warn(problem);
        _ = self.abandoned.set(());
    }

    /// A server need not be able to cancel, so its answers change nothing.
    pub(crate) async fn cancel(&self, connection: &Connection) {
        let names = std::mem::take(&mut *self.queued.lock()).into_keys();
        let cancels = names.map(|name| async {
            let mut client =
                OperationsClient::new(connection.link(Traffic::Lookup).channel.clone());
            let request = connection.request(CancelOperationRequest { name });
            client.cancel_operation(request).await
        });
        let _ = tokio::time::timeout(Duration::from_secs(1), join_all(cancels)).await;
    }

    /// An action may rightly take hours, so it is the server that has to show signs of life.
    pub(crate) async fn watch<T>(&self, connection: &Connection) -> T {
        let (started, call_timeout) = (Instant::now(), connection.server.call_timeout);
        loop {
            tokio::time::sleep(call_timeout).await;
            if !self.is_check_due(call_timeout) {
                continue;
            }
            if self.queued.lock().values().any(|queued| !queued) {
                self.note_progress();
            }
            let last_progress = self.last_progress.lock().unwrap_or(started);
            let idle = last_progress.max(started).elapsed();
            if idle > call_timeout.saturating_mul(QUEUE_TIMEOUTS) {
                let seconds = idle.as_secs();
                let problem =
                    format!("found no worker for this platform in {seconds}s, so actions ran here");
                self.abandon(connection, problem);
            }
            let _ = connection.ask_capabilities().await;
        }
    }

    /// Every operation watches, and one of them checks in each period.
    fn is_check_due(&self, period: Duration) -> bool {
        let mut last = self.last_check.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= period);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
