//! Which server to use, and what it may be told.

use graph_proxy::{BadProxy, Proxy};
use std::time::Duration;
use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue, MetadataMap};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Uri};

const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// A server's own words can be of any length.
const LONGEST_PROBLEM: usize = 500;
/// They would make the names of streamed blobs ambiguous.
const RESERVED: [&str; 7] = [
    "actionResults",
    "actions",
    "blobs",
    "capabilities",
    "compressed-blobs",
    "operations",
    "uploads",
];
const FORM: &str = "write grpc://HOST:PORT or grpcs://HOST:PORT, with an optional /INSTANCE";

/// The server that a checked-out file names.
#[derive(Clone, Copy)]
pub struct DeclaredServer<'a> {
    pub url: &'a str,
    pub instance: Option<&'a str>,
}

/// An address, with what it takes to be let in. Has no `Debug`, because it holds credentials.
#[derive(Clone)]
pub struct Server {
    pub address: String,
    pub(crate) endpoint: Endpoint,
    pub instance: String,
    pub(crate) headers: MetadataMap,
    pub(crate) proxy: Result<Option<Proxy>, BadProxy>,
    pub(crate) call_timeout: Duration,
    /// After this long without news of an operation, the server is asked for some.
    pub longest_quiet: Duration,
    /// After this long without an answer to that, actions run here.
    pub longest_silence: Duration,
    credentials_withheld: bool,
}

