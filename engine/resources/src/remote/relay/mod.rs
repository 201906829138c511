//! Brings a board's consoles and folders from its host to the client.
//!
//! A serial device becomes a pseudo-terminal, a terminal server's port becomes one on loopback, and
//! a folder becomes one whose files are copied over. So any program uses them as it would on the host.

pub(crate) mod far;
mod mirror;
pub(crate) mod near;
pub(crate) mod stream;
