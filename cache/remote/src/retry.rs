//! Failed calls: which are worth another try, after how long, and what to say of the rest.

use bazel_remote_apis::google::{protobuf, rpc};
use prost::Message;
use std::error::Error;
use std::time::Duration;
use tonic::{Code, Status};

const RETRIES: u32 = 3;

/// Whether the same call may succeed a moment later.
pub(crate) fn is_transient(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        Unavailable
            | ResourceExhausted
            | Aborted
            | Internal
            | Unknown
            | DeadlineExceeded
            | Cancelled
    )
}

/// The further tries that one request has.
pub(crate) struct Retries {
    used: u32,
    call_timeout: Duration,
}

impl Retries {
    pub(crate) fn new(call_timeout: Duration) -> Self {
        Self {
            used: 0,
            call_timeout,
        }
    }

    /// Waits until the next is due. False if none is left, or the server wants too long a rest.
    pub(crate) async fn wait(&mut self, failure: &Status) -> bool {
        let advised = advised_pause(failure).unwrap_or_default();
        if self.used == RETRIES || advised > self.call_timeout {
            return false;
        }
        let longest = 50 * 3_u64.pow(self.used);
        let own = Duration::from_millis(fastrand::u64(longest / 2..longest));
        tokio::time::sleep(own.max(advised)).await;
        self.used += 1;
        true
    }
}

/// `google.rpc.RetryInfo`, which the API's crate leaves out.
#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    retry_delay: Option<protobuf::Duration>,
}

fn advised_pause(failure: &Status) -> Option<Duration> {
    let mut details = rpc::Status::decode(failure.details())
        .ok()?
        .details
        .into_iter();
    let advice = details.find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(&*advice.value).ok()?.retry_delay?;
    Duration::try_from_secs_f64(delay.seconds as f64 + f64::from(delay.nanos) / 1e9).ok()
}

/// A status that came inside an answer, as if it had been the call's own.
pub(crate) fn status(inner: Option<rpc::Status>) -> Status {
    let inner = inner.unwrap_or_default();
    let details = inner.encode_to_vec();
    Status::with_details(inner.code.into(), inner.message, details.into())
}

pub(crate) fn explain(status: &Status) -> String {
    match status.source() {
        Some(source) => format!("cannot be reached ({})", root_cause(source)),
        None => format!("answered {:?} ({})", status.code(), status.message()),
    }
}

pub(crate) fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Instant;

    fn advising(seconds: i64, nanos: i32) -> Status {
        let retry_delay = Some(protobuf::Duration { seconds, nanos });
        status(Some(rpc::Status {
            code: Code::ResourceExhausted.into(),
            message: String::new(),
            details: vec![protobuf::Any {
                type_url: "type.googleapis.com/google.rpc.RetryInfo".into(),
                value: RetryInfo { retry_delay }.encode_to_vec(),
            }],
        }))
    }

    #[tokio::test]
    async fn a_server_gets_the_rest_that_it_asks_for_or_is_left_alone() {
        let (mut retries, start) = (Retries::new(Duration::from_secs(3)), Instant::now());
        assert!(retries.wait(&advising(0, 200_000_000)).await);
        assert!(start.elapsed() >= Duration::from_millis(200));
        assert!(!retries.wait(&advising(i64::MAX, i32::MAX)).await);
        assert!(retries.wait(&advising(i64::MIN, -1)).await);
    }
}
