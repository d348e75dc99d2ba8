//! A lean HTTP/1.1 client on a thread of its own, in an open or a closed loop.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;

use super::process::pin_this_thread;

/// In an open loop, a request that finds no free connection for this long is given up.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long answers are awaited after the last request was due.
const LAST_ANSWER: Duration = Duration::from_secs(10);
/// At high rates, requests are released in groups this far apart.
const PACE_STEP: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
pub struct Load {
    pub address: SocketAddr,
    pub connections: usize,
    pub duration: Duration,
    /// Open loop: requests fall due at this rate whatever the server does, and latency counts
    /// from then. `None` is a closed loop, where each answer triggers the next request.
    pub per_second: Option<f64>,
    /// Ends the run early after this many requests.
    pub max_requests: u64,
    pub core: Option<usize>,
}

pub struct Tally {
    /// Requests that fell due.
    pub offered: u64,
    /// Those for which a connection was free in time.
    pub sent: u64,
    /// 2xx.
    pub accepted: u64,
    /// 429 or 503.
    pub shed: u64,
    /// Any other status. What is left of `sent` got no answer.
    pub rejected: u64,
    pub elapsed: Duration,
    accepted_us: Histogram<u64>,
}

impl Tally {
    pub fn per_second(&self, count: u64) -> f64 {
        count as f64 / self.elapsed.as_secs_f64()
    }

    /// Among accepted requests; `quantile` is 0.99 for p99.
    pub fn latency(&self, quantile: f64) -> Duration {
        Duration::from_micros(self.accepted_us.value_at_quantile(quantile))
    }
}

/// Appends a POST with the given header lines, each of which ends in CRLF.
pub fn write_post(out: &mut Vec<u8>, target: &str, header_lines: &str, body: &[u8]) {
    let length = body.len();
    write!(out, "POST {target} HTTP/1.1\r\nhost: bench\r\n{header_lines}content-length: {length}")
        .expect("a Vec takes any bytes");
    out.extend_from_slice(b"\r\n\r\n");
    out.extend_from_slice(body);
}

impl Load {
    pub fn closed(address: SocketAddr, connections: usize, duration: Duration) -> Self {
        let max_requests = u64::MAX;
        Self { address, connections, duration, per_second: None, max_requests, core: None }
    }

    pub fn open(address: SocketAddr, connections: usize, duration: Duration, rate: f64) -> Self {
        Self { per_second: Some(rate), ..Self::closed(address, connections, duration) }
    }

    /// `write` appends the whole of request number `n`. The run starts at this call, on a new
    /// thread that inherits the caller's network namespace.
    pub fn send<W>(self, write: W) -> impl Future<Output = Result<Tally>> + Send + 'static
    where
        W: Fn(u64, &mut Vec<u8>) + Send + Sync + 'static,
    {
        let (done, result) = oneshot::channel();
        std::thread::spawn(move || done.send(self.run_on_this_thread(write)).is_ok());
        async { result.await? }
    }

    /// Sends each of `requests` once, or as many as fit in the duration.
    pub async fn send_prepared(self, requests: Arc<[Vec<u8>]>) -> Result<Tally> {
        let load = Self { max_requests: requests.len() as u64, ..self };
        load.send(move |number, out| out.extend_from_slice(&requests[number as usize])).await
    }

    fn run_on_this_thread<W>(self, write: W) -> Result<Tally>
    where
        W: Fn(u64, &mut Vec<u8>) + Send + Sync + 'static,
    {
        self.core.map(|core| pin_this_thread(&[core])).transpose()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut sockets = Vec::new();
        for _ in 0..self.connections {
            sockets.push(runtime.block_on(connect_ahead(self.address))?);
        }
        let run = Arc::new(Run::new(self, write)?);
        std::thread::scope(|scope| {
            scope.spawn(|| run.pace());
            runtime.block_on(async {
                let senders: JoinSet<_> =
                    sockets.into_iter().map(|socket| run.clone().keep_sending(socket)).collect();
                // What is unanswered by then shows in the tally.
                tokio::time::timeout(self.duration + LAST_ANSWER, senders.join_all()).await.ok();
            });
        });
        drop(runtime);
        let run = Arc::into_inner(run).context("a sender outlived its runtime")?;
        let tally = run.tally.into_inner();
        Ok(Tally { offered: run.planned.unwrap_or(tally.offered), ..tally })
    }
}

struct Run<W> {
    load: Load,
    write: W,
    start: Instant,
    /// How many requests an open loop has in all.
    planned: Option<u64>,
    /// A permit for each request that is due, and at the end one for each connection.
    due: Semaphore,
    tally: Mutex<Tally>,
}

impl<W: Fn(u64, &mut Vec<u8>)> Run<W> {
    fn new(load: Load, write: W) -> Result<Self> {
        let planned = |rate| load.max_requests.min((rate * load.duration.as_secs_f64()) as u64);
        let tally = Tally {
            offered: 0,
            sent: 0,
            accepted: 0,
            shed: 0,
            rejected: 0,
            elapsed: Duration::ZERO,
            accepted_us: Histogram::new_with_max(3_600_000_000, 3)?,
        };
        let (planned, due) = (load.per_second.map(planned), Semaphore::new(0));
        Ok(Self { load, write, start: Instant::now(), planned, due, tally: tally.into() })
    }

