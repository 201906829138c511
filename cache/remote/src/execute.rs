//! Running a command on a worker.

use crate::connection::{SHA256, Traffic};
use crate::follow::Follower;
use crate::retry::{self, Retries, explain, is_transient};
use crate::{Remote, RemoteJob, Result, Sha, Unavailable, api};
use bazel_remote_apis::google::longrunning::operation;
use prost::Message;
use std::time::Duration;
use tonic::{Code, Status};

/// How a [`RemoteJob`] ended.
pub struct FinishedJob {
    pub exit_code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The server remembered it, and nothing ran.
    pub reused: bool,
}

impl Remote {
    /// Runs `job` to its end. Only [`Remote::cancel`] stops it on the worker.
    pub async fn execute(&self, job: &RemoteJob) -> Result<FinishedJob> {
        let health = &self.connection.health;
        let capabilities = self.connection.capabilities().await?;
        if !capabilities.executes {
            return Err(health.warn("does not execute actions, so they ran here"));
        }
        let _permit = self
            .connection
            .link(Traffic::Execution)
            .permits
            .acquire()
            .await;
        if self.operations.abandoned.initialized() {
            return Err(Unavailable::Missing);
        }
        let (action, blobs) = job.describe(capabilities.lacks_output_paths);
        let (mut reuse, mut retries) =
            (job.reuse, Retries::new(self.connection.server.call_timeout));
        loop {
            self.cas.ensure_all(&blobs).await?;
            let outcome = tokio::select! {
                outcome = health.while_up(self.operate(action, reuse, job.timeout)) => outcome?,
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
                    self.cas.forget_uploads();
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

    async fn collect(&self, result: api::ActionResult, reused: bool) -> Result<FinishedJob> {
        let (stdout, stderr) = tokio::try_join!(
            self.printed(result.stdout_raw, result.stdout_digest),
            self.printed(result.stderr_raw, result.stderr_digest),
        )?;
        let exit_code = result.exit_code;
        Ok(FinishedJob {
            exit_code,
            stdout,
            stderr,
            reused,
        })
    }

    /// Runs one operation. Also says whether the server answered from its cache.
    async fn operate(
        &self,
        action: Sha,
        reuse: bool,
        limit: Option<Duration>,
    ) -> Result<(api::ActionResult, bool), Status> {
        let request = api::ExecuteRequest {
            instance_name: self.connection.instance(),
            action_digest: Some(action.api()),
            skip_cache_lookup: !reuse,
            inline_stdout: true,
            digest_function: SHA256,
            ..Default::default()
        };
        let mut follower = Follower::new(&self.connection, &self.operations, limit);
        let outcome = tokio::select! {
            outcome = follower.follow(request) => outcome,
            never = self.operations.watch(&self.connection) => never,
        };
        follower.end();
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
}

/// An input may have been evicted, or the operation forgotten. A timeout would only come again.
fn is_worth_repeating(status: &Status) -> bool {
    match status.code() {
        Code::FailedPrecondition | Code::NotFound => true,
        Code::DeadlineExceeded => false,
        code => is_transient(code),
    }
}
