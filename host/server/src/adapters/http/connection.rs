//! Accepts connections, with TLS if asked, and drops the clients that hold one without using it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Sleep, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::base::{Shutdown, limits};

/// Marks a request from a client that has shown a certificate from the scheduler's authority.
#[derive(Clone, Copy)]
pub struct Certified;

/// The address that a request's connection came from.
#[derive(Clone, Copy)]
pub struct Peer(pub std::net::SocketAddr);

/// Serves until shutdown, then lets the requests in flight finish.
pub async fn serve(
    shutdown: Arc<Shutdown>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
) {
    let room = Arc::new(Semaphore::new(limits::CONNECTIONS));
    let graceful = GracefulShutdown::new();
    loop {
        // At the limit, further connections wait in the kernel's own bounded queue.
        let next = async { (room.clone().acquire_owned().await, listener.accept().await) };
        let (place, accepted) = tokio::select! {
            next = next => next,
            () = shutdown.wait() => break,
        };
        let (stream, peer) = match accepted {
            Ok((stream, address)) => (stream, Peer(address)),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        _ = stream.set_nodelay(true);
        // The last few places turn over with every request, so busy clients cannot hold them all.
        let keep_alive = room.available_permits() > limits::CONNECTIONS / 16;
        let stream = StallGuard { stream, stalled: None };
        let tls = tls.clone();
        let router = router.clone();
        let watcher = graceful.watcher();
        tokio::spawn(async move {
            match tls {
                None => serve_connection(stream, peer, None, router, watcher, keep_alive).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(limits::HEADER_TIME, tls.accept(stream)).await {
                        let (_, session) = stream.get_ref();
                        let certified = session.peer_certificates().map(|_| Certified);
                        serve_connection(stream, peer, certified, router, watcher, keep_alive)
                            .await;
                    }
                }
            }
            drop(place);
        });
    }
    drop(listener);
    if timeout(limits::SHUTDOWN_TIME, graceful.shutdown()).await.is_err() {
        tracing::warn!("stopping with requests still open");
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    certified: Option<Certified>,
    router: Router,
    watcher: Watcher,
    keep_alive: bool,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        if let Some(certified) = certified {
            request.extensions_mut().insert(certified);
        }
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.keep_alive(keep_alive)
        .timer(TokioTimer::new())
        .header_read_timeout(limits::HEADER_TIME)
        .max_buf_size(128 << 10);
    if let Err(error) = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await {
        tracing::debug!(%error, "a connection ended early");
    }
}

/// A stream that fails a write once it has made no progress for too long. Hyper would wait for
/// ever.
struct StallGuard {
    stream: TcpStream,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for StallGuard {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for StallGuard {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(limits::STALL_TIME)));
        stalled.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
