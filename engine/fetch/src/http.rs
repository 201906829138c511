//! Downloads over HTTP and HTTPS, with retries.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use ureq::http::{StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Error, Proxy};

use crate::download::Download;
use crate::source::without_secrets;
use crate::{CHUNK_BYTES, FetchError, proxy};

const RETRIES: u32 = 3;
const UNTRUSTED: &str =
    "its certificate is not trusted; install its issuer's, or name that in SSL_CERT_FILE";
const CANCEL_CHECK: Duration = Duration::from_millis(50);

pub(crate) struct Client {
    agent: Agent,
    /// Before the first retry. It doubles for each further one.
    first_pause: Duration,
}

/// What the thread that talks to the server reports.
enum Event {
    Began { total: Option<u64> },
    Bytes(Vec<u8>),
    Ended(Result<(), Error>),
}

impl Client {
    /// Trusts the system's certificates, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, and
    /// heeds the proxy variables.
    pub(crate) fn from_environment(uri: &Uri) -> Result<Self, FetchError> {
        let proxy = proxy::for_url(uri, |name| std::env::var(name).ok())?;
        let found = rustls_native_certs::load_native_certs().certs;
        let roots = found
            .iter()
            .map(|der| Certificate::from_der(der).to_owned());
        let (patience, first_pause) = (Duration::from_secs(30), Duration::from_millis(500));
        Ok(Self::new(roots.into(), proxy, patience, first_pause))
    }

    /// `patience` is how long a server may stay silent. A slow download has no limit.
    pub(crate) fn new(
        roots: RootCerts,
        proxy: Option<Proxy>,
        patience: Duration,
        first_pause: Duration,
    ) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(roots)
            .unversioned_rustls_crypto_provider(cryptography());
        let config = Agent::config_builder()
            .user_agent(concat!("graph/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build())
            .proxy(proxy)
            .timeout_connect(Some(patience))
            .timeout_per_read(Some(patience))
            .timeout_per_write(Some(patience));
        Self {
            agent: config.build().new_agent(),
            first_pause,
        }
    }

    pub(crate) fn get(&self, uri: &Uri, download: &mut Download) -> Result<(), FetchError> {
        let mut retries = 0;
        while let Err(error) = self.attempt(uri, download)? {
            if retries == RETRIES || !may_pass(&error) {
                return Err(explain(&error, uri));
            }
            let resume = Instant::now() + self.first_pause * (1 << retries);
            while let Some(left) = resume.checked_duration_since(Instant::now()) {
                download.check_cancelled()?;
                thread::sleep(left.min(CANCEL_CHECK));
            }
            retries += 1;
        }
        Ok(())
    }

    /// The inner error is the network's.
    fn attempt(&self, uri: &Uri, download: &mut Download) -> Result<Result<(), Error>, FetchError> {
        // A blocked socket cannot be cancelled, but a thread can be left behind: it ends at its
        // next event or timeout.
        let (sender, events) = sync_channel(8);
        let (agent, uri) = (self.agent.clone(), uri.clone());
        thread::spawn(move || _ = sender.send(Event::Ended(stream(&agent, uri, &sender))));
        loop {
            match events.recv_timeout(CANCEL_CHECK) {
                Ok(Event::Began { total }) => download.begin(total)?,
                Ok(Event::Bytes(bytes)) => download.push(&bytes)?,
                Ok(Event::Ended(result)) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => download.check_cancelled()?,
                Err(RecvTimeoutError::Disconnected) => return Ok(Err(Error::ConnectionFailed)),
            }
        }
    }
}

#[allow(
    deprecated,
    reason = "the alternative, AWS-LC, is a large C library to compile"
)]
pub(crate) fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn stream(agent: &Agent, uri: Uri, events: &SyncSender<Event>) -> Result<(), Error> {
    let body = agent.get(uri).call()?.into_body();
    let mut event = Event::Began {
        total: body.content_length(),
    };
    let (mut reader, mut chunk) = (body.into_reader(), vec![0; CHUNK_BYTES]);
    while events.send(event).is_ok() {
        match reader.read(&mut chunk)? {
            0 => break,
            length => event = Event::Bytes(chunk[..length].to_vec()),
        }
    }
    Ok(())
}

fn may_pass(error: &Error) -> bool {
    match error {
        Error::StatusCode(status) => matches!(status, 408 | 429 | 500..),
        Error::Io(error) => tls_error(error).is_none(),
        Error::Timeout(_) | Error::HostNotFound | Error::ConnectionFailed | Error::Protocol(_) => {
            true
        }
        _ => false,
    }
}

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn explain(error: &Error, uri: &Uri) -> FetchError {
    let url = without_secrets(uri);
    let reason = match error {
        Error::StatusCode(code) => {
            let meaning = StatusCode::from_u16(*code)
                .ok()
                .and_then(|status| status.canonical_reason());
            let reason = format!(
                "the server answered {code} {}",
                meaning.unwrap_or("(unknown)")
            );
            if !may_pass(error) {
                return FetchError::Unavailable { url, reason };
            }
            reason
        }
        Error::Io(error) => match tls_error(error) {
            Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
                UNTRUSTED.into()
            }
            _ => error.to_string(),
        },
        // These quote a URL, secrets and all.
        Error::BadUri(_) | Error::Protocol(_) => {
            "the server's answer or redirect is malformed".into()
        }
        _ => error.to_string(),
    };
    FetchError::Network { url, reason }
}
