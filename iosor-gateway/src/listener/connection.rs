//! The life of one connection: PROXY header, TLS, then HTTP/1 or HTTP/2.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::response::IntoResponse;
use http::{HeaderValue, Request, Response, header};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::activity::Phase;
use super::body::{self, Answer, Exchange};
use super::metrics::Reason;
use super::peer::{forwarded_client, read_proxy_header};
use super::stream::{Lookahead, Stream, Watched};
use super::{Handler, Peer, Server};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HTTP2_MAX_STREAMS: u32 = 256;
const HTTP1_BUFFER_BYTES: usize = 64 << 10;
/// How long a refused client may go on sending. Closing on unread bytes resets the connection,
/// which can destroy the refusal before the client has read it.
const LINGER: Duration = Duration::from_secs(5);

// Estimates, checked against the process's memory by the `connections` benchmark.
const TLS_BYTES: usize = 12 << 10;
const HTTP1_BYTES: usize = 18 << 10;
const HTTP2_BYTES: usize = 48 << 10;

pub struct Connection<H> {
    pub server: Arc<Server>,
    pub handler: Arc<H>,
    pub peer: Peer,
}

impl<H: Handler> Connection<H> {
    pub async fn run(self, socket: TcpStream) {
        let peer = self.peer.socket_ip;
        if let Err(error) = self.open(socket).await {
            tracing::debug!(%peer, %error, "connection failed");
        }
    }

    async fn open(mut self, socket: TcpStream) -> io::Result<()> {
        let activity = self.peer.activity.clone();
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        activity.take_orders_in(&task);
        let mut stream = Watched { socket, activity };
        let settings = &self.server.settings;
        if settings.proxy_protocol && settings.trusts(self.peer.socket_ip) {
            let client = read_proxy_header(&mut stream).await;
            let client = client.inspect_err(|_| self.server.count(Reason::BadProxyHeader))?;
            self.peer.client_ip = client.unwrap_or(self.peer.socket_ip);
        }
        let this = Arc::new(self);
        match &this.server.tls {
            // Boxed, here and for HTTP/2, so that a plain connection's task stays small.
            Some(tls) => Box::pin(this.serve_tls(&tls.acceptor, stream)).await,
            None => this.serve(stream).await,
        }
    }

    async fn serve_tls(self: &Arc<Self>, tls: &TlsAcceptor, stream: Watched) -> io::Result<()> {
        let _charge = self.peer.activity.charge_protocol(TLS_BYTES).await;
        let stream = tls.accept(stream).await;
        let stream = stream.inspect_err(|_| self.server.count(Reason::BadHandshake))?;
        self.serve(Box::new(stream)).await
    }

    async fn serve(self: &Arc<Self>, stream: impl Stream) -> io::Result<()> {
        self.peer.activity.wait_for(Phase::Silence);
        let mut stream = Lookahead::new(stream);
        while stream.read_ahead().await? {
            if stream.ahead().starts_with(HTTP2_PREFACE) {
                return Box::pin(self.serve_http2(stream)).await;
            }
            if !HTTP2_PREFACE.starts_with(stream.ahead()) {
                return self.serve_http1(stream).await;
            }
        }
        Ok(())
    }

    async fn serve_http1(self: &Arc<Self>, mut stream: Lookahead<impl Stream>) -> io::Result<()> {
        let outcome = loop {
            match Box::pin(self.serve_http1_until_parked(&mut stream)).await {
                Some(outcome) => break outcome,
                None if stream.read_ahead().await? => {}
                None => return Ok(()),
            }
        };
        if let Err(error) = &outcome
            && error.is_parse()
        {
            let too_large = error.is_parse_too_large();
            self.server.count(if too_large { Reason::HeaderTooLarge } else { Reason::Malformed });
            self.peer.activity.mark_refused();
        }
        if self.peer.activity.was_refused() {
            stream.shutdown().await?;
            tokio::time::timeout(LINGER, stream.discard_to_end()).await??;
        }
        outcome.map_err(io::Error::other)
    }

    /// Gives `None` when it parks: hyper and its 16 KB of buffers are dropped between requests.
    async fn serve_http1_until_parked(
        self: &Arc<Self>,
        stream: &mut Lookahead<impl Stream>,
    ) -> Option<hyper::Result<()>> {
        let activity = &*self.peer.activity;
        let _charge = activity.charge_protocol(HTTP1_BYTES).await;
        let max_header_bytes = self.server.settings.max_header_bytes;
        let mut http = http1::Builder::new()
            // A client that hangs up does not cancel its request.
            .half_close(true)
            // Answers are small, and one `send` is cheaper than a `writev`.
            .writev(false)
            .max_header_size(max_header_bytes)
            .max_buf_size(max_header_bytes.max(HTTP1_BUFFER_BYTES))
            .header_read_timeout(None)
            .serve_connection(
                TokioIo::new(&mut *stream),
                service_fn(|request| self.clone().answer(request)),
            );
        let outcome = poll_fn(|cx| {
            let ordered_at = activity.take_park_order().then(|| activity.epoch());
            match Pin::new(&mut http).poll(cx) {
                Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
                // A whole poll without progress proves that hyper holds no complete request.
                Poll::Pending
                    if ordered_at == Some(activity.epoch()) && activity.is_between_requests() =>
                {
                    Poll::Ready(None)
                }
                Poll::Pending => Poll::Pending,
            }
        })
        .await;
        let unread = http.into_parts().read_buf;
        stream.put_back(&unread);
        outcome
    }

    async fn serve_http2(self: &Arc<Self>, stream: impl Stream) -> io::Result<()> {
        let activity = &*self.peer.activity;
        let _charge = activity.charge_protocol(HTTP2_BYTES).await;
        activity.mark_multiplexed();
        activity.wait_for(Phase::Silence);
        let this = self.clone();
        let mut http = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(HTTP2_MAX_STREAMS)
            .max_header_list_size(self.server.settings.max_header_bytes as u32)
            .serve_connection(
                TokioIo::new(stream),
                service_fn(move |request| this.clone().answer(request)),
            );
        let mut retired = false;
        poll_fn(|cx| {
            if !retired && activity.is_retiring() {
                retired = true;
                Pin::new(&mut http).graceful_shutdown();
            }
            Pin::new(&mut http).poll(cx).map_err(io::Error::other)
        })
        .await
    }

    /// Not an `async fn`: the request counts as open from the moment that hyper hands it over.
    fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<Answer>, Infallible>> + Send + 'static {
        let mut exchange = Exchange::begin(self.peer.activity.clone());
        let (head, body) = request.into_parts();
        async move {
            let (activity, settings) = (&*self.peer.activity, &self.server.settings);
            let mut response = match body::read(&head, body, activity, settings).await {
                Ok(body) => {
                    let client_ip = self.peer.client_ip;
                    let forwarded = settings.trusts(client_ip).then(|| Peer {
                        client_ip: forwarded_client(client_ip, &head.headers, settings),
                        ..self.peer.clone()
                    });
                    exchange.set_working(true);
                    self.handler.handle(head, body, forwarded.as_ref().unwrap_or(&self.peer)).await
                }
                Err(error) => {
                    let (reason, problem) = error.explain(settings);
                    self.server.count(reason);
                    activity.mark_refused();
                    problem.into_response()
                }
            };
            exchange.set_working(false);
            if (activity.is_retiring() || activity.was_refused()) && !activity.is_multiplexed() {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(response.map(|body| Answer { body, exchange }))
        }
    }
}
