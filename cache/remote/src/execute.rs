//! Running a command on a worker.

use crate::api::execution_client::ExecutionClient;
use crate::api::execution_stage::Value as Stage;
use crate::connection::{Connection, Lane, RETRIES, SHA256, back_off, explain, may_pass};
use crate::{Input, Remote, Result, Sha, Source, Unavailable, api, cas, tree};
use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, operation};
use bazel_remote_apis::google::protobuf;
use futures_util::future::join_all;
use parking_lot::Mutex;
use prost::Message;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};
use tokio::sync::SetOnce;
use tonic::{Code, Status};

/// After this many periods of patience with every action queued and none running, no worker will come.
const QUEUE_PATIENCE: u32 = 20;

#[derive(Clone, Default)]
pub struct Job {
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// By path from the input root.
    pub inputs: BTreeMap<String, Input>,
    pub working_folder: String,
    /// What the worker keeps in the storage, from the working folder.
    pub output: Option<String>,
    pub platform: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    /// Whether the server may remember a success.
    pub remember: bool,
    /// Whether a remembered success will do.
    pub reuse: bool,
}

pub struct Finished {
    pub exit_code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The server remembered it, and nothing ran.
    pub reused: bool,
}

/// The operations in flight.
#[derive(Default)]
pub(crate) struct Workers {
    /// Whether each is still queued, by name.
    queued: Mutex<HashMap<String, bool>>,
    last_news: Mutex<Option<Instant>>,
    last_check: Mutex<Option<Instant>>,
    /// No worker came. The server is still a cache.
    absent: SetOnce<()>,
}

impl Remote {
    /// Runs `job` to its end. Only [`Remote::cancel`] stops it on the worker.
    pub async fn execute(&self, job: &Job) -> Result<Finished> {
        let health = &self.connection.health;
        if !self.connection.capabilities().await?.executes {
            return Err(health.warn("does not execute actions, so they ran here"));
        }
        let _turn = self.connection.link(Lane::Execution).turns.acquire().await;
        if self.workers.absent.initialized() {
            return Err(Unavailable::Missing);
        }
        let (action, blobs) = describe(job);
        let (mut reuse, mut retries) = (job.reuse, 0);
        loop {
            self.cas.ensure_all(&blobs).await?;
            let operation = tokio::select! {
            operation = health.while_up(self.operate(action, reuse)) => operation?,
            _ = self.workers.absent.wait() => {
            self.cancel_operations().await;
            return Err(Unavailable::Missing);
            }
            };
            let status = match operation {
                Ok(response) => {
                    let (result, reused) =
                        (response.result.unwrap_or_default(), response.cached_result);
                    // Some servers remember failures too.
                    if reused && reuse && result.exit_code != 0 {
                        reuse = false;
                        continue;
                    }
                    let (stdout, stderr) = tokio::try_join!(
                        self.printed(result.stdout_raw, result.stdout_digest),
                        self.printed(result.stderr_raw, result.stderr_digest),
                    )?;
                    return Ok(Finished {
                        exit_code: result.exit_code,
                        stdout,
                        stderr,
                        reused,
                    });
                }
                Err(status) => status,
            };
            let evicted = matches!(status.code(), Code::FailedPrecondition | Code::NotFound);
            let too_long = status.code() == Code::DeadlineExceeded;
            if retries == RETRIES || too_long || !(evicted || may_pass(status.code())) {
                // If it is the server that failed, and not this one action, this finds out.
                self.connection.ask_capabilities().await?;
                let why = explain(&status);
                return Err(health.warn(format!("{why} for an action, which ran here instead")));
            }
            // Not every server says so when it is an input that it lacks.
            self.cas.doubt();
            back_off(retries).await;
            retries += 1;
        }
    }

    /// Asks the server to stop every operation in flight, and ends every call.
    pub async fn cancel(&self) {
        self.cancel_operations().await;
        self.connection.health.stop();
    }

    async fn cancel_operations(&self) {
        let connection = &self.connection;
        let names = std::mem::take(&mut *self.workers.queued.lock()).into_keys();
        let cancels = names.map(|name| async {
            let channel = connection.link(Lane::Lookup).channel.clone();
            let request = connection.request(CancelOperationRequest { name });
            OperationsClient::new(channel)
                .cancel_operation(request)
                .await
        });
        let _ = tokio::time::timeout(Duration::from_secs(1), join_all(cancels)).await;
    }

