//! Running a command on a worker.

use crate::api::execution_client::ExecutionClient;
use crate::api::execution_stage::Value as Stage;
use crate::connection::{Lane, SHA256, explain};
use crate::retry::{self, Retries, may_pass};
use crate::{Job, Remote, Result, Sha, Unavailable, api};
use bazel_remote_apis::google::longrunning::operation;
use prost::Message;
use tonic::{Code, Status};

/// How a [`Job`] ended.
pub struct Finished {
    pub exit_code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The server remembered it, and nothing ran.
    pub reused: bool,
}

impl Remote {
    /// Runs `job` to its end. Only [`Remote::cancel`] stops it on the worker.
    pub async fn execute(&self, job: &Job) -> Result<Finished> {
        let health = &self.connection.health;
        let capabilities = self.connection.capabilities().await?;
        if !capabilities.executes {
            return Err(health.warn("does not execute actions, so they ran here"));
        }
        let _turn = self.connection.link(Lane::Execution).turns.acquire().await;
        if self.operations.abandoned.initialized() {
            return Err(Unavailable::Missing);
        }
        let (action, blobs) = job.describe(capabilities.lacks_output_paths);
        let (mut reuse, mut retries) = (job.reuse, Retries::new(self.connection.server.patience));
        loop {
            self.cas.ensure_all(&blobs).await?;
            let outcome = tokio::select! {
                outcome = health.while_up(self.operate(action, reuse)) => outcome?,
                _ = self.operations.abandoned.wait() => {
                    self.operations.cancel(&self.connection).await;
                    return Err(Unavailable::Missing);
                }
            };
            match outcome {
                // Some servers remember failures too.
                Ok((result, true)) if reuse && result.exit_code != 0 => reuse = false,
                Ok((result, reused)) => return self.collect(result, reused).await,
                // Not every server says so when it is an input that it lacks.
                Err(status) if is_worth_repeating(&status) && retries.wait(&status).await => {
                    self.cas.doubt();
                }
                Err(status) => {
                    // If it is the server that failed, and not this one action, this finds out.
                    self.connection.ask_capabilities().await?;
                    let why = explain(&status);
                    return Err(health.warn(format!("{why} for an action, which ran here instead")));
                }
            }
        }
    }

    /// Asks the server to stop every operation in flight, and ends every call.
    pub async fn cancel(&self) {
        self.operations.cancel(&self.connection).await;
        self.connection.health.stop();
    }

    async fn collect(&self, result: api::ActionResult, reused: bool) -> Result<Finished> {
        let (stdout, stderr) = tokio::try_join!(
            self.printed(result.stdout_raw, result.stdout_digest),
            self.printed(result.stderr_raw, result.stderr_digest),
        )?;
        let exit_code = result.exit_code;
        Ok(Finished {
            exit_code,
            stdout,
            stderr,
            reused,
        })
    }

    /// Starts one operation and follows it, across broken streams. Also says whether the server
    /// answered from memory.
    async fn operate(&self, action: Sha, reuse: bool) -> Result<(api::ActionResult, bool), Status> {
        let mut name = None;
        let outcome = tokio::select! {
            outcome = self.follow(action, reuse, &mut name) => outcome,
            never = self.operations.watch(&self.connection) => never,
        };
        if let Some(name) = name {
            self.operations.end(&name);
        }
        match outcome? {
            Some(operation::Result::Response(any)) => {
                let response = api::ExecuteResponse::decode(&*any.value);
                let response = response.map_err(|error| Status::internal(error.to_string()))?;
                let status = retry::status(response.status);
                match (status.code(), response.result) {
                    (Code::Ok, Some(result)) => Ok((result, response.cached_result)),
                    (Code::Ok, None) => Err(Status::internal("no result")),
                    _ => Err(status),
                }
            }
            Some(operation::Result::Error(status)) => Err(retry::status(Some(status))),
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
                    self.operations.note_progress();
                    return Ok(update.result);
                }
                Ok(Some(update)) => {
                    let progress = update.metadata.unwrap_or_default().value;
                    let progress = api::ExecuteOperationMetadata::decode(&*progress);
                    let queued = progress.is_ok_and(|progress| progress.stage() == Stage::Queued);
                    self.operations
                        .update(name.get_or_insert(update.name), queued);
                    fresh = false;
                    continue;
                }
                Ok(None) => Status::unavailable("the operation's stream ended early"),
                Err(status) => status,
            };
            // Proxies cut a stream that is quiet for long, while the action runs on.
            let Some(name) = name.clone().filter(|_| !fresh && may_pass(broken.code())) else {
                return Err(broken);
            };
            if !Retries::new(connection.server.patience).wait(&broken).await {
                return Err(broken);
            }
            let request = connection.request(api::WaitExecutionRequest { name });
            (updates, fresh) = (client.wait_execution(request).await?.into_inner(), true);
        }
    }
}

/// An input may have been evicted, or the operation forgotten. A timeout would only come again.
fn is_worth_repeating(status: &Status) -> bool {
    match status.code() {
        Code::FailedPrecondition | Code::NotFound => true,
        Code::DeadlineExceeded => false,
        code => may_pass(code),
    }
}
