//! One HTTP/2 connection, which counts its bytes so that a long transfer can be told from a stall.

use crate::Server;
use hyper_util::rt::TokioIo;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tonic::transport::{Channel, Uri};

/// What a connection must move in each period of patience for its calls to go on waiting.
const PROGRESS: u64 = 1 << 20;
const WINDOW: u32 = 8 << 20;

pub(crate) struct Link {
    pub(crate) channel: Channel,
    /// Bounds the calls in flight.
    pub(crate) turns: Semaphore,
    moved: Arc<AtomicU64>,
    patience: Duration,
}

impl Link {
    pub(crate) fn new(server: &Server, turns: usize) -> Self {
        let moved = Arc::<AtomicU64>::default();
        let counter = moved.clone();
        let connector = tower::service_fn(move |uri: Uri| {
            let moved = counter.clone();
            async move {
                let address = uri.authority().expect("the server's address was parsed");
                let socket = TcpStream::connect(address.as_str()).await?;
                socket.set_nodelay(true)?;
                io::Result::Ok(TokioIo::new(Counted { socket, moved }))
            }
        });
        let endpoint = server.endpoint.clone().initial_stream_window_size(WINDOW);
        Self {
            channel: endpoint
                .initial_connection_window_size(4 * WINDOW)
                .connect_with_connector_lazy(connector),
            turns: Semaphore::new(turns),
            moved,
            patience: server.patience,
        }
    }

    /// Waits for `work` as long as the connection keeps moving.
    pub(crate) async fn unless_stalled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        loop {
            let before = self.moved.load(Relaxed);
            if let Ok(done) = tokio::time::timeout(self.patience, &mut work).await {
                return Some(done);
            }
            if self.moved.load(Relaxed) - before < PROGRESS {
                return None;
            }
        }
    }
}

struct Counted {
    socket: TcpStream,
    moved: Arc<AtomicU64>,
}

impl AsyncRead for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let poll = Pin::new(&mut self.socket).poll_read(context, buffer);
        let count = buffer.filled().len() - before;
        self.moved.fetch_add(count as u64, Relaxed);
        poll
    }
}

impl AsyncWrite for Counted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.socket).poll_write(context, bytes);
        if let Poll::Ready(Ok(count)) = poll {
            self.moved.fetch_add(count as u64, Relaxed);
        }
        poll
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
