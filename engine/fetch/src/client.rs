//! One try at a download: the request, its redirects and its proxies.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use graph_proxy::BadProxy;
use ureq::http::{HeaderMap, StatusCode, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, Error, Proxy};

use crate::FetchError;
use crate::source::{redirected, without_secrets};

const MOST_REDIRECTS: usize = 20;
const UNTRUSTED: &str =
    "its certificate is not trusted; install its issuer's, or name that in SSL_CERT_FILE";

#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    /// Reads the variables that name proxies.
    env: fn(&str) -> Option<String>,
    /// Before the first retry. It doubles for each further one.
    pub(crate) first_pause: Duration,
}

/// Why a try failed.
pub(crate) enum HttpFailure {
    /// With the wait that the server asks for.
    Status(StatusCode, Option<Duration>),
    Proxy(BadProxy),
    BadRedirect,
    Transport(Error),
}

impl Client {
    /// Trusts the system's certificates, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, and
    /// heeds the proxy variables.
    pub(crate) fn from_environment() -> Self {
        let found = rustls_native_certs::load_native_certs().certs;
        let roots = found
            .iter()
            .map(|der| Certificate::from_der(der).to_owned());
        let (timeout, first_pause) = (Duration::from_secs(30), Duration::from_millis(500));
        let env = |name: &str| std::env::var(name).ok();
        Self::new(roots.into(), env, timeout, first_pause)
    }

    /// `timeout` is how long a server may stay silent. A slow download has no limit.
    pub(crate) fn new(
        roots: RootCerts,
        env: fn(&str) -> Option<String>,
        timeout: Duration,
        first_pause: Duration,
    ) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(roots)
            .unversioned_rustls_crypto_provider(cryptography());
        let config = Agent::config_builder()
            .user_agent(concat!("graph/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls.build())
            // `ureq` would keep the first address's proxy for all that follow.
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout));
        Self {
            agent: config.build().new_agent(),
            env,
            first_pause,
        }
    }

    pub(crate) fn open(&self, mut uri: Uri) -> Result<Body, HttpFailure> {
        for _ in 0..=MOST_REDIRECTS {
            let proxy = self.proxy_for(&uri).map_err(HttpFailure::Proxy)?;
            let request = self.agent.get(&uri).config().proxy(proxy).build();
            let (head, body) = request.call()?.into_parts();
            if head.status.is_success() {
                return Ok(body);
            } else if !head.status.is_redirection() {
                return Err(HttpFailure::Status(head.status, retry_after(&head.headers)));
            }
            let location = head.headers.get(header::LOCATION);
            let location = location.and_then(|it| str::from_utf8(it.as_bytes()).ok());
            uri = (location.and_then(|it| redirected(&uri, it))).ok_or(HttpFailure::BadRedirect)?;
        }
        Err(Error::TooManyRedirects.into())
    }

    fn proxy_for(&self, uri: &Uri) -> Result<Option<Proxy>, BadProxy> {
        let chosen = graph_proxy::choose(uri, uri.scheme_str().as_slice(), self.env)?;
        let convert =
            |it: graph_proxy::Proxy| Proxy::new(&it.url).map_err(|_| BadProxy(it.variable));
        chosen.map(convert).transpose()
    }
}

#[allow(
    deprecated,
    reason = "the alternative, AWS-LC, is a large C library to compile"
)]
pub(crate) fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        date.duration_since(SystemTime::now()).ok()
    })
}

impl From<Error> for HttpFailure {
    fn from(error: Error) -> Self {
        Self::Transport(error)
    }
}

impl HttpFailure {
    /// Whether another try may succeed.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Status(status, _) => matches!(status.as_u16(), 408 | 429 | 500..),
            Self::Proxy(_) => false,
            Self::BadRedirect => true,
            Self::Transport(Error::Io(error)) => tls_error(error).is_none(),
            Self::Transport(error) => matches!(
                error,
                Error::Timeout(_)
                    | Error::HostNotFound
                    | Error::ConnectionFailed
                    | Error::Protocol(_)
            ),
        }
    }

    pub(crate) fn wait_asked_for(&self) -> Duration {
        match self {
            Self::Status(_, Some(wait)) => *wait,
            _ => Duration::ZERO,
        }
    }

    pub(crate) fn explain(self, uri: &Uri) -> FetchError {
        let (url, is_transient) = (without_secrets(uri), self.is_transient());
        let reason = match self {
            Self::Status(status, wait) => {
                let meaning = status.canonical_reason().unwrap_or("(unknown)");
                let reason = format!("the server answered {} {meaning}", status.as_u16());
                match wait {
                    _ if !is_transient => return FetchError::Unavailable { url, reason },
                    Some(wait) => format!("{reason}, and asks for a wait of {} s", wait.as_secs()),
                    None => reason,
                }
            }
            Self::Proxy(error) => return error.into(),
            // The last two quote a URL, secrets and all.
            Self::BadRedirect | Self::Transport(Error::BadUri(_) | Error::Protocol(_)) => {
                "the server's answer or redirect is malformed".into()
            }
            Self::Transport(Error::Io(error)) => match tls_error(&error) {
                Some(rustls::Error::InvalidCertificate(
                    rustls::CertificateError::UnknownIssuer,
                )) => UNTRUSTED.into(),
                _ => error.to_string(),
            },
            Self::Transport(error) => error.to_string(),
        };
        FetchError::Network { url, reason }
    }
}

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}
