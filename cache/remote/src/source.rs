//! A blob that is to be uploaded.

use crate::{Result, Sha, Unavailable};
use std::io::{self, Read};
use std::sync::Arc;

/// Opens a blob's bytes, as often as an upload needs.
#[derive(Clone)]
pub struct BlobSource(Arc<dyn Fn() -> io::Result<Box<dyn Read + Send>> + Send + Sync>);

impl BlobSource {
    /// `open` starts from the first byte each time.
    pub fn new(
        open: impl Fn() -> io::Result<Box<dyn Read + Send>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(open))
    }

    /// A blob in memory, with its digest.
    pub fn bytes(bytes: impl Into<Arc<[u8]>>) -> (Sha, Self) {
        let bytes = bytes.into();
        let sha = Sha::of(&bytes);
        let open = move || Ok(Box::new(io::Cursor::new(bytes.clone())) as _);
        (sha, Self::new(open))
    }

    /// Opens it and runs `read`, off the runtime's thread.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(Box<dyn Read + Send>) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let open = self.0.clone();
        let done = tokio::task::spawn_blocking(move || read(open()?)).await;
        done.ok().and_then(Result::ok).ok_or(Unavailable::Missing)
    }
}
