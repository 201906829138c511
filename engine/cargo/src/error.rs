//! What can go wrong before Cargo starts.

use std::io;

/// Why a folder could not be made ready.
#[derive(Debug, thiserror::Error)]
pub enum PrepareError {
    #[error("`{0}` is out of date: run `cargo update --workspace` beside it")]
    OutdatedLock(String),
    #[error("it was cancelled")]
    Cancelled,
    #[error("cannot prepare Cargo's folder: {0}")]
    Io(#[from] io::Error),
}
