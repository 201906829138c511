//! Following one operation to its end, across streams that break or fall silent.

use crate::api;
use crate::api::execution_client::ExecutionClient;
use crate::api::execution_stage::Value as Stage;
use crate::connection::{Connection, Traffic};
use crate::operations::Operations;
use crate::retry::{Retries, is_transient};
use bazel_remote_apis::google::longrunning::{Operation, operation};
use prost::Message;
use std::time::Duration;
use tokio::time::{Instant, timeout};
use tonic::transport::Channel;
use tonic::{Code, Response, Status, Streaming};

pub(crate) struct Follower<'a> {
    connection: &'a Connection,
    operations: &'a Operations,
    client: ExecutionClient<Channel>,
    /// The server's limit on the action's time.
    limit: Option<Duration>,
    /// When it left the queue.
    started: Option<Instant>,
    name: Option<String>,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(
        connection: &'a Connection,
        operations: &'a Operations,
        limit: Option<Duration>,
    ) -> Self {
        Self {
            client: ExecutionClient::new(connection.link(Traffic::Execution).channel.clone()),
            connection,
            operations,
            limit,
            started: None,
            name: None,
        }
    }

    /// Starts the operation, and returns its result.
    pub(crate) async fn follow(
        &mut self,
        request: api::ExecuteRequest,
    ) -> Result<Option<operation::Result>, Status> {
        let (mut client, quiet) = (self.client.clone(), self.connection.server.longest_quiet);
        let call = client.execute(self.connection.request(request));
        let (mut update, mut updates) = self.first_update(call).await?;
        while !update.done {
            self.note(&update)?;
            (update, updates) = match timeout(quiet, updates.message()).await {
                Ok(Ok(Some(update))) => (update, updates),
                // A long action has nothing to say, and neither has a server that is gone. The old
                // stream stays open meanwhile, since a server may drop what nobody waits for.
                Err(_) => match self.rejoin().await {
                    Err(status) if status.code() == Code::Unimplemented => (update, updates),
                    rejoined => rejoined?,
                },
                // Proxies cut a stream that is quiet for long, while the action runs on.
                Ok(ended) => {
                    let broken = ended.err().unwrap_or_else(ended_early);
                    let mut retries = Retries::new(self.connection.server.call_timeout);
                    if !is_transient(broken.code()) || !retries.wait(&broken).await {
                        return Err(broken);
                    }
                    self.rejoin().await?
                }
            };
        }
        self.operations.note_progress();
        Ok(update.result)
    }

    /// Stops counting the operation as in flight. Dropping does not, so that it can be cancelled.
    pub(crate) fn end(self) {
        if let Some(name) = &self.name {
            self.operations.end(name);
        }
    }

    async fn rejoin(&self) -> Result<(Operation, Streaming<Operation>), Status> {
        let name = self.name.clone().unwrap_or_default();
        let request = self.connection.request(api::WaitExecutionRequest { name });
        let mut client = self.client.clone();
        self.first_update(client.wait_execution(request)).await
    }

    /// The API has a server answer at once with the operation's state.
    async fn first_update(
        &self,
        call: impl Future<Output = Result<Response<Streaming<Operation>>, Status>>,
    ) -> Result<(Operation, Streaming<Operation>), Status> {
        let silence = self.connection.server.longest_silence;
        let first = async {
            let mut updates = call.await?.into_inner();
            Ok((updates.message().await?.ok_or_else(ended_early)?, updates))
        };
        timeout(silence, first).await.unwrap_or_else(|_| {
            let silence = humantime::format_duration(silence);
            let problem = format!("said nothing of an action for {silence}, so actions ran here");
            self.operations.abandon(self.connection, problem);
            Err(Status::deadline_exceeded("it fell silent"))
        })
    }

    fn note(&mut self, update: &Operation) -> Result<(), Status> {
        let progress = update.metadata.as_ref().map_or(&[][..], |it| &it.value);
        let progress = api::ExecuteOperationMetadata::decode(progress).unwrap_or_default();
        let name = self.name.get_or_insert_with(|| update.name.clone());
        let is_queued = progress.stage() == Stage::Queued;
        self.operations.update(name, is_queued);
        let started = self.started.unwrap_or_else(Instant::now);
        self.started = (!is_queued).then_some(started);
        match self.limit {
            Some(limit) if !is_queued && started.elapsed() > limit.saturating_mul(2) => Err(
                Status::deadline_exceeded("still running after twice its timeout"),
            ),
            _ => Ok(()),
        }
    }
}

fn ended_early() -> Status {
    Status::unavailable("the operation's stream ended early")
}
