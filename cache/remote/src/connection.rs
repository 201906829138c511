//! Making a call: headers, capabilities, retries and giving up.

use crate::api::capabilities_client::CapabilitiesClient;
use crate::health::Health;
use crate::link::Link;
use crate::retry::{Retries, explain, is_transient};
use crate::{Result, Server, Unavailable, api};
use prost::Message;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use tokio::sync::OnceCell;
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

pub(crate) const SHA256: i32 = api::digest_function::Value::Sha256 as i32;
/// Well under the 4 MiB that gRPC allows a message by default.
const LARGEST_BATCH: u64 = 1 << 20;

/// Each has a connection of its own, so that no look-up queues behind a transfer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traffic {
    Lookup,
    Transfer,
    /// For operations, which last as long as their actions.
    Execution,
}

#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    pub(crate) largest_batch: u64,
    pub(crate) largest_blob: u64,
    pub(crate) takes_results: bool,
    pub(crate) executes: bool,
    /// It speaks nothing newer than version 2.0.
    pub(crate) lacks_output_paths: bool,
}

pub(crate) struct Connection {
    pub(crate) server: Server,
    pub(crate) health: Health,
    links: [Link; 3],
    capabilities: OnceCell<Capabilities>,
    refuses_uploads: AtomicBool,
}

impl Connection {
    pub(crate) fn new(server: &Server) -> Self {
        let about = api::RequestMetadata {
            tool_details: Some(api::ToolDetails {
                tool_name: "graph".into(),
                tool_version: env!("CARGO_PKG_VERSION").into(),
            }),
            tool_invocation_id: uuid(),
            ..Default::default()
        };
        let mut server = server.clone();
        server.headers.insert_bin(
            "build.bazel.remote.execution.v2.requestmetadata-bin",
            MetadataValue::from_bytes(&about.encode_to_vec()),
        );
        Self {
            health: Health::new(server.call_timeout),
            links: [256, 32, 256].map(|permits| Link::new(&server, permits)),
            capabilities: OnceCell::new(),
            refuses_uploads: AtomicBool::new(false),
            server,
        }
    }

    pub(crate) fn instance(&self) -> String {
        self.server.instance.clone()
    }

    pub(crate) fn link(&self, traffic: Traffic) -> &Link {
        &self.links[traffic as usize]
    }

    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.server.headers.clone(), Default::default(), message)
    }

    /// Makes a call, and gives the server up if it refuses for any reason but lacking the thing.
    pub(crate) async fn call<T, F: Future<Output = Result<T, Status>>>(
        &self,
        traffic: Traffic,
        attempt: impl Fn(Channel) -> F,
    ) -> Result<T> {
        let answer = self.try_call(traffic, attempt).await?;
        answer.map_err(|status| self.refused(&status))
    }

    /// Makes a call, with retries, and leaves a lasting refusal to the caller.
    pub(crate) async fn try_call<T, F: Future<Output = Result<T, Status>>>(
        &self,
        traffic: Traffic,
        attempt: impl Fn(Channel) -> F,
    ) -> Result<Result<T, Status>> {
        let link = self.link(traffic);
        let retrying = async {
            let _permit = link.permits.acquire().await;
            let (asked, mut retries) = (Instant::now(), Retries::new(self.server.call_timeout));
            loop {
                match link.unless_stalled(attempt(link.channel.clone())).await? {
                    Err(status) if is_transient(status.code()) && retries.wait(&status).await => {}
                    answer => break Some((asked, answer)),
                }
            }
        };
        let Some((asked, answer)) = self.health.while_up(retrying).await? else {
            let call_timeout = humantime::format_duration(self.server.call_timeout);
            return Err(self.health.give_up(format!(
                "stalled for {call_timeout} ($GRAPH_REMOTE_TIMEOUT allows it longer)"
            )));
        };
        if traffic == Traffic::Lookup {
            self.health.answered(asked);
        }
        Ok(answer)
    }

    pub(crate) fn refused(&self, status: &Status) -> Unavailable {
        match status.code() {
            Code::NotFound => Unavailable::Missing,
            Code::DataLoss => self.health.damaged(),
            _ => self.health.give_up(explain(status)),
        }
    }

    /// A server that will not take uploads may still be read.
    pub(crate) fn upload_refused(&self, status: &Status) -> Unavailable {
        if is_transient(status.code()) && status.code() != Code::ResourceExhausted {
            return self.refused(status);
        }
        self.refuse_uploads(&explain(status))
    }

    pub(crate) fn refuse_uploads(&self, why: &str) -> Unavailable {
        self.refuses_uploads.store(true, Relaxed);
        self.health.warn(format!("takes no uploads: it {why}"))
    }

    pub(crate) fn refuses_uploads(&self) -> bool {
        self.refuses_uploads.load(Relaxed)
    }

    pub(crate) async fn capabilities(&self) -> Result<Capabilities> {
        let known = self
            .capabilities
            .get_or_try_init(|| self.ask_capabilities());
        known.await.copied()
    }

    pub(crate) async fn ask_capabilities(&self) -> Result<Capabilities> {
        let ask = |channel| async {
            let instance_name = self.instance();
            let request = self.request(api::GetCapabilitiesRequest { instance_name });
            CapabilitiesClient::new(channel)
                .get_capabilities(request)
                .await
        };
        let answer = self.try_call(Traffic::Lookup, ask).await?;
        let answer = answer.map_err(|status| self.health.give_up(explain(&status)))?;
        let answer = answer.into_inner();
        let cache = answer.cache_capabilities.unwrap_or_default();
        let execution = answer.execution_capabilities.unwrap_or_default();
        if answer.low_api_version.is_some_and(|low| low.major > 2) {
            return Err(self.health.give_up("no longer speaks version 2 of the API"));
        }
        if !cache.digest_functions.contains(&SHA256) {
            return Err(self.health.give_up("does not take SHA-256 digests"));
        }
        let limit = |bytes: i64| if bytes > 0 { bytes as u64 } else { u64::MAX };
        let newest = answer.high_api_version;
        let updates = cache.action_cache_update_capabilities;
        Ok(Capabilities {
            largest_batch: limit(cache.max_batch_total_size_bytes).min(LARGEST_BATCH),
            largest_blob: limit(cache.max_cas_blob_size_bytes),
            takes_results: updates.is_none_or(|updates| updates.update_enabled),
            lacks_output_paths: newest.is_some_and(|it| (it.major, it.minor) == (2, 0)),
            executes: execution.exec_enabled
                && (execution.digest_function == SHA256
                    || execution.digest_functions.contains(&SHA256)),
        })
    }
}

/// A random one, of version 4.
pub(crate) fn uuid() -> String {
    let random = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes());
    random.into_uuid().to_string()
}
