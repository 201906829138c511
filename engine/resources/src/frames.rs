//! Messages on a byte stream: a length, and then the message in postcard's format.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, Read, Write};

pub(crate) fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    stream.write_all(&[&(body.len() as u64).to_le_bytes(), &body[..]].concat())
}

/// `None` once the other side has gone.
pub(crate) fn receive<T: DeserializeOwned>(mut stream: impl Read) -> Option<T> {
    let (mut length, mut body) = ([0; 8], Vec::new());
    stream.read_exact(&mut length).ok()?;
    let mut limited = stream.take(u64::from_le_bytes(length));
    limited.read_to_end(&mut body).ok()?;
    postcard::from_bytes(&body).ok()
}