    /// Sleeps on a plain thread, since tokio's timers would add up to a millisecond to latency.
    fn pace(&self) {
        let (Some(rate), Some(planned)) = (self.load.per_second, self.planned) else { return };
        let mut released = 0;
        while released < planned {
            let next = Duration::from_secs_f64(released as f64 / rate);
            std::thread::sleep(next.saturating_sub(self.start.elapsed()).max(PACE_STEP));
            let due = planned.min((self.start.elapsed().as_secs_f64() * rate) as u64 + 1);
            self.due.add_permits((due - released) as usize);
            released = due;
        }
        self.due.add_permits(self.load.connections);
    }

    /// The next request's number, and when it fell due.
    async fn next_request(&self) -> Option<(u64, Instant)> {
        loop {
            if self.planned.is_some() {
                self.due.acquire().await.ok()?.forget();
            }
            let (now, mut tally) = (Instant::now(), self.tally.lock());
            let number = tally.offered;
            let over = self.planned.is_none() && now - self.start >= self.load.duration;
            if over || number >= self.planned.unwrap_or(self.load.max_requests) {
                return None;
            }
            tally.offered += 1;
            let planned_at = |rate| self.start + Duration::from_secs_f64(number as f64 / rate);
            let due_at = self.load.per_second.map_or(now, planned_at);
            if now - due_at < PATIENCE {
                tally.sent += 1;
                return Some((number, due_at));
            }
        }
    }

    async fn keep_sending(self: Arc<Self>, mut socket: Option<TcpStream>) {
        let mut buffer = Vec::with_capacity(1024);
        while let Some((number, due_at)) = self.next_request().await {
            buffer.clear();
            (self.write)(number, &mut buffer);
            let Ok(status) = exchange(self.load.address, &mut socket, &mut buffer).await else {
                continue;
            };
            let (now, mut tally) = (Instant::now(), self.tally.lock());
            tally.elapsed = now - self.start;
            match status {
                200..300 => {
                    tally.accepted += 1;
                    tally.accepted_us.saturating_record((now - due_at).as_micros() as u64);
                }
                429 | 503 => tally.shed += 1,
                _ => tally.rejected += 1,
            }
        }
    }
}

/// Under a flood, every SYN of a connection may be lost. Its first request then tries again.
async fn connect_ahead(address: SocketAddr) -> io::Result<Option<TcpStream>> {
    match connect(address).await {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => Ok(None),
        connected => connected.map(Some),
    }
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = tokio::time::timeout(LAST_ANSWER, TcpStream::connect(address)).await??;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// Sends `buffer` and reads the answer into it. Leaves the connection in `kept` if it is reusable.
async fn exchange(
    address: SocketAddr,
    kept: &mut Option<TcpStream>,
    buffer: &mut Vec<u8>,
) -> Result<u16> {
    let mut socket = match kept.take() {
        Some(socket) => socket,
        None => Box::pin(connect(address)).await?,
    };
    socket.write_all(buffer).await?;
    buffer.clear();
    loop {
        ensure!(socket.read_buf(buffer).await? > 0, "closed without an answer");
        if let Some((status, keep_alive)) = parse_answer(buffer)? {
            *kept = keep_alive.then_some(socket);
            return Ok(status);
        }
    }
}

/// The status and whether the connection stays open, once the whole answer is there.
fn parse_answer(bytes: &[u8]) -> Result<Option<(u16, bool)>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut answer = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(mut length) = answer.parse(bytes)? else { return Ok(None) };
    let mut keep_alive = true;
    for header in &*answer.headers {
        if header.name.eq_ignore_ascii_case("content-length") {
            length += str::from_utf8(header.value)?.parse::<usize>()?;
        } else if header.name.eq_ignore_ascii_case("connection") {
            keep_alive = !header.value.eq_ignore_ascii_case(b"close");
        } else if header.name.eq_ignore_ascii_case("transfer-encoding") {
            bail!("chunked answers are not supported");
        }
    }
    Ok(answer.code.filter(|_| bytes.len() >= length).map(|status| (status, keep_alive)))
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use http::StatusCode;

    use super::*;

    /// Answers with the status that the body names.
    async fn echo_status() -> SocketAddr {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let answer = async |body: String| (body.parse::<StatusCode>().unwrap(), body);
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        address
    }

    fn by_turns(number: u64, out: &mut Vec<u8>) {
        write_post(out, "/", "", [b"200", b"503", b"401"][number as usize % 3]);
    }

    #[tokio::test]
    async fn a_closed_loop_counts_every_answer() {
        let load = Load::closed(echo_status().await, 4, Duration::from_secs(60));
        let tally = Load { max_requests: 31, ..load }.send(by_turns).await.unwrap();
        assert_eq!((tally.sent, tally.accepted, tally.shed, tally.rejected), (31, 11, 10, 10));
    }

    #[tokio::test]
    async fn a_lost_syn_does_not_end_the_run() {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(0).unwrap();
        let address = listener.local_addr().unwrap();
        let _fills_the_backlog = std::net::TcpStream::connect(address).unwrap();
        assert!(connect_ahead(address).await.unwrap().is_none());
    }

    #[tokio::test]
    async fn an_open_loop_keeps_its_schedule() {
        let load = Load::open(echo_status().await, 4, Duration::from_millis(500), 60.0);
        let tally = load.send(by_turns).await.unwrap();
        assert_eq!(tally.offered, 30);
        assert_eq!(tally.accepted + tally.shed + tally.rejected, tally.sent);
        assert!(tally.elapsed > Duration::from_millis(450));
    }
}
