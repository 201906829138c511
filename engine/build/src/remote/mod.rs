//! A build's use of a Remote Execution API server.
//!
//! Waiting for the network takes no job slot: an action that the local cache lacks goes to the
//! scheduler's remote lane, and comes back only if it has to run here.

mod execute;
mod protocol;
mod transfers;
mod worker;
mod workers;

pub(crate) use execute::{RemoteBlob, on_disk};
pub(crate) use protocol::{Order, OrderedAction};
pub use worker::worker_main;
pub(crate) use workers::{Workers, is_portable};

use crate::once::Once;
use crate::{BuildError, Cancel, Event, Sink};
use graph_cache::Digest;
use graph_cache::store::Store;
use graph_kdl::{Diagnostic, RemoteSettings, Span};
use graph_plan::PlanError;
use graph_remote::{DeclaredServer, Remote, Server};
use std::collections::BTreeMap;
use std::env;
use std::os::fd::AsFd;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;
use tokio::io::unix::AsyncFd;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

/// Started on first use, so a build that asks no server has none.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the system allows a runtime");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// The user is told of a wait that lasts this long.
const WORTH_MENTIONING: Duration = Duration::from_secs(2);

pub(crate) struct RemoteClient {
    server: Server,
    platform: BTreeMap<String, String>,
    pub store: Arc<Store>,
    cancel: Cancel,
    /// A dry run asks the server nothing.
    silent: bool,
    pub writes: bool,
    pub executes: bool,
    /// Made on first use, with the task that passes a cancellation on.
    connected: OnceLock<(Remote, JoinHandle<()>)>,
    uploads: transfers::Uploads,
    pub blobs: execute::InputBlobs,
    /// Many actions have the same list of the host's accesses.
    host_lists: Once<Digest, Option<Vec<u8>>>,
}

impl RemoteClient {
    /// `None` if nothing names a server.
    pub(crate) fn new(
        request: &crate::Request,
        settings: Option<&RemoteSettings>,
        store: &Arc<Store>,
        cancel: &Cancel,
    ) -> Result<Option<Self>, BuildError> {
        let wrong = |why| PlanError::Invalid(vec![Diagnostic::new(why, &Span::default())]);
        let asked = &request.remote;
        let declared = settings.map(|settings| DeclaredServer {
            url: &settings.url,
            instance: settings.instance.as_deref(),
        });
        let server = Server::choose(asked.url.as_deref(), declared, |name| env::var(name).ok());
        let Some(server) = server.map_err(wrong)? else {
            if asked.write || asked.execute {
                let why = "`--remote-write` and `--remote-exec` need a server: \
                           name one with `--remote`, in $GRAPH_REMOTE or in graph.kdl";
                return Err(wrong(why.to_owned()).into());
            }
            return Ok(None);
        };
        Ok(Some(Self {
            server,
            platform: settings
                .iter()
                .flat_map(|settings| settings.platform.clone())
                .collect(),
            store: store.clone(),
            cancel: cancel.clone(),
            silent: request.dry_run,
            writes: asked.write && !request.dry_run,
            executes: asked.execute,
            connected: OnceLock::new(),
            uploads: transfers::Uploads::default(),
            blobs: Default::default(),
            host_lists: Once::default(),
        }))
    }

    pub(crate) fn remote(&self) -> &Remote {
        let connect = || {
            let _inside = RUNTIME.enter();
            let remote = Remote::new(&self.server, self.store.clone());
            let watcher = tokio::spawn(pass_on(self.cancel.clone(), remote.clone()));
            (remote, watcher)
        };
        &self.connected.get_or_init(connect).0
    }

    pub(crate) fn wait<T>(&self, call: impl Future<Output = T>) -> T {
        RUNTIME.block_on(call)
    }

    pub(crate) fn host_list(&self, name: &Digest) -> Option<Vec<u8>> {
        self.host_lists
            .get(*name, || self.wait(self.remote().note(name)).ok())
    }

    pub(crate) fn is_up(&self) -> bool {
        !self.silent && !self.remote().is_down()
    }

    /// Waits for the uploads, and gives the one warning.
    pub(crate) fn finish(mut self, sink: Sink<'_>) {
        let Some((remote, watcher)) = self.connected.take() else {
            return;
        };
        self.uploads.wait(sink);
        if !self.cancel.is_cancelled() {
            watcher.abort();
        }
        _ = RUNTIME.block_on(watcher);
        remote
            .warning()
            .inspect(|warning| sink(&Event::Warning(warning)));
    }
}

impl Drop for RemoteClient {
    fn drop(&mut self) {
        self.connected.get().inspect(|(_, watcher)| watcher.abort());
    }
}

async fn pass_on(cancel: Cancel, remote: Remote) {
    let Ok(event) = cancel.as_fd().try_clone_to_owned() else {
        return;
    };
    // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
    if let Ok(event) = unsafe { AsyncFd::register(event) }
        && event.readable().await.is_ok()
    {
        remote.cancel().await;
    }
}
