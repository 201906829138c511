//! Results in the server's action cache.
//!
//! A key becomes an `Action` that can never run, with the key as its salt. Its result lists the
//! contents as output files, so that the server keeps them, and holds the store's own record as its
//! standard output. One round trip then gives the digests that later keys need, with no download.

use crate::api::action_cache_client::ActionCacheClient;
use crate::connection::{SHA256, Traffic};
use crate::{BlobSource, Remote, Result, Sha, Unavailable, api, seal, stream, unseal, vetted};
use bazel_remote_apis::google::protobuf;
use futures_util::{StreamExt, TryStreamExt};
use graph_cache::Digest;
use graph_cache::store::{Blob, Entry};
use prost::Message;
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

/// These are the versions of the two formats.
const RESULT: &str = "graph-result-v2";
const NOTE: &str = "graph-note-v1";
/// A well-known type, so that a server which shows results as JSON can show this too.
const RECORD_TYPE: &str = "type.googleapis.com/google.protobuf.BytesValue";
/// A longer record is only in the storage, and its result lists no files, to fit into one message.
const INLINE_RECORD: usize = 512 << 10;
/// A record is held in memory. This is room for some 400,000 files.
const LARGEST_RECORD: u64 = 64 << 20;
/// How many of one result's small files are in memory at once.
const FILES_AT_ONCE: usize = 64;

enum Arrival {
    InMemory(Vec<u8>),
    Stored(io::Result<Blob>),
}

/// The encoded `Command` and `Action` that stand for `key`.
fn action(kind: &str, key: &Digest) -> [Vec<u8>; 2] {
    let command = api::Command {
        arguments: vec![kind.into()],
        ..Default::default()
    };
    let command = command.encode_to_vec();
    let action = api::Action {
        command_digest: Some(Sha::of(&command).api()),
        input_root_digest: Some(Sha::of(&[]).api()),
        salt: key.0.into(),
        ..Default::default()
    };
    [command, action.encode_to_vec()]
}

impl Remote {
    /// The server's result for `key`, with none of its contents.
    pub async fn get(&self, key: &Digest) -> Result<Entry> {
        let record = self.record(RESULT, key).await?;
        let health = &self.connection.health;
        let entry = Entry::decode(key, &record).and_then(vetted);
        let entry = entry.ok_or_else(|| health.damaged())?;
        health.saved(entry.duration);
        Ok(entry)
    }

    /// Brings those of `blobs` that this machine lacks into the store, or into `entry` itself.
    pub async fn download(&self, entry: &mut Entry, blobs: BTreeSet<Blob>) -> Result<()> {
        let mut wanted = Vec::new();
        for blob in blobs {
            if !self.store.holds(entry, blob) {
                wanted.push((
                    blob,
                    Sha::in_entry(entry, blob).ok_or(Unavailable::Missing)?,
                ));
            }
        }
        let fetch = async |(blob, sha): (Blob, Sha)| {
            if self.cas.is_small(sha).await? {
                return Ok((blob, Arrival::InMemory(self.cas.read(sha).await?)));
            }
            let writer = stream::read(&self.connection, sha, || self.store.blob_writer()).await?;
            Ok((blob, Arrival::Stored(writer.commit())))
        };
        let fetches: Vec<_> = wanted.into_iter().map(&fetch).collect();
        let mut arrivals = futures_util::stream::iter(fetches).buffer_unordered(FILES_AT_ONCE);
        while let Some((blob, arrival)) = arrivals.try_next().await? {
            let kept = match arrival {
                Arrival::InMemory(bytes) => self.store.keep(entry, &bytes),
                Arrival::Stored(kept) => kept,
            };
            if kept.map_err(|_| Unavailable::Missing)? != blob {
                return Err(self.connection.health.damaged());
            }
        }
        Ok(())
    }

    /// As [`Remote::download`], for every output and the log.
    pub async fn download_all(&self, entry: &mut Entry) -> Result<()> {
        let blobs = entry.blobs().collect();
        self.download(entry, blobs).await
    }

    /// Uploads a result of the local store, and whichever of its contents the server lacks.
    pub async fn put(&self, stored: Entry) -> Result<()> {
        self.may_write().await?;
        let mut entry = Entry::new(stored.key, stored.outputs.clone(), stored.duration);
        entry.share_log_of(&stored);
        let stored = Arc::new(stored);

        let blobs: BTreeSet<Blob> = stored.blobs().collect();
        let uploads: Vec<_> = blobs
            .into_iter()
            .map(|blob| self.upload(&stored, blob))
            .collect();
        let uploads = futures_util::stream::iter(uploads).buffered(16 * FILES_AT_ONCE);
        let shas: Vec<_> = uploads.try_collect().await?;
        entry.remote = shas.iter().map(|(name, sha)| (*name, sha.hash)).collect();
        let file = |(name, sha): (Digest, Sha)| api::OutputFile {
            path: name.to_string(),
            digest: Some(sha.api()),
            ..Default::default()
        };
        let files = shas.into_iter().map(file).collect();
        self.put_record(RESULT, &entry.key, entry.encode(), files)
            .await
    }

