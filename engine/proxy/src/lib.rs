//! The proxy that the environment names for an address, chosen as curl chooses it.

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use std::fmt;

/// An HTTP proxy. Has no `Debug`, because it may hold credentials.
#[derive(Clone)]
pub struct Proxy {
    /// The variable that names it.
    pub variable: String,
    /// As the variable has it, with any credentials.
    pub url: String,
    /// Without credentials.
    pub address: Uri,
    pub authorization: Option<HeaderValue>,
}

/// The variable whose value is no HTTP proxy. Going around it could be what the user must not do.
#[derive(Clone, Debug)]
pub struct BadProxy(pub String);

impl fmt::Display for BadProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variable = &self.0;
        write!(
            f,
            "${variable} does not name an HTTP proxy; write it as http://HOST:PORT"
        )
    }
}

impl std::error::Error for BadProxy {}

/// Takes the first that is set of `SCHEME_proxy` for each of `schemes`, and `all_proxy`, unless
/// `no_proxy` lists the host of `to`. `env` reads a variable.
pub fn choose(
    to: &Uri,
    schemes: &[&str],
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>, BadProxy> {
    let setting = |kind: &&str| {
        let name = format!("{kind}_proxy");
        let names = [name.to_lowercase(), name.to_uppercase()];
        names.into_iter().find_map(|name| {
            let value = env(&name).filter(|value| !value.is_empty())?;
            Some((name, value))
        })
    };
    let Some((variable, url)) = schemes.iter().chain(&["all"]).find_map(setting) else {
        return Ok(None);
    };
    let exceptions = setting(&"no").unwrap_or_default().1;
    let through = |proxy: &str| {
        let matcher = Matcher::builder().all(proxy).no(&exceptions);
        matcher.build_lossy().intercept(to)
    };
    // An exception holds even if the proxy could not have been used.
    if through("http://any").is_none() {
        return Ok(None);
    }
    match through(&url) {
        Some(found) if matches!(found.uri().scheme_str(), Some("http" | "https")) => {
            Ok(Some(Proxy {
                variable,
                url,
                address: found.uri().clone(),
                authorization: found.basic_auth().cloned(),
            }))
        }
        _ => Err(BadProxy(variable)),
    }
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
        let proxy = choose(&uri, &[uri.scheme_str().unwrap()], env).map_err(|it| it.to_string())?;
        Ok(proxy.map_or("server".into(), |it| it.address.host().unwrap().into()))
    }

    #[test]
    fn the_scheme_and_the_exceptions_decide() {
        let all = "ALL_PROXY=socks5://any HTTPS_PROXY=secure:1 http_proxy=http://plain";
        let ranges = "all_proxy=any no_proxy=10.0.0.0/8,fd00::/8";
        for (url, variables, hop) in [
            ("https://a.test", all, "secure"),
            ("http://a.test", all, "plain"),
            ("https://a.test", "http_proxy=plain", "server"),
            ("https://a.test", "https_proxy= all_proxy=any", "any"),
            (
                "https://x.a.test",
                "all_proxy=a NO_PROXY=b,a.test",
                "server",
            ),
            (
                "https://a.test",
                "all_proxy=socks5://a no_proxy=*",
                "server",
            ),
            ("https://xa.test", "all_proxy=any no_proxy=.a.test,", "any"),
            ("http://10.1.2.3:8080", ranges, "server"),
            ("http://[fd12::1]", ranges, "server"),
            ("http://11.1.2.3", ranges, "any"),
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
}
