//! Large blobs, through the ByteStream API, in flat memory.

use crate::connection::{Connection, Traffic, uuid};
use crate::sha::ShaHasher;
use crate::{BlobSource, Result, Sha, Unavailable};
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest, WriteResponse};
use futures_util::future::BoxFuture;
use std::io::{self, Read, Write};
use tonic::transport::Channel;
use tonic::{Code, IntoStreamingRequest, Response, Status};

const CHUNK: u64 = 256 << 10;
/// Servers choose the size of the pieces that they send.
const LARGEST_PIECE: usize = 16 << 20;

fn resource(connection: &Connection, prefix: &str, sha: Sha) -> String {
    let (instance, hash) = (connection.instance(), hex::encode(sha.hash));
    let slash = if instance.is_empty() { "" } else { "/" };
    format!("{instance}{slash}{prefix}blobs/{hash}/{}", sha.size)
}

/// Downloads a blob into a sink that `open` makes, and returns it only if the digest is right.
pub(crate) async fn read<W: Write>(
    connection: &Connection,
    sha: Sha,
    open: impl Fn() -> io::Result<W>,
) -> Result<W> {
    let attempt = |channel| async {
        let Ok(mut sink) = open() else {
            return Ok(None);
        };
        let request = connection.request(ReadRequest {
            resource_name: resource(connection, "", sha),
            ..Default::default()
        });
        let mut client = ByteStreamClient::new(channel).max_decoding_message_size(LARGEST_PIECE);
        let mut pieces = client.read(request).await?.into_inner();
        let mut hasher = ShaHasher::default();
        while hasher.size <= sha.size
            && let Some(piece) = pieces.message().await?
        {
            hasher.update(&piece.data);
            if sink.write_all(&piece.data).is_err() {
                return Ok(None);
            }
        }
        if hasher.finish() != sha {
            return Err(Status::data_loss("the digest differs"));
        }
        Ok(Some(sink))
    };
    // Without room for it here the action runs, and reports a full disk in the usual way.
    let sink = connection.call(Traffic::Transfer, attempt).await?;
    sink.ok_or(Unavailable::Missing)
}

pub(crate) async fn write(connection: &Connection, sha: Sha, source: &BlobSource) -> Result<()> {
    // Opening may check gigabytes, which must not count as a stall of the server's.
    let opened = parking_lot::Mutex::new(Some(source.read(Ok).await?));
    let attempt = |channel| async {
        let first = opened.lock().take();
        let reader = match first {
            Some(reader) => reader,
            None => (source.read(Ok).await).map_err(|_| Status::invalid_argument("gone"))?,
        };
        let mut name = resource(connection, &format!("uploads/{}/", uuid()), sha);
        let (mut reader, mut offset) = (reader.take(sha.size), 0);
        let pieces = std::iter::from_fn(move || {
            let mut data = Vec::with_capacity(CHUNK as usize);
            let piece = reader.by_ref().take(CHUNK).read_to_end(&mut data);
            let count = piece.ok().filter(|&count| count > 0)? as u64;
            offset += count;
            Some(WriteRequest {
                resource_name: std::mem::take(&mut name),
                write_offset: (offset - count) as i64,
                finish_write: offset == sha.size,
                data,
            })
        });
        let request = connection.request(futures_util::stream::iter(pieces));
        send(channel, request).await
    };
    match connection.try_call(Traffic::Transfer, attempt).await? {
        Ok(answer) if answer.get_ref().committed_size == sha.size as i64 => Ok(()),
        Err(status) if status.code() == Code::AlreadyExists => Ok(()),
        Err(status) if status.code() != Code::InvalidArgument => {
            Err(connection.upload_refused(&status))
        }
        // The file changed under the upload, and the server noticed.
        _ => Err(Unavailable::Missing),
    }
}

/// Boxed apart, because the compiler cannot otherwise prove that the caller's future is `Send`.
fn send(
    channel: Channel,
    request: impl IntoStreamingRequest<Message = WriteRequest> + Send + 'static,
) -> BoxFuture<'static, Result<Response<WriteResponse>, Status>> {
    Box::pin(async move { ByteStreamClient::new(channel).write(request).await })
}