    async fn upload(&self, stored: &Arc<Entry>, blob: Blob) -> Result<(Digest, Sha)> {
        let source = self.source(stored, blob);
        let sha = match Sha::in_entry(stored, blob) {
            Some(sha) => sha,
            None => source.read(Sha::of_reader).await?,
        };
        self.cas.ensure(sha, &source).await?;
        Ok((blob.digest, sha))
    }

    /// One of a stored result's contents, for an upload.
    pub fn source(&self, entry: &Arc<Entry>, blob: Blob) -> BlobSource {
        let (store, entry) = (self.store.clone(), entry.clone());
        BlobSource::new(move || store.contents(&entry, blob).map_err(io::Error::other))
    }

    /// The server's counterpart of a note in the local store.
    pub async fn note(&self, key: &Digest) -> Result<Vec<u8>> {
        let record = self.record(NOTE, key).await?;
        let note = unseal(&record).ok_or_else(|| self.connection.health.damaged())?;
        Ok(note.into())
    }

    /// Replaces the note under `key`.
    pub async fn put_note(&self, key: &Digest, note: Vec<u8>) -> Result<()> {
        self.may_write().await?;
        self.put_record(NOTE, key, seal(note), Vec::new()).await
    }

    async fn may_write(&self) -> Result<()> {
        if !self.connection.capabilities().await?.takes_results {
            self.connection.refuse_uploads("says so");
        }
        match self.connection.refuses_uploads() {
            true => Err(Unavailable::Missing),
            false => Ok(()),
        }
    }

    async fn record(&self, kind: &str, key: &Digest) -> Result<Vec<u8>> {
        let connection = &self.connection;
        connection.capabilities().await?;
        let digest = Sha::of(&action(kind, key)[1]);
        let ask = |channel| async {
            let request = connection.request(api::GetActionResultRequest {
                instance_name: connection.instance(),
                action_digest: Some(digest.api()),
                inline_stdout: true,
                digest_function: SHA256,
                ..Default::default()
            });
            ActionCacheClient::new(channel)
                .get_action_result(request)
                .await
        };
        let result = connection.call(Traffic::Lookup, ask).await?.into_inner();
        let extras = result.execution_metadata.unwrap_or_default();
        let mut extras = extras.auxiliary_metadata.into_iter();
        match extras.find(|extra| extra.type_url == RECORD_TYPE) {
            Some(extra) => Vec::decode(&*extra.value).map_err(|_| connection.health.damaged()),
            None => self.printed(result.stdout_raw, result.stdout_digest).await,
        }
    }

    /// A result's standard output or error, which a server may or may not inline.
    pub(crate) async fn printed(
        &self,
        raw: Vec<u8>,
        digest: Option<api::Digest>,
    ) -> Result<Vec<u8>> {
        let Some(digest) = digest.filter(|_| raw.is_empty()) else {
            return Ok(raw);
        };
        let sha = Sha::parse(&digest).filter(|sha| sha.size <= LARGEST_RECORD);
        let sha = sha.ok_or_else(|| self.connection.health.damaged())?;
        self.cas.read(sha).await
    }

    async fn put_record(
        &self,
        kind: &str,
        key: &Digest,
        record: Vec<u8>,
        files: Vec<api::OutputFile>,
    ) -> Result<()> {
        if record.len() as u64 > LARGEST_RECORD {
            let problem = "was not given a result of too many files";
            return Err(self.connection.health.warn(problem));
        }
        let [command, action] = action(kind, key).map(BlobSource::bytes);
        let (digest, stdout) = (action.0, BlobSource::bytes(&*record));
        let mut result = api::ActionResult {
            stdout_digest: Some(stdout.0.api()),
            ..Default::default()
        };
        // The API advises against uploading `stdout_raw`, so a copy travels as metadata. A server
        // that keeps it saves each reader a round trip.
        if record.len() <= INLINE_RECORD {
            let copy = protobuf::Any {
                type_url: RECORD_TYPE.into(),
                value: record.encode_to_vec(),
            };
            result.output_files = files;
            result.execution_metadata = Some(api::ExecutedActionMetadata {
                auxiliary_metadata: vec![copy],
                ..Default::default()
            });
        }
        self.cas.ensure_all(&[command, action, stdout]).await?;

        let connection = &self.connection;
        let update = |channel| async {
            let request = connection.request(api::UpdateActionResultRequest {
                instance_name: connection.instance(),
                action_digest: Some(digest.api()),
                action_result: Some(result.clone()),
                digest_function: SHA256,
                ..Default::default()
            });
            ActionCacheClient::new(channel)
                .update_action_result(request)
                .await
        };
        let answer = connection.try_call(Traffic::Lookup, update).await?;
        answer.map_err(|status| connection.upload_refused(&status))?;
        Ok(())
    }
}
