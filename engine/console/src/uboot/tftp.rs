//! A TFTP server that offers one image, for as long as a board is fetching it.

use async_io::Async;
use async_tftp::packet::Error;
use async_tftp::server::{Handler, TftpServerBuilder};
use futures_lite::future;
use futures_lite::io::{Cursor, Sink};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// U-Boot asks at no other port, unless it was built to.
pub(super) const PORT: u16 = 69;

/// Stops, and frees its port, when it is dropped.
pub(super) struct TftpServer {
    /// The server's thread ends when this socket is closed.
    running: Option<(UnixStream, JoinHandle<()>)>,
}

struct OneImage {
    name: String,
    image: Arc<[u8]>,
}

impl TftpServer {
    pub(super) fn start(socket: UdpSocket, name: &str, image: &[u8]) -> io::Result<Self> {
        let files = OneImage {
            name: name.to_owned(),
            image: image.into(),
        };
        let builder = TftpServerBuilder::with_handler(files).socket(Async::new(socket)?);
        let server = future::block_on(builder.build()).map_err(io::Error::other)?;
        let (keep_running, stop) = UnixStream::pair()?;
        let stop = Async::new(stop)?;
        let thread = thread::Builder::new().spawn(move || {
            // If the server fails, U-Boot reports that the transfer did.
            let serving = async { drop(server.serve().await) };
            async_io::block_on(future::or(serving, async { drop(stop.readable().await) }));
        })?;
        Ok(Self {
            running: Some((keep_running, thread)),
        })
    }
}

impl Drop for TftpServer {
    fn drop(&mut self) {
        if let Some((keep_running, thread)) = self.running.take() {
            drop(keep_running);
            let _ = thread.join();
        }
    }
}

impl Handler for OneImage {
    type Reader = Cursor<Arc<[u8]>>;
    type Writer = Sink;

    async fn read_req_open(
        &mut self,
        _: &SocketAddr,
        path: &Path,
    ) -> Result<(Self::Reader, Option<u64>), Error> {
        if path != Path::new(&self.name) {
            return Err(Error::FileNotFound);
        }
        Ok((
            Cursor::new(self.image.clone()),
            Some(self.image.len() as u64),
        ))
    }

    async fn write_req_open(
        &mut self,
        _: &SocketAddr,
        _: &Path,
        _: Option<u64>,
    ) -> Result<Sink, Error> {
        Err(Error::PermissionDenied)
    }
}
