//! Where a serial line is.

use std::fmt;

/// A device of this machine, or a terminal server's `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SerialAddress {
    Device(String),
    /// The bytes as they are.
    Tcp(String),
    /// Telnet, with commands that set up the line.
    Rfc2217(String),
}

impl SerialAddress {
    /// The error is a whole message.
    pub fn parse(text: &str) -> Result<Self, String> {
        let Some((scheme, server)) = text.split_once("://") else {
            return Ok(Self::Device(text.to_owned()));
        };
        let server = server.strip_suffix('/').unwrap_or(server);
        let is_server = server.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0)
        });
        match &*scheme.to_ascii_lowercase() {
            "tcp" if is_server => Ok(Self::Tcp(server.to_owned())),
            "rfc2217" if is_server => Ok(Self::Rfc2217(server.to_owned())),
            _ => Err(format!(
                "`{text}` is no serial line; give a device, `tcp://HOST:PORT` or `rfc2217://HOST:PORT`"
            )),
        }
    }
}

impl fmt::Display for SerialAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Device(path) => write!(out, "{path}"),
            Self::Tcp(server) => write!(out, "tcp://{server}"),
            Self::Rfc2217(server) => write!(out, "rfc2217://{server}"),
        }
    }
}
