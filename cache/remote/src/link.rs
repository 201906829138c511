//! One HTTP/2 connection, which counts its bytes so that a long transfer can be told from a stall.

use crate::Server;
use crate::retry::root_cause;
use graph_proxy::{BadProxy, Proxy};
use hyper_util::client::legacy::connect::{HttpConnector, proxy::Tunnel};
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
use tower::{BoxError, ServiceExt};

/// What a connection must move in each call timeout for its calls to go on waiting.
const PROGRESS: u64 = 1 << 20;
const WINDOW: u32 = 8 << 20;
/// Keeps a huge timeout from overflowing the clock.
const LONGEST_PING: Duration = Duration::from_secs(3600);

pub(crate) struct Link {
    pub(crate) channel: Channel,
    /// Bounds the calls in flight.
    pub(crate) permits: Semaphore,
    moved: Arc<AtomicU64>,
    call_timeout: Duration,
}

impl Link {
    pub(crate) fn new(server: &Server, permits: usize) -> Self {
        let moved = Arc::<AtomicU64>::default();
        let counter = moved.clone();
        let proxy = server.proxy.clone();
        let connector = tower::service_fn(move |uri: Uri| {
            let (moved, proxy) = (counter.clone(), proxy.clone());
            async move {
                let socket = connect(uri, proxy?).await?;
                Ok::<_, BoxError>(TokioIo::new(Counted { socket, moved }))
            }
        });
        // Pings find a connection that a load balancer has forgotten. None is sent on an idle one.
        let endpoint = (server.endpoint.clone())
            .http2_keep_alive_interval(server.call_timeout.saturating_mul(10).min(LONGEST_PING))
            .keep_alive_timeout(server.call_timeout.saturating_mul(5).min(LONGEST_PING))
            .initial_stream_window_size(WINDOW);
        Self {
            channel: endpoint
                .initial_connection_window_size(4 * WINDOW)
                .connect_with_connector_lazy(connector),
            permits: Semaphore::new(permits),
            moved,
            call_timeout: server.call_timeout,
        }
    }

    /// Waits for `work` as long as the connection keeps moving.
    pub(crate) async fn unless_stalled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        loop {
            let before = self.moved.load(Relaxed);
            if let Ok(done) = tokio::time::timeout(self.call_timeout, &mut work).await {
                return Some(done);
            }
            if self.moved.load(Relaxed) - before < PROGRESS {
                return None;
            }
        }
    }
}

async fn connect(to: Uri, proxy: Option<Proxy>) -> Result<TcpStream, BoxError> {
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);
    let Some(proxy) = proxy else {
        return Ok(direct.oneshot(to).await?.into_inner());
    };
    // The proxy's credentials must not travel without the TLS that its URL asks for.
    if proxy.address.scheme_str() != Some("http") {
        return Err(BadProxy(proxy.variable).into());
    }
    let mut tunnel = Tunnel::new(proxy.address, direct);
    if let Some(authorization) = proxy.authorization {
        tunnel = tunnel.with_auth(authorization);
    }
    let through = |error| format!("through ${}: {}", proxy.variable, root_cause(&error));
    Ok(tunnel.oneshot(to).await.map_err(through)?.into_inner())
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
