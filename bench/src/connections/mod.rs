//! What ten thousand idle or slow connections cost, and whether a message still gets in.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use iosor_tests::QueueKind;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;

use crate::Options;
use crate::kit::messages::Messages;
use crate::kit::process::peak_resident_bytes;
use crate::kit::servers::Server;
use crate::kit::table::{Table, megabytes, milliseconds, thousands};
use crate::kit::tls::{SERVER_NAME, self_signed};
use crate::kit::wrk::recipients;

const CONNECTING_AT_ONCE: usize = 64;
/// Longer than the run, so that only the limits close connections.
const DEADLINES: &str = r#"
[listen]
silence_timeout = "10m"
header_timeout = "10m"
body_timeout = "10m"
keep_alive_timeout = "10m"
"#;

/// What each connection sends before it falls silent.
enum Opening {
    Bytes(Vec<u8>),
    Message,
}

fn openings() -> [(&'static str, Opening); 6] {
    let body = |bytes| {
        let head = b"POST /in/main HTTP/1.1\r\ncontent-length: 1000000\r\n\r\n";
        Opening::Bytes([&head[..], &vec![b' '; bytes]].concat())
    };
    let http2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    [
        ("Silent", Opening::Bytes(Vec::new())),
        ("Half a header", Opening::Bytes(b"POST /in/main HTTP/1.1\r\nhost: b".into())),
        ("A body stalled at 100 bytes", body(100)),
        ("A body stalled at 100 kB", body(100_000)),
        ("Silent in HTTP/2", Opening::Bytes(http2.into())),
        ("Idle after a message", Opening::Message),
    ]
}

pub async fn run(options: &Options) -> Result<()> {
    let count = if options.quick { 200 } else { 10_000 };
    iosor::listener::raise_open_file_limit();
    let folder = TempDir::new()?;
    let (tls_settings, connector) = self_signed(&folder)?;
    let mut table = Table::new(["Connections", "TLS", "Left open", "Peak memory", "A new message"]);
    for (tls_settings, tls) in [("", None), (&*tls_settings, Some(&connector))] {
        for (name, opening) in openings() {
            let settings = format!("{DEADLINES}{tls_settings}");
            let server = Server::iosor(QueueKind::Embedded, "gateway", &settings).await?;
            let client =
                Client { address: server.address, tls, messages: Messages::to(recipients()) };
            let opened = stream::iter(0..count).map(|id| client.open(&opening, id));
            let sockets: Vec<_> = opened.buffer_unordered(CONNECTING_AT_ONCE).try_collect().await?;
            tokio::time::sleep(Duration::from_millis(500)).await;
            let start = Instant::now();
            client.open(&Opening::Message, count).await?;
            let latency = start.elapsed();
            table.row([
                name.to_owned(),
                if tls.is_some() { "yes" } else { "no" }.to_owned(),
                thousands(sockets.iter().filter(|socket| is_open(socket)).count() as f64),
                megabytes(peak_resident_bytes(&server.pids())?),
                milliseconds(latency),
            ]);
        }
    }
    println!(
        "## Idle and slow connections\n\n{} connections from one address, with default limits. \
         Memory is the whole process's. The last column is one message on a new connection, from \
         connecting to its acknowledgement.\n\n{table}",
        thousands(count as f64)
    );
    Ok(())
}

struct Client<'a> {
    address: SocketAddr,
    tls: Option<&'a TlsConnector>,
    messages: Messages,
}

impl Client<'_> {
    async fn open(&self, opening: &Opening, id: u64) -> Result<TcpStream> {
        let mut socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        // A reset on closing leaves no port in TIME_WAIT for the next case to miss.
        socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;
        match self.tls {
            Some(tls) => {
                let stream = tls.connect(SERVER_NAME.try_into()?, &mut socket).await?;
                self.speak(stream, opening, id).await?;
            }
            None => self.speak(&mut socket, opening, id).await?,
        }
        Ok(socket)
    }

    async fn speak(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        opening: &Opening,
        id: u64,
    ) -> Result<()> {
        if let Opening::Bytes(bytes) = opening {
            // The server may close a heavy connection while it is still sending.
            if stream.write_all(bytes).await.is_ok() {
                stream.flush().await.ok();
            }
            return Ok(());
        }
        let mut request = Vec::new();
        self.messages.write(id, &mut request);
        stream.write_all(&request).await?;
        stream.flush().await?;
        let mut status = [0; 10];
        stream.read_exact(&mut status).await?;
        ensure!(status == *b"HTTP/1.1 2", "a real message was refused");
        Ok(())
    }
}

fn is_open(socket: &TcpStream) -> bool {
    let mut unread = [0; 1024];
    loop {
        match socket.try_read(&mut unread) {
            Ok(0) => return false,
            Ok(_) => {}
            Err(error) => return error.kind() == std::io::ErrorKind::WouldBlock,
        }
    }
}
