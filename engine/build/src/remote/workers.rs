//! Which actions can go to a server's workers, and what those say of their tools.

use super::protocol::{Order, Report};
use super::{RemoteClient, WORTH_MENTIONING};
use crate::{Event, Sink};
use graph_cache::{Digest, encode};
use graph_kdl::console::Device;
use graph_kdl::{Body, Kind, Placeholder, Target};
use graph_plan::layout::beneath;
use graph_plan::{Template, ToolName, has_placeholder};
use serde::{Deserialize, Serialize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

/// What a worker found when it looked for a set of tools.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Workers {
    /// Of the tools and the system's packages.
    pub digest: Digest,
    /// Of the server and the platform, which may differ in files that no package holds.
    pub pool: Digest,
    pub is_confined: bool,
}

/// Whether its inputs and a worker's tools are all that a target needs.
pub(crate) fn is_portable(
    target: &Target,
    Template {
        sources,
        requirements,
    }: &Template,
) -> bool {
    let recipe = &target.recipe;
    let body_travels = match &recipe.body {
        Body::Steps(_) => requirements.cargo.is_none(),
        Body::Console(session) => {
            let mut devices = session.consoles.iter().map(|console| &console.device);
            !session.wants_kvm() && !devices.any(|device| matches!(device, Device::Serial(_)))
        }
        Body::Fetch(_) | Body::Nothing => false,
    };
    body_travels
        && target.kind != Kind::Task
        && !target.tags.iter().any(|tag| tag == "local")
        && !(recipe.unconfined
            || recipe.network
            || sources.kvm
            || has_placeholder(recipe, &Placeholder::Root))
        && recipe.needs.is_empty()
        && sources.readable.is_empty()
        && sources
            .files
            .iter()
            .all(|file| beneath("", &file.path).is_some())
}

impl RemoteClient {
    /// Asks a worker for the digest of these tools. Without the server, its last answer stands, so
    /// that what was built there stays cached.
    pub(crate) fn workers(
        &self,
        tools: &[ToolName],
        system_name: Option<&str>,
        sink: Sink<'_>,
    ) -> Option<Workers> {
        let order = Order {
            tools: tools.to_vec(),
            system_name: system_name.map(str::to_owned),
            work: None,
        };
        let server = (&self.server.address, &self.server.instance, &self.platform);
        let question = Digest::of_value(&("workers 3", server, &order));
        let ask = || {
            thread::scope(|scope| {
                let (_asking, answered) = mpsc::channel::<()>();
                _ = thread::Builder::new().spawn_scoped(scope, move || {
                    if answered.recv_timeout(WORTH_MENTIONING) == Err(RecvTimeoutError::Timeout) {
                        sink(&Event::Blocked("a worker to name its tools"));
                    }
                });
                self.place(&order, Default::default(), Default::default())
            })
        };
        if let Some(Ok((Report::Tools(workers), _))) = self.is_up().then(ask) {
            let pool = Digest::of_value(&server);
            let workers = Workers { pool, ..workers };
            _ = self.store.put_note(&question, &encode(&workers));
            return Some(workers);
        }
        postcard::from_bytes(&self.store.note(&question)?).ok()
    }
}
