//! A listener with a small handler, and a client that speaks byte by byte.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::request::Parts;
use iosor::listener::{self, Handler, ListenSettings, Peer, Server};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// For the deadline under test.
pub const SHORT: Duration = Duration::from_millis(700);
/// For every other deadline, so that none of them can end a test's connection.
pub const NEVER: Duration = Duration::from_secs(3600);

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("waited in vain")
}

pub async fn until(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

pub fn patient() -> ListenSettings {
    ListenSettings {
        handshake_timeout: NEVER,
        silence_timeout: NEVER,
        header_timeout: NEVER,
        body_timeout: NEVER,
        send_timeout: NEVER,
        keep_alive_timeout: NEVER,
        shutdown_timeout: NEVER,
        ..ListenSettings::default()
    }
}

/// Echoes the body, unless the path asks for something else.
#[derive(Default)]
pub struct Echo {
    pub held: AtomicUsize,
    pub finished: AtomicUsize,
    pub release: CancellationToken,
}

impl Handler for Echo {
    async fn handle(&self, head: Parts, body: Bytes, peer: &Peer) -> Response {
        match head.uri.path() {
            "/who" => {
                return format!("{} {}", peer.socket_ip(), peer.client_ip()).into_response();
            }
            "/authenticate" => peer.mark_authenticated(),
            "/hold" => {
                self.held.fetch_add(1, Ordering::SeqCst);
                self.release.cancelled().await;
                self.finished.fetch_add(1, Ordering::SeqCst);
            }
            "/endless" => {
                let piece = Ok::<_, Infallible>(Bytes::from(vec![b'x'; 64 << 10]));
                return Body::from_stream(futures_util::stream::repeat(piece)).into_response();
            }
            "/slow-stream" => {
                let late = async {
                    tokio::time::sleep(3 * SHORT).await;
                    Ok::<_, Infallible>("at last")
                };
                return Body::from_stream(futures_util::stream::once(late)).into_response();
            }
            _ => {}
        }
        body.into_response()
    }
}

pub struct Port {
    pub address: SocketAddr,
    pub echo: Arc<Echo>,
    pub shutdown: CancellationToken,
    pub served: JoinHandle<std::io::Result<()>>,
}

impl Port {
    pub fn open(settings: &ListenSettings) -> Self {
        let socket = listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let (echo, shutdown) = (Arc::new(Echo::default()), CancellationToken::new());
        let server = Server::webhooks(settings).unwrap();
        let served = tokio::spawn(server.serve(socket, echo.clone(), shutdown.clone()));
        Self { address, echo, shutdown, served }
    }

    pub async fn connect(&self) -> Client {
        self.connect_from(1).await
    }

    /// From 127.0.0.`host`.
    pub async fn connect_from(&self, host: u8) -> Client {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((IpAddr::from([127, 0, 0, host]), 0).into()).unwrap();
        Client::new(socket.connect(self.address).await.unwrap())
    }

    /// A connection whose request is in the handler until `echo.release`.
    pub async fn hold(&self) -> Client {
        let before = self.echo.held.load(Ordering::SeqCst);
        let mut client = self.connect().await;
        client.write(post("/hold", "held")).await;
        until(|| self.echo.held.load(Ordering::SeqCst) > before).await;
        client
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

pub fn http2_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap()
}

pub fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: test\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

pub struct Client<S = TcpStream>(pub BufReader<S>);

impl<S: AsyncRead + AsyncWrite + Unpin> Client<S> {
    pub fn new(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        soon(self.0.write_all(bytes.as_ref())).await.unwrap();
        soon(self.0.flush()).await.unwrap();
    }

    pub async fn read(&mut self) -> Answer {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(soon(self.0.read_line(&mut head)).await.unwrap(), 0, "closed after {head}");
        }
        head.make_ascii_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        soon(self.0.read_exact(&mut body)).await.unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Answer { status, head, body: String::from_utf8(body).unwrap() }
    }

    pub async fn ask(&mut self, request: impl AsRef<[u8]>) -> Answer {
        self.write(request).await;
        self.read().await
    }

    pub async fn assert_served(&mut self) {
        let answer = self.ask(post("/", "hello")).await;
        assert_eq!((answer.status, answer.body.as_str()), (200, "hello"));
    }

    /// Waits for the end of the stream, or a reset.
    pub async fn closed(&mut self) {
        soon(tokio::io::copy(&mut self.0, &mut tokio::io::sink())).await.ok();
    }

    /// Sends a byte every 50 ms until the server has closed the connection.
    pub async fn trickle_until_closed(&mut self) {
        soon(async {
            while self.0.write_all(b"a").await.is_ok() && self.0.flush().await.is_ok() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        })
        .await;
    }
}
