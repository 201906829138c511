//! Answers that no sound server gives.

use crate::{Machine, incoming};
use api::action_cache_server::{ActionCache, ActionCacheServer};
use api::capabilities_server::{Capabilities, CapabilitiesServer};
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use graph_cache::Digest;
use graph_cache::store::{Content, Entry, Output};
use graph_remote::Unavailable;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tonic::transport::Server;
use tonic::{Request, Response, Status};

/// Has one result for every action, and no storage.
#[derive(Default)]
struct Fixed(Mutex<api::ActionResult>);

#[tonic::async_trait]
impl Capabilities for Fixed {
    async fn get_capabilities(
        &self,
        _: Request<api::GetCapabilitiesRequest>,
    ) -> Result<Response<api::ServerCapabilities>, Status> {
        Ok(Response::new(api::ServerCapabilities {
            cache_capabilities: Some(api::CacheCapabilities {
                digest_functions: vec![api::digest_function::Value::Sha256.into()],
                ..Default::default()
            }),
            ..Default::default()
        }))
    }
}

#[tonic::async_trait]
impl ActionCache for Fixed {
    async fn get_action_result(
        &self,
        _: Request<api::GetActionResultRequest>,
    ) -> Result<Response<api::ActionResult>, Status> {
        Ok(Response::new(self.0.lock().clone()))
    }

    async fn update_action_result(
        &self,
        _: Request<api::UpdateActionResultRequest>,
    ) -> Result<Response<api::ActionResult>, Status> {
        Err(Status::permission_denied("its result is fixed"))
    }
}

fn start() -> (Arc<Fixed>, Machine) {
    let (fixed, (address, incoming)) = (Arc::<Fixed>::default(), incoming());
    let services = tonic::service::Routes::new(CapabilitiesServer::from_arc(fixed.clone()))
        .add_service(ActionCacheServer::from_arc(fixed.clone()));
    tokio::spawn(Server::builder().serve_with_incoming(services, incoming));
    (fixed, Machine::new(&format!("grpc://{address}"), &[]))
}

#[tokio::test]
async fn a_record_of_an_impossible_size_is_not_asked_for() {
    let (fixed, machine) = start();
    for (digits, size_bytes) in [(64, 65 << 20), (64, i64::MAX), (64, -1), (63, 1)] {
        let hash = "a".repeat(digits);
        fixed.0.lock().stdout_digest = Some(api::Digest { hash, size_bytes });
        assert_eq!(machine.fetch("any").await, Err(Unavailable::Missing));
    }
    assert!(machine.remote.warning().unwrap().contains("damaged"));
}

#[tokio::test]
async fn any_record_is_refused_or_can_be_restored() {
    let (fixed, machine) = start();
    let (key, long) = (Digest::of("any"), "x".repeat(300));
    let paths = ["a", "a/b", "b", "c/d", "e", "../x", "/x", "", "\0", &long];
    let (mut random, mut restored) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..400 {
        let outputs = (0..random.usize(..3)).map(|_| {
            let [path, target] = [(); 2].map(|()| random.choice(paths).unwrap().to_owned());
            let content = random
                .choice([Content::Folder { mode: 0o755 }, Content::Symlink { target }])
                .unwrap();
            Output { path, content }
        });
        let mut record = Entry::new(key, outputs.collect(), Duration::MAX).encode();
        if round % 4 == 0 {
            record.truncate(random.usize(..record.len()));
        }
        fixed.0.lock().stdout_raw = record;
        if let Ok(entry) = machine.remote.get(&key).await {
            assert!(entry.duration.checked_mul(1_000_000).is_some());
            let out = machine.folder.path().join(round.to_string());
            machine.store.restore(&entry, &out).unwrap();
            restored += entry.outputs.len();
        }
    }
    assert!(restored > 30, "{restored}");
}
