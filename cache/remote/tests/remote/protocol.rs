//! What the real server cannot show: TLS, headers, instance names and the choice of retries.

use crate::{Machine, incoming};
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use graph_remote::Unavailable;
use parking_lot::Mutex;
use std::fs;
use std::sync::Arc;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};
use tonic::{Code, Request, Response, Status};

/// Refuses with each of `refusals` in turn, and then offers a cache that it does not let anyone write.
struct Scripted {
    refusals: Vec<Code>,
    heard: Mutex<Vec<String>>,
}

#[tonic::async_trait]
impl api::capabilities_server::Capabilities for Scripted {
    async fn get_capabilities(
        &self,
        request: Request<api::GetCapabilitiesRequest>,
    ) -> Result<Response<api::ServerCapabilities>, Status> {
        let token = request.metadata().get("x-token").unwrap().to_str().unwrap();
        let mut heard = self.heard.lock();
        heard.push(format!("{} {token}", request.get_ref().instance_name));
        if let Some(&code) = self.refusals.get(heard.len() - 1) {
            return Err(Status::new(code, format!("no to {token}")));
        }
        Ok(Response::new(api::ServerCapabilities {
            cache_capabilities: Some(api::CacheCapabilities {
                digest_functions: vec![api::digest_function::Value::Sha256.into()],
                action_cache_update_capabilities: Some(Default::default()),
                ..Default::default()
            }),
            ..Default::default()
        }))
    }
}

/// Tries an upload over mutual TLS. Returns its fate, what the server heard, and the warning.
async fn upload(refusals: &[Code], right_ca: bool) -> (Unavailable, Vec<String>, String) {
    let (address, incoming) = incoming();
    let [server, client] = [(); 2].map(|()| {
        let made = rcgen::generate_simple_self_signed([address.ip().to_string()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    });
    let scripted = Arc::new(Scripted {
        refusals: refusals.into(),
        heard: Mutex::default(),
    });
    let tls = ServerTlsConfig::new()
        .identity(Identity::from_pem(&server.0, &server.1))
        .client_ca_root(Certificate::from_pem(&client.0));
    let service = api::capabilities_server::CapabilitiesServer::from_arc(scripted.clone());
    let builder = Server::builder().tls_config(tls).unwrap();
    tokio::spawn(builder.serve_with_incoming(service, incoming));

    let folder = tempfile::tempdir().unwrap();
    let save = |name, pem| {
        fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).display().to_string()
    };
    let ca = if right_ca { &server.0 } else { &client.0 };
    let machine = Machine::new(
        &format!("grpcs://{address}/team/main"),
        &[
            ("GRAPH_REMOTE_CA", &save("ca", ca)),
            ("GRAPH_REMOTE_CERT", &save("cert", &client.0)),
            ("GRAPH_REMOTE_KEY", &save("key", &client.1)),
            ("GRAPH_REMOTE_HEADERS", "X-Token: s3cret"),
        ],
    );
    let fate = machine.remote.put(machine.build("any", &[])).await;
    let heard = scripted.heard.lock().clone();
    (fate.unwrap_err(), heard, machine.remote.warning().unwrap())
}

#[tokio::test]
async fn passing_faults_are_retried_and_capabilities_obeyed() {
    let (fate, heard, warning) = upload(&[Code::Unavailable, Code::ResourceExhausted], true).await;
    assert_eq!(heard, ["team/main s3cret"; 3]);
    assert_eq!(fate, Unavailable::Missing);
    assert!(warning.contains("takes no uploads"), "{warning}");
}

#[tokio::test]
async fn a_lasting_refusal_is_not_retried_and_its_words_are_masked() {
    let (fate, heard, warning) = upload(&[Code::Unauthenticated], true).await;
    assert_eq!((fate, heard.len()), (Unavailable::Down, 1));
    assert!(warning.contains("Unauthenticated (no to ***)"), "{warning}");
}

#[tokio::test]
async fn a_server_with_another_certificate_hears_nothing() {
    let (fate, heard, warning) = upload(&[], false).await;
    assert_eq!((fate, heard.len()), (Unavailable::Down, 0));
    assert!(warning.contains("certificate"), "{warning}");
}
