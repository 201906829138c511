//! A download over HTTP or HTTPS that is tried again, and can be cancelled.

use std::io::Read;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use ureq::Error;
use ureq::http::Uri;

use crate::FetchError;
use crate::client::{Client, HttpFailure};
use crate::download::Download;
use crate::sizes::CHUNK_BYTES;

const RETRIES: u32 = 3;
/// A server that asks for more is not tried again.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// What the thread that talks to the server reports.
enum DownloadEvent {
    Began { total: Option<u64> },
    Bytes(Vec<u8>),
    Ended(Result<(), HttpFailure>),
}

pub(crate) fn get(client: &Client, uri: &Uri, download: &mut Download) -> Result<(), FetchError> {
    let mut retries = 0;
    while let Err(failure) = attempt(client, uri, download)? {
        let wait = (client.first_pause * (1 << retries)).max(failure.wait_asked_for());
        if retries == RETRIES || !failure.is_transient() || wait > LONGEST_WAIT {
            return Err(failure.explain(uri));
        }
        let resume = Instant::now() + wait;
        while let Some(left) = resume.checked_duration_since(Instant::now()) {
            download.check_cancelled()?;
            thread::sleep(left.min(CANCEL_CHECK));
        }
        retries += 1;
    }
    Ok(())
}

/// The inner error is the network's.
fn attempt(
    client: &Client,
    uri: &Uri,
    download: &mut Download,
) -> Result<Result<(), HttpFailure>, FetchError> {
    // A blocked socket cannot be cancelled, but a thread can be left behind: it ends at its
    // next event or timeout.
    let (sender, events) = sync_channel(8);
    let (client, uri) = (client.clone(), uri.clone());
    thread::spawn(move || _ = sender.send(DownloadEvent::Ended(stream(&client, uri, &sender))));
    loop {
        match events.recv_timeout(CANCEL_CHECK) {
            Ok(DownloadEvent::Began { total }) => download.begin(total)?,
            Ok(DownloadEvent::Bytes(bytes)) => download.push(&bytes)?,
            Ok(DownloadEvent::Ended(result)) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => download.check_cancelled()?,
            Err(RecvTimeoutError::Disconnected) => return Ok(Err(Error::ConnectionFailed.into())),
        }
    }
}

fn stream(
    client: &Client,
    uri: Uri,
    events: &SyncSender<DownloadEvent>,
) -> Result<(), HttpFailure> {
    let body = client.open(uri)?;
    let mut event = DownloadEvent::Began {
        total: body.content_length(),
    };
    let (mut reader, mut chunk) = (body.into_reader(), vec![0; CHUNK_BYTES]);
    while events.send(event).is_ok() {
        match reader.read(&mut chunk).map_err(Error::from)? {
            0 => break,
            length => event = DownloadEvent::Bytes(chunk[..length].to_vec()),
        }
    }
    Ok(())
}
