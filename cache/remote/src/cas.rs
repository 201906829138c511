//! The server's content-addressable storage. Small blobs travel in batches, large ones as streams.

use crate::api::content_addressable_storage_client::ContentAddressableStorageClient as Client;
use crate::batch::Batcher;
use crate::connection::{Connection, SHA256, Traffic};
use crate::retry::{is_transient, status};
use crate::{BlobSource, Result, Sha, Unavailable, api, stream};
use bazel_remote_apis::google::rpc;
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;
use tokio::sync::{OnceCell, Semaphore};
use tonic::{Code, Status};

/// What one blob adds to a message, beside its bytes.
const FRAMING: u64 = 128;
const DIGESTS_A_CALL: f64 = 5000.0;
/// The most bytes that blobs hold in memory on their way, unless one alone is larger.
const BUFFERED: usize = 32 << 20;

pub(crate) struct Cas {
    connection: Arc<Connection>,
    missing: Batcher<Sha, bool>,
    reads: Batcher<Sha, Vec<u8>>,
    writes: Batcher<(Sha, Vec<u8>), ()>,
    /// A cell is full once the server is known to hold the blob.
    sent: Mutex<HashMap<Sha, Arc<OnceCell<()>>>>,
    buffered: Semaphore,
}

impl Cas {
    pub(crate) fn new(connection: &Arc<Connection>) -> Self {
        Self {
            connection: connection.clone(),
            missing: Batcher::new(connection, find_missing),
            reads: Batcher::new(connection, read_batch),
            writes: Batcher::new(connection, write_batch),
            sent: Mutex::default(),
            buffered: Semaphore::new(BUFFERED),
        }
    }

    /// The share of a batch that a blob takes, if it fits into one.
    async fn share(&self, sha: Sha) -> Result<Option<f64>> {
        let largest = self.connection.capabilities().await?.largest_batch;
        let size = sha.size.saturating_add(FRAMING);
        Ok((size <= largest).then(|| size as f64 / largest as f64))
    }

    pub(crate) async fn is_small(&self, sha: Sha) -> Result<bool> {
        Ok(self.share(sha).await?.is_some())
    }

    /// Downloads a blob into memory, and checks it.
    pub(crate) async fn read(&self, sha: Sha) -> Result<Vec<u8>> {
        if sha == Sha::of(&[]) {
            return Ok(Vec::new());
        }
        match self.share(sha).await? {
            Some(share) => self.reads.ask(sha, share).await,
            None => {
                let room = sha.size.min(BUFFERED as u64) as u32;
                let _room = self.buffered.acquire_many(room).await;
                stream::read(&self.connection, sha, || Ok(Vec::new())).await
            }
        }
    }

    /// Uploads a blob, unless the server has it. Each is asked about once a build.
    pub(crate) async fn ensure(&self, sha: Sha, source: &BlobSource) -> Result<()> {
        let cell = self.sent.lock().entry(sha).or_default().clone();
        let upload = || async {
            if sha.size > 0 && self.missing.ask(sha, 1.0 / DIGESTS_A_CALL).await? {
                self.write(sha, source).await?;
            }
            Ok(())
        };
        cell.get_or_try_init(upload).await.copied()
    }

    pub(crate) async fn ensure_all(&self, blobs: &[(Sha, BlobSource)]) -> Result<()> {
        let uploads: Vec<_> = blobs
            .iter()
            .map(|(sha, blob)| self.ensure(*sha, blob))
            .collect();
        futures_util::future::try_join_all(uploads).await.map(drop)
    }

    /// Stops trusting that the server holds what it held earlier.
    pub(crate) fn forget_uploads(&self) {
        self.sent.lock().clear();
    }

