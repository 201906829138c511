//! Operations whose streams fall silent, as they do behind a load balancer.

use crate::{Machine, incoming};
use api::capabilities_server::{Capabilities, CapabilitiesServer};
use api::execution_server::{Execution, ExecutionServer};
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::{Operation, operation};
use bazel_remote_apis::google::protobuf::Any;
use futures_util::stream::{self, BoxStream, StreamExt};
use graph_remote::{RemoteJob, Unavailable};
use prost::Message;
use std::sync::Arc;
use std::time::Duration;
use tonic::codegen::http;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

/// What a stream says before it falls silent.
#[derive(Clone, Copy)]
enum Says {
    Nothing,
    Running,
    Done,
}

/// A server that has every blob, and workers that it says little about.
struct Quiet {
    on_execute: Says,
    on_wait: Says,
}

type Updates = BoxStream<'static, Result<Operation, Status>>;

fn updates(says: Says) -> Result<Response<Updates>, Status> {
    let response = api::ExecuteResponse {
        result: Some(api::ActionResult {
            exit_code: 7,
            ..Default::default()
        }),
        ..Default::default()
    };
    let result = operation::Result::Response(Any {
        type_url: String::new(),
        value: response.encode_to_vec(),
    });
    let done = matches!(says, Says::Done);
    let update = (!matches!(says, Says::Nothing)).then(|| Operation {
        name: "one".into(),
        done,
        result: done.then_some(result),
        metadata: None,
    });
    let said = stream::iter(update).map(Ok);
    Ok(Response::new(said.chain(stream::pending()).boxed()))
}

#[tonic::async_trait]
impl Execution for Quiet {
    type ExecuteStream = Updates;
    type WaitExecutionStream = Updates;

    async fn execute(&self, _: Request<api::ExecuteRequest>) -> Result<Response<Updates>, Status> {
        updates(self.on_execute)
    }

    async fn wait_execution(
        &self,
        _: Request<api::WaitExecutionRequest>,
    ) -> Result<Response<Updates>, Status> {
        updates(self.on_wait)
    }
}

#[tonic::async_trait]
impl Capabilities for Quiet {
    async fn get_capabilities(
        &self,
        _: Request<api::GetCapabilitiesRequest>,
    ) -> Result<Response<api::ServerCapabilities>, Status> {
        let digest_functions = vec![api::digest_function::Value::Sha256.into()];
        Ok(Response::new(api::ServerCapabilities {
            cache_capabilities: Some(api::CacheCapabilities {
                digest_functions: digest_functions.clone(),
                ..Default::default()
            }),
            execution_capabilities: Some(api::ExecutionCapabilities {
                exec_enabled: true,
                digest_functions,
                ..Default::default()
            }),
            ..Default::default()
        }))
    }
}

/// Answers any call with an empty message, which lists no blob as missing.
async fn empty_answer<B>(
    request: http::Request<B>,
) -> Result<http::Response<tonic::body::Body>, std::convert::Infallible>
where
    B: tonic::codegen::Body<Error: Into<tower::BoxError> + Send> + Send + 'static,
{
    let answer = service_fn(async |_| Ok(Response::new(())));
    let mut grpc = tonic::server::Grpc::new(ProstCodec::<(), ()>::default());
    Ok(grpc.unary(answer, request).await)
}

/// A machine that asks for news after 10 ms, and waits `longest_silence` for them.
fn machine(on_execute: Says, on_wait: Says, longest_silence: Duration) -> Machine {
    let (quiet, (address, incoming)) = (
        Arc::new(Quiet {
            on_execute,
            on_wait,
        }),
        incoming(),
    );
    let routes = Routes::new(CapabilitiesServer::from_arc(quiet.clone()))
        .add_service(ExecutionServer::from_arc(quiet))
        .into_axum_router()
        .fallback_service(service_fn(empty_answer));
    tokio::spawn(Server::builder().serve_with_incoming(Routes::from(routes), incoming));
    Machine::with(&format!("grpc://{address}"), &[], |server| {
        server.longest_quiet = Duration::from_millis(10);
        server.longest_silence = longest_silence;
    })
}

#[tokio::test]
async fn a_quiet_operation_is_asked_after_and_its_result_taken() {
    let remote = machine(Says::Running, Says::Done, Duration::MAX).remote;
    let finished = remote.execute(&RemoteJob::default()).await;
    assert_eq!(finished.map(|it| it.exit_code), Ok(7));
    assert_eq!(remote.warning(), None);
}

#[tokio::test]
async fn a_server_that_stays_silent_leaves_the_action_to_this_machine() {
    for on_execute in [Says::Nothing, Says::Running] {
        let remote = machine(on_execute, Says::Nothing, Duration::from_millis(200)).remote;
        let finished = remote.execute(&RemoteJob::default()).await;
        assert_eq!(finished.err(), Some(Unavailable::Missing));
        let warning = remote.warning().unwrap();
        assert!(warning.contains("said nothing of an action"), "{warning}");
        assert!(!remote.is_down());
    }
}

#[tokio::test]
async fn an_operation_that_outlives_its_timeout_is_given_up() {
    let remote = machine(Says::Running, Says::Running, Duration::MAX).remote;
    let job = RemoteJob {
        timeout: Some(Duration::from_millis(20)),
        ..RemoteJob::default()
    };
    assert_eq!(remote.execute(&job).await.err(), Some(Unavailable::Missing));
    assert!(remote.warning().unwrap().contains("twice its timeout"));
}