    /// Starts one operation and follows it, across broken streams.
    async fn operate(&self, action: Sha, reuse: bool) -> Result<api::ExecuteResponse, Status> {
        let mut name = None;
        let outcome = tokio::select! {
            outcome = self.follow(action, reuse, &mut name) => outcome,
            never = self.workers.watch(&self.connection) => never,
        };
        if let Some(name) = name {
            self.workers.queued.lock().remove(&name);
        }
        match outcome? {
            Some(operation::Result::Response(any)) => {
                let response = api::ExecuteResponse::decode(&*any.value);
                let mut response = response.map_err(|error| Status::internal(error.to_string()))?;
                let status = cas::status(response.status.take());
                match (status.code(), &response.result) {
                    (Code::Ok, Some(_)) => Ok(response),
                    (Code::Ok, None) => Err(Status::internal("no result")),
                    _ => Err(status),
                }
            }
            Some(operation::Result::Error(status)) => Err(cas::status(Some(status))),
            None => Err(Status::internal("no result")),
        }
    }

    async fn follow(
        &self,
        action: Sha,
        reuse: bool,
        name: &mut Option<String>,
    ) -> Result<Option<operation::Result>, Status> {
        let connection = &self.connection;
        let mut client = ExecutionClient::new(connection.link(Lane::Execution).channel.clone());
        let request = connection.request(api::ExecuteRequest {
            instance_name: connection.instance(),
            action_digest: Some(action.api()),
            skip_cache_lookup: !reuse,
            inline_stdout: true,
            digest_function: SHA256,
            ..Default::default()
        });
        let mut updates = client.execute(request).await?.into_inner();
        let mut fresh = true;
        loop {
            let broken = match updates.message().await {
                Ok(Some(update)) if update.done => {
                    *self.workers.last_news.lock() = Some(Instant::now());
                    return Ok(update.result);
                }
                Ok(Some(update)) => {
                    let progress = update.metadata.unwrap_or_default().value;
                    let progress = api::ExecuteOperationMetadata::decode(&*progress);
                    let queued = progress.is_ok_and(|progress| progress.stage() == Stage::Queued);
                    self.workers
                        .queued
                        .lock()
                        .insert(update.name.clone(), queued);
                    (*name, fresh) = (Some(update.name), false);
                    continue;
                }
                Ok(None) => Status::unavailable("the operation's stream ended early"),
                Err(status) => status,
            };
            // Proxies cut a stream that is quiet for long, while the action runs on.
            let Some(name) = name.clone().filter(|_| !fresh && may_pass(broken.code())) else {
                return Err(broken);
            };
            back_off(1).await;
            let request = connection.request(api::WaitExecutionRequest { name });
            (updates, fresh) = (client.wait_execution(request).await?.into_inner(), true);
        }
    }
}

impl Workers {
    /// An action may rightly take hours, so it is the server that has to show signs of life.
    async fn watch<T>(&self, connection: &Connection) -> T {
        let (started, patience) = (Instant::now(), connection.server.patience);
        loop {
            tokio::time::sleep(patience).await;
            let now = Instant::now();
            {
                let mut last = self.last_check.lock();
                if last.is_some_and(|last| now - last < patience) {
                    continue;
                }
                *last = Some(now);
            }
            if self.queued.lock().values().any(|queued| !queued) {
                *self.last_news.lock() = Some(now);
            }
            let idle = now
                - self
                    .last_news
                    .lock()
                    .map_or(started, |news| news.max(started));
            if idle > patience.saturating_mul(QUEUE_PATIENCE) {
                let seconds = idle.as_secs();
                connection.health.warn(format!(
                    "found no worker for this platform in {seconds}s, so actions ran here"
                ));
                _ = self.absent.set(());
            }
            let _ = connection.ask_capabilities().await;
        }
    }
}

/// The digest of the job's `Action`, and every blob that it names.
fn describe(job: &Job) -> (Sha, Vec<(Sha, Source)>) {
    let properties = job.platform.clone().into_iter();
    let properties = properties.map(|(name, value)| api::platform::Property { name, value });
    let platform = Some(api::Platform {
        properties: properties.collect(),
    });
    let variables = job.env.clone().into_iter();
    let variables =
        variables.map(|(name, value)| api::command::EnvironmentVariable { name, value });
    #[allow(deprecated, reason = "servers before 2.2 read the platform here")]
    let command = api::Command {
        arguments: job.arguments.clone(),
        environment_variables: variables.collect(),
        working_directory: job.working_folder.clone(),
        output_paths: job.output.iter().cloned().collect(),
        platform: platform.clone(),
        ..Default::default()
    };
    let (root, mut blobs) = tree::build(&job.inputs);
    let command = Source::bytes(command.encode_to_vec());
    let action = api::Action {
        command_digest: Some(command.0.api()),
        input_root_digest: Some(root.api()),
        timeout: job.timeout.map(|timeout| protobuf::Duration {
            seconds: timeout.as_secs() as i64,
            nanos: timeout.subsec_nanos() as i32,
        }),
        do_not_cache: !job.remember,
        platform,
        ..Default::default()
    };
    let action = Source::bytes(action.encode_to_vec());
    let digest = action.0;
    blobs.extend([command, action]);
    (digest, blobs)
}