    async fn write(&self, sha: Sha, source: &BlobSource) -> Result<()> {
        let largest = self.connection.capabilities().await?.largest_blob;
        if sha.size > largest {
            let problem = format!("takes no file of over {largest} bytes");
            return Err(self.connection.health.warn(problem));
        }
        let Some(share) = self.share(sha).await? else {
            return stream::write(&self.connection, sha, source).await;
        };
        let _room = self.buffered.acquire_many(sha.size as u32).await;
        let read = source.read(move |reader| {
            let mut bytes = Vec::with_capacity(sha.size as usize);
            reader.take(sha.size).read_to_end(&mut bytes)?;
            Ok((Sha::of(&bytes) == sha).then_some(bytes))
        });
        let bytes = read.await?.ok_or(Unavailable::Missing)?;
        self.writes.ask((sha, bytes), share).await
    }
}

async fn find_missing(connection: Arc<Connection>, shas: Vec<Sha>) -> Result<Vec<Result<bool>>> {
    let ask = |channel| async {
        let request = connection.request(api::FindMissingBlobsRequest {
            instance_name: connection.instance(),
            blob_digests: shas.iter().map(|sha| sha.api()).collect(),
            digest_function: SHA256,
        });
        Client::new(channel).find_missing_blobs(request).await
    };
    let answer = connection.call(Traffic::Lookup, ask).await?.into_inner();
    let missing = answer.missing_blob_digests.iter().filter_map(Sha::parse);
    let missing: HashSet<_> = missing.collect();
    Ok(shas.iter().map(|sha| Ok(missing.contains(sha))).collect())
}

async fn read_batch(connection: Arc<Connection>, shas: Vec<Sha>) -> Result<Vec<Result<Vec<u8>>>> {
    let distinct: HashSet<_> = shas.iter().collect();
    let ask = |channel| async {
        let request = connection.request(api::BatchReadBlobsRequest {
            instance_name: connection.instance(),
            digests: distinct.iter().map(|sha| sha.api()).collect(),
            digest_function: SHA256,
            ..Default::default()
        });
        let answer = Client::new(channel).batch_read_blobs(request).await?;
        let mut blobs = HashMap::new();
        for blob in answer.into_inner().responses {
            let sha = blob.digest.as_ref().and_then(Sha::parse);
            blobs.insert(sha, (lasting(blob.status)?, blob.data));
        }
        Ok(blobs)
    };
    let blobs = connection.call(Traffic::Transfer, ask).await?;
    let checked = shas.iter().map(|&sha| match blobs.get(&Some(sha)) {
        Some((status, _)) if status.code() != Code::Ok => Err(connection.refused(status)),
        Some((_, bytes)) if Sha::of(bytes) == sha => Ok(bytes.clone()),
        _ => Err(connection.health.damaged()),
    });
    Ok(checked.collect())
}

async fn write_batch(
    connection: Arc<Connection>,
    blobs: Vec<(Sha, Vec<u8>)>,
) -> Result<Vec<Result<()>>> {
    let ask = |channel| async {
        let requests = blobs
            .iter()
            .map(|(sha, bytes)| api::batch_update_blobs_request::Request {
                digest: Some(sha.api()),
                data: bytes.clone(),
                ..Default::default()
            });
        let request = connection.request(api::BatchUpdateBlobsRequest {
            instance_name: connection.instance(),
            requests: requests.collect(),
            digest_function: SHA256,
        });
        let answer = Client::new(channel).batch_update_blobs(request).await?;
        for blob in answer.into_inner().responses {
            let status = lasting(blob.status)?;
            if status.code() != Code::Ok {
                return Err(status);
            }
        }
        Ok(())
    };
    let answer = connection.try_call(Traffic::Transfer, ask).await?;
    answer.map_err(|status| connection.upload_refused(&status))?;
    Ok(vec![Ok(()); blobs.len()])
}

/// One blob's status, or an error if the whole call is worth repeating.
fn lasting(blob: Option<rpc::Status>) -> Result<Status, Status> {
    let status = status(blob);
    match status.code() {
        // A server that finds a stored blob damaged says so in one of these.
        Code::Internal | Code::Unknown => Ok(Status::data_loss(status.message())),
        code if is_transient(code) => Err(status),
        _ => Ok(status),
    }
}
