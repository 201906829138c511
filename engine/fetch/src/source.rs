//! What a `url=` names.

use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use ureq::http::Uri;

use crate::FetchError;

/// What people leave in a URL and browsers encode, beside all that is not ASCII.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
/// For a URL that ends in no usable name.
const DEFAULT_NAME: &str = "download";

pub(crate) enum SourceLocation {
    File(String),
    Web(Uri),
}

impl SourceLocation {
    pub(crate) fn parse(url: &str) -> Result<Self, FetchError> {
        let Some((scheme, rest)) = split_scheme(url) else {
            return Ok(Self::File(url.to_owned()));
        };
        match scheme.to_ascii_lowercase().as_str() {
            "file" => {
                let path = rest
                    .strip_prefix("localhost")
                    .filter(|path| path.starts_with('/'));
                Ok(Self::File(decode(path.unwrap_or(rest))))
            }
            "http" | "https" => web_address(url).map(Self::Web).ok_or(FetchError::BadUrl),
            _ => Err(FetchError::UnknownScheme(scheme.to_owned())),
        }
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => formatter.write_str(path),
            Self::Web(uri) => formatter.write_str(&without_secrets(uri)),
        }
    }
}

fn web_address(url: &str) -> Option<Uri> {
    let uri = utf8_percent_encode(url, UNSENDABLE)
        .to_string()
        .parse()
        .ok();
    uri.filter(has_sound_address)
        .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
}

/// Where a `Location` header leads. Only a location without a host keeps the credentials.
pub(crate) fn redirected(from: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (from.scheme_str()?, from.authority()?);
    let (path, rest) = location.split_at(location.find(['?', '#']).unwrap_or(location.len()));
    if split_scheme(path).is_some() {
        return web_address(location);
    } else if path.starts_with("//") {
        return web_address(&format!("{scheme}:{location}"));
    }
    let mut segments = Vec::from_iter(from.path().split('/').skip(1));
    if path.starts_with('/') {
        segments.clear();
    } else if !path.is_empty() {
        segments.pop();
    }
    for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
        match segment {
            ".." => _ = segments.pop(),
            "." => {}
            _ => segments.extend((!path.is_empty()).then_some(segment)),
        }
    }
    let path = segments.join("/");
    web_address(&format!("{scheme}://{authority}/{path}{rest}"))
}

/// Leaves out the query too, where signed URLs keep their tokens.
pub(crate) fn without_secrets(uri: &Uri) -> String {
    let scheme = uri.scheme_str().unwrap_or_default();
    format!("{scheme}://{}{}", address(uri), uri.path())
}

/// The host and the port.
fn address(uri: &Uri) -> &str {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    authority
        .rsplit_once('@')
        .map_or(authority, |(_, address)| address)
}

/// A `/` in a password ends the address early, and the password would be taken for a port.
fn has_sound_address(uri: &Uri) -> bool {
    uri.host()
        .is_some_and(|host| !host.is_empty() && (uri.port().is_some() || host == address(uri)))
}

/// The last part of the path, as a name that is safe to give a file.
pub(crate) fn last_segment(url: &str) -> String {
    let path = match SourceLocation::parse(url) {
        Ok(SourceLocation::File(path)) => path,
        Ok(SourceLocation::Web(uri)) => decode(uri.path()),
        Err(_) => String::new(),
    };
    let name = path.rsplit('/').next().filter(|name| is_file_name(name));
    name.unwrap_or(DEFAULT_NAME).to_owned()
}

pub(crate) fn is_file_name(name: &str) -> bool {
    !["", ".", ".."].contains(&name) && !name.contains('\0')
}

fn split_scheme(url: &str) -> Option<(&str, &str)> {
    url.split_once("://")
        .filter(|(scheme, _)| !scheme.contains('/'))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
