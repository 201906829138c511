//! The proxy that the environment names for a URL, chosen as curl chooses it.
//!
//! `ureq`'s own choice disregards the URL's scheme, and goes straight to the server past a proxy
//! that it cannot use.

use percent_encoding::percent_decode_str;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

use crate::FetchError;

/// `env` reads a variable.
pub(crate) fn for_url(
    uri: &Uri,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>, FetchError> {
    let setting = |kind: &str| {
        let name = format!("{kind}_proxy");
        let names = [name.to_lowercase(), name.to_uppercase()];
        names.into_iter().find_map(|name| {
            let value = env(&name).filter(|value| !value.is_empty())?;
            Some((name, value))
        })
    };
    let Some((name, value)) = uri
        .scheme_str()
        .and_then(setting)
        .or_else(|| setting("all"))
    else {
        return Ok(None);
    };
    let exceptions = setting("no").unwrap_or_default().1;
    let proxy = Proxy::new(&value).and_then(|proxy| with_exceptions(&proxy, &exceptions));
    match proxy {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            Ok(Some(proxy))
        }
        Ok(proxy) if proxy.is_no_proxy(uri) => Ok(None),
        _ => Err(FetchError::BadProxy(name)),
    }
}

fn with_exceptions(proxy: &Proxy, exceptions: &str) -> Result<Proxy, ureq::Error> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let mut builder = Proxy::builder(proxy.protocol())
        .host(proxy.host())
        .port(proxy.port());
    if let Some(username) = proxy.username() {
        builder = builder.username(&decode(username));
    }
    if let Some(password) = proxy.password() {
        builder = builder.password(&decode(password));
    }
    for host in exceptions.split(',').map(str::trim) {
        // A domain stands for itself and for all beneath it, with or without its first dot.
        let domain = host.trim_start_matches('.');
        builder = builder.no_proxy(domain).no_proxy(&format!(".{domain}"));
    }
    builder.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host that a request for `url` goes to first, given `NAME=value` words.
    fn first_hop(url: &str, variables: &str) -> Result<String, String> {
        let uri: Uri = url.parse().unwrap();
        let env = |name: &str| {
            let mut variables = variables.split(' ').filter_map(|it| it.split_once('='));
            Some(variables.find(|it| it.0 == name)?.1.to_owned())
        };
        let proxy = for_url(&uri, env).map_err(|error| error.to_string())?;
        let proxy = proxy.filter(|proxy| !proxy.is_no_proxy(&uri));
        Ok(proxy.as_ref().map_or("server", Proxy::host).to_owned())
    }

    #[test]
    fn the_scheme_and_the_exceptions_decide() {
        let all = "ALL_PROXY=socks5://any HTTPS_PROXY=secure:1 http_proxy=http://plain";
        for (url, variables, hop) in [
            ("https://a.test", all, "secure"),
            ("http://a.test", all, "plain"),
            ("https://a.test", "http_proxy=plain", "server"),
            ("https://a.test", "https_proxy= all_proxy=any", "any"),
            (
                "https://x.a.test",
                "all_proxy=any NO_PROXY=b,a.test",
                "server",
            ),
            (
                "https://a.test",
                "all_proxy=socks5://any no_proxy=*",
                "server",
            ),
            ("https://xa.test", "all_proxy=any no_proxy=.a.test,", "any"),
        ] {
            assert_eq!(first_hop(url, variables).unwrap(), hop, "{url} {variables}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_passed_by() {
        for proxy in ["socks5://me:secret@any", "ftp://me:secret@any"] {
            let error = first_hop("https://a.test", &format!("ALL_PROXY={proxy}")).unwrap_err();
            assert!(
                error.contains("$ALL_PROXY") && !error.contains("secret"),
                "{error}"
            );
        }
    }

    #[test]
    fn credentials_are_kept_as_they_were_written() {
        let given = Proxy::new("http://me:s%2Fcret@any:1").unwrap();
        assert_eq!(with_exceptions(&given, "").unwrap().uri(), given.uri());
    }
}
