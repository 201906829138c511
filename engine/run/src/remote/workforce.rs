//! Which actions can go to a worker, and how the workers' tools enter their keys.

use super::{Order, Report, Uplink, WORTH_MENTIONING};
use crate::{Event, Sink};
use graph_cache::{Digest, encode};
use graph_kdl::console::Device;
use graph_kdl::{Body, Kind, Step, Target};
use graph_plan::Sources;
use graph_plan::layout::beneath;
use serde::{Deserialize, Serialize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

/// What a worker found when it looked for a set of tools.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Workforce {
    /// Of the tools and the system, made as on this machine.
    pub digest: Digest,
    pub confined: bool,
}

/// Whether its inputs and a worker's tools are all that a target needs.
pub(crate) fn is_portable(target: &Target, sources: &Sources) -> bool {
    let recipe = &target.recipe;
    let body_travels = match &recipe.body {
        Body::Steps(steps) => !steps.iter().any(|step| matches!(step, Step::Cargo(_))),
        Body::Console(session) => {
            let mut devices = session.consoles.iter().map(|console| &console.device);
            !session.wants_kvm() && !devices.any(|device| matches!(device, Device::Serial(_)))
        }
        Body::Fetch(_) | Body::Nothing => false,
    };
    body_travels
        && target.kind != Kind::Task
        && !target.tags.iter().any(|tag| tag == "local")
        && !(recipe.unconfined || recipe.network || sources.kvm)
        && recipe.secret_env.is_empty()
        && recipe.needs.is_empty()
        && sources.readable.is_empty()
        && sources
            .files
            .iter()
            .all(|file| beneath("", &file.path).is_some())
}

impl Uplink {
    /// Asks a worker for the digest of the tools in `wants`. Without the server, its last answer
    /// stands, so that what was built there stays cached.
    pub(crate) fn workforce(
        &self,
        wants: Vec<u8>,
        system_name: Option<&str>,
        sink: Sink<'_>,
    ) -> Option<Workforce> {
        let order = Order {
            wants,
            system_name: system_name.map(str::to_owned),
            work: None,
        };
        let server = (&self.server.address, &self.server.instance, &self.platform);
        let question = Digest::of_value(&("workforce 1", server, &order));
        let ask = || {
            thread::scope(|scope| {
                let (_asking, answered) = mpsc::channel::<()>();
                scope.spawn(move || {
                    if answered.recv_timeout(WORTH_MENTIONING) == Err(RecvTimeoutError::Timeout) {
                        sink(&Event::Blocked("a worker to name its tools"));
                    }
                });
                self.place(&order, Default::default(), Default::default())
            })
        };
        if let Some(Ok((Report::Tools(workforce), _))) = self.is_up().then(ask) {
            _ = self.store.put_note(&question, &encode(&workforce));
            return Some(workforce);
        }
        postcard::from_bytes(&self.store.note(&question)?).ok()
    }
}