impl Server {
    /// Picks `--remote`, else `$GRAPH_REMOTE`, else the declared server, and `None` for `off`.
    /// Only the first two get credentials. `env` reads a variable.
    pub fn choose(
        flag: Option<&str>,
        declared: Option<DeclaredServer<'_>>,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, String> {
        let env = |name: &str| env(name).filter(|value| !value.trim().is_empty());
        let own = flag.map(String::from).or_else(|| env("GRAPH_REMOTE"));
        let url = own.as_deref().or(declared.map(|declared| declared.url));
        let Some(url) = url.map(str::trim).filter(|url| !matches!(*url, "" | "off")) else {
            return Ok(None);
        };
        let credential = |name| env(name).filter(|_| own.is_some());
        let (secure, address, path) = split(url)?;
        let scheme = if secure { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
            .and_then(|endpoint| endpoint.user_agent(concat!("graph/", env!("CARGO_PKG_VERSION"))))
            .map_err(|_| format!("`{url}` is not a server's address: {FORM}"))?;
        if secure {
            let identity = match ["GRAPH_REMOTE_CERT", "GRAPH_REMOTE_KEY"].map(credential) {
                [Some(cert), Some(key)] => Some((cert, key)),
                [None, None] => None,
                _ => return Err("set both $GRAPH_REMOTE_CERT and $GRAPH_REMOTE_KEY".into()),
            };
            endpoint = endpoint
                .tls_config(tls(env("GRAPH_REMOTE_CA"), identity)?)
                .map_err(|error| {
                    let why = crate::retry::root_cause(&error);
                    format!("cannot set up TLS ({why}): check $GRAPH_REMOTE_CA, _CERT and _KEY")
                })?;
        }
        let instance = Some(path)
            .filter(|path| !path.is_empty())
            .or_else(|| env("GRAPH_REMOTE_INSTANCE"))
            .or_else(|| Some(declared.filter(|d| d.url == url)?.instance?.into()))
            .unwrap_or_default();
        if let Some(word) = instance.split('/').find(|word| RESERVED.contains(word)) {
            return Err(format!(
                "the API reserves `{word}`, so it cannot be in an instance's name"
            ));
        }
        let call_timeout = env("GRAPH_REMOTE_TIMEOUT").map(|text| {
            humantime::parse_duration(&text)
                .map_err(|_| format!("$GRAPH_REMOTE_TIMEOUT: write `{text}` as in 10s"))
        });
        let call_timeout = call_timeout.transpose()?.unwrap_or(CALL_TIMEOUT);
        // A proxy tunnels gRPC as it does TLS, so gRPC's own clients take `https_proxy` for both.
        let proxy = graph_proxy::choose(endpoint.uri(), &["https", scheme], env);
        Ok(Some(Self {
            address,
            proxy,
            endpoint,
            instance,
            headers: headers(&credential("GRAPH_REMOTE_HEADERS").unwrap_or_default())?,
            call_timeout,
            longest_quiet: call_timeout.saturating_mul(10),
            longest_silence: call_timeout.saturating_mul(20),
            credentials_withheld: own.is_none()
                && (env("GRAPH_REMOTE_HEADERS").or(env("GRAPH_REMOTE_CERT"))).is_some(),
        }))
    }

    /// A warning about this server. Its own words may repeat a header, or hold control characters.
    pub(crate) fn describe(&self, problem: &str) -> String {
        let mut problem = problem.replace(char::is_control, " ");
        for value in self.headers.clone().into_headers().values() {
            for word in String::from_utf8_lossy(value.as_bytes()).split_whitespace() {
                problem = problem.replace(word, "***");
            }
        }
        // Only now, or the start of a long token would be left.
        if let Some((end, _)) = problem.char_indices().nth(LONGEST_PROBLEM) {
            problem.replace_range(end.., "…");
        }
        if self.credentials_withheld {
            problem += " (it got no credentials, because only graph.kdl names it: \
                        name it in $GRAPH_REMOTE to send them)";
        }
        format!("the remote server {} {problem}", self.address)
    }
}

/// Whether the URL asks for TLS, its `host:port`, and its path.
fn split(url: &str) -> Result<(bool, String, String), String> {
    if url.contains(['@', '?']) {
        return Err(format!(
            "a remote server's URL takes no credentials, which go in $GRAPH_REMOTE_HEADERS: {FORM}"
        ));
    }
    let parts = url.parse::<Uri>().ok().and_then(|uri| {
        let (secure, usual_port) = match uri.scheme_str()? {
            "grpc" => (false, 80),
            "grpcs" => (true, 443),
            _ => return None,
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = match uri.port_u16() {
            None if uri.authority()?.as_str() == host => usual_port,
            port => port?,
        };
        let path = uri.path().trim_matches('/');
        Some((secure, format!("{host}:{port}"), path.into()))
    });
    parts.ok_or_else(|| format!("`{url}` is not a server's address: {FORM}"))
}

fn tls(ca: Option<String>, identity: Option<(String, String)>) -> Result<ClientTlsConfig, String> {
    let read = |variable: &str, path: String| {
        std::fs::read(&path).map_err(|error| format!("${variable}: cannot read {path}: {error}"))
    };
    let mut tls = ClientTlsConfig::new();
    tls = match ca {
        Some(ca) => tls.ca_certificate(Certificate::from_pem(read("GRAPH_REMOTE_CA", ca)?)),
        None => tls.with_native_roots(),
    };
    if let Some((cert, key)) = identity {
        let cert = read("GRAPH_REMOTE_CERT", cert)?;
        tls = tls.identity(Identity::from_pem(cert, read("GRAPH_REMOTE_KEY", key)?));
    }
    Ok(tls)
}

/// One `name: value` or `name=value` a line.
fn headers(text: &str) -> Result<MetadataMap, String> {
    let mut headers = MetadataMap::new();
    for (line, number) in text.lines().zip(1..).filter(|l| !l.0.trim().is_empty()) {
        let header = line.split_once([':', '=']).and_then(|(name, value)| {
            let name: AsciiMetadataKey = name.trim().parse().ok()?;
            let value: AsciiMetadataValue = value.trim().parse().ok()?;
            Some((name, value))
        });
        let (name, mut value) = header.ok_or_else(|| {
            format!("line {number} of $GRAPH_REMOTE_HEADERS is not `name: value`")
        })?;
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECLARED: DeclaredServer = DeclaredServer {
        url: "grpc://declared:1",
        instance: Some("main"),
    };
    const HEADERS: (&str, &str) = (
        "GRAPH_REMOTE_HEADERS",
        "Authorization: Bearer s3cret\r\nx=y=",
    );

    fn choose(flag: Option<&str>, env: &[(&str, &str)]) -> Result<Option<Server>, String> {
        Server::choose(flag, Some(DECLARED), |name| {
            Some(env.iter().find(|(set, _)| *set == name)?.1.into())
        })
    }

    #[test]
    fn only_a_server_that_the_user_names_gets_credentials() {
        let seen = |flag, env: &[_]| {
            let server = choose(flag, env).unwrap().unwrap();
            format!(
                "{} {} {}",
                server.address,
                server.instance,
                server.headers.len()
            )
        };
        let own = ("GRAPH_REMOTE", "grpc://own/a/b");
        assert_eq!(seen(None, &[HEADERS]), "declared:1 main 0");
        assert_eq!(seen(None, &[HEADERS, own]), "own:80 a/b 2");
        assert_eq!(
            seen(Some(DECLARED.url), &[HEADERS, own]),
            "declared:1 main 2"
        );
        assert_eq!(seen(Some("grpc://[::1]:2"), &[]), "[::1]:2  0");
        assert!(choose(Some("off"), &[own]).unwrap().is_none());
    }

    #[test]
    fn no_message_repeats_a_credential() {
        let server = choose(Some("grpc://own"), &[HEADERS]).unwrap().unwrap();
        assert!(!server.describe("refused s3cret").contains("s3cret"));
        for (url, headers) in [("grpc://me:s3cret@own", ""), ("grpc://own", "s3cret")] {
            let error = choose(Some(url), &[("GRAPH_REMOTE_HEADERS", headers)]).err();
            assert!(!error.unwrap().contains("s3cret"));
        }
    }

    #[test]
    fn a_token_longer_than_a_warning_is_masked_too() {
        let token = "s3cret".repeat(200);
        let header = ("GRAPH_REMOTE_HEADERS", &*format!("x: {token}"));
        let server = choose(Some("grpc://own"), &[header]).unwrap().unwrap();
        let refusal = tonic::Status::unauthenticated(format!("{token} {}", "é".repeat(9000)));
        let warning = server.describe(&crate::retry::explain(&refusal));
        assert!(
            !warning.contains("s3cret") && warning.len() < 2000,
            "{warning}"
        );
    }

    #[test]
    fn settings_that_could_not_work_are_refused() {
        let half = [("GRAPH_REMOTE_CERT", "cert.pem")];
        assert!(
            choose(Some("grpcs://own"), &half)
                .err()
                .unwrap()
                .contains("set both")
        );
        assert!(
            choose(Some("grpc://own/a/blobs"), &[])
                .err()
                .unwrap()
                .contains("`blobs`")
        );
    }

    #[test]
    fn any_url_is_refused_or_gives_an_address_with_a_port() {
        let pieces = ["h", ":", "1", "/", "[", "]", "::1", "%", "#", " ", "é", "."];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let rest: String = (0..random.usize(..6))
                .filter_map(|_| random.choice(pieces))
                .collect();
            if let Ok(Some(server)) = choose(Some(&format!("grpc://{rest}")), &[]) {
                assert!(server.endpoint.uri().port_u16().is_some(), "{rest}");
                accepted += 1;
            }
        }
        assert!(accepted > 100, "{accepted}");
    }

    #[test]
    fn a_wrong_address_is_answered_with_the_right_form() {
        for url in [
            "host:1",
            "https://host",
            "grpc://",
            "grpc://h:99999",
            "grpc://a b",
        ] {
            assert!(
                choose(Some(url), &[]).err().unwrap().contains(FORM),
                "{url}"
            );
        }
    }
}
