//! Why a fetch failed.

use std::io;

use crate::sizes::MOST_BYTES;

/// Why a fetch failed. No message holds a URL's credentials or query.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the URL is malformed; in a password, write `/`, `?` and `#` as %2F, %3F and %23")]
    BadUrl,
    #[error("cannot fetch over `{0}`; use https://, http://, file:// or a path")]
    UnknownScheme(String),
    #[error(transparent)]
    BadProxy(#[from] graph_proxy::BadProxy),
    /// The file is not there, or not for this user.
    #[error("cannot fetch {url}: {reason}")]
    Unavailable { url: String, reason: String },
    #[error("cannot download {url}: {reason}")]
    Network { url: String, reason: String },
    /// `actual` is the property to paste.
    #[error("{url} has no hash to be checked against; if you trust it, add {actual}")]
    MissingHash { url: String, actual: String },
    #[error("{url} is not the file that was declared\n  declared {declared}\n     found {actual}")]
    WrongHash {
        url: String,
        declared: String,
        actual: String,
    },
    #[error("the file is larger than the limit of {} GiB", MOST_BYTES >> 30)]
    TooLarge,
    #[error("cannot unpack the file: {0}")]
    Archive(String),
    #[error("cannot write the fetched files: {0}")]
    Disk(#[from] io::Error),
    #[error("cancelled")]
    Cancelled,
}

impl FetchError {
    /// Whether the network or the disk is at fault, rather than the declaration or the file.
    pub fn is_infrastructure(&self) -> bool {
        matches!(
            self,
            Self::Network { .. } | Self::BadProxy(_) | Self::Disk(_)
        )
    }

    /// For an error of a decoder, which quotes whatever bytes it did not understand.
    pub(crate) fn damaged(error: impl ToString) -> Self {
        let detail: String = error.to_string().chars().take(100).collect();
        Self::Archive(format!(
            "it is damaged, or is not tar, zip, gzip, xz, zstd or bzip2 ({})",
            detail.escape_debug()
        ))
    }
}
