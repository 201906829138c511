//! Why a request got no board.

use serde::{Deserialize, Serialize};

/// A failure with its cure. It is never a verdict on the target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum BoardError {
    /// It names something that this lab lacks, or contradicts itself.
    #[error("{0}")]
    Request(String),
    /// No board that suits, none in time or in working order, or a lock folder that cannot be used.
    #[error("{0}")]
    Infrastructure(String),
    #[error("cancelled")]
    Cancelled,
}

impl From<std::io::Error> for BoardError {
    fn from(error: std::io::Error) -> Self {
        Self::Infrastructure(error.to_string())
    }
}

impl From<rustix::io::Errno> for BoardError {
    fn from(error: rustix::io::Errno) -> Self {
        std::io::Error::from(error).into()
    }
}
