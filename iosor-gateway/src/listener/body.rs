//! Reads a request's body within its limits, and follows an answer's body to its end.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Buf, BufMut, Bytes};
use http::StatusCode;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::ListenSettings;
use super::activity::Activity;
use super::metrics::Reason;
use crate::problem::Problem;

/// hyper reads on into a second buffer while the head pins the first, and there is a timer.
const WAITING_BYTES: usize = 12 << 10;
/// That buffer grows with the body, up to about this size.
const GROWN_BUFFER_BYTES: usize = 24 << 10;
/// Unfinished bodies lie in blocks of one size. Buffers that double leave the allocator with
/// holes of every size, which later bodies cannot use.
const BLOCK_BYTES: usize = 4 << 10;

#[derive(Clone, Copy)]
pub enum BodyError {
    TooLarge,
    TooSlow,
    Broken,
}

impl BodyError {
    pub fn explain(self, settings: &ListenSettings) -> (Reason, Problem) {
        let (reason, status, detail) = match self {
            Self::TooLarge => (
                Reason::BodyTooLarge,
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is longer than {} bytes", settings.max_body_bytes),
            ),
            Self::TooSlow => (
                Reason::BodyTimeout,
                StatusCode::REQUEST_TIMEOUT,
                format!("the body did not arrive within {:?}", settings.body_timeout),
            ),
            Self::Broken => (
                Reason::Malformed,
                StatusCode::BAD_REQUEST,
                "the body is cut short or wrongly framed".to_owned(),
            ),
        };
        (reason, Problem::new(status, detail))
    }
}

/// A body that came with its header costs no copy and no timer.
pub async fn read(
    head: &Parts,
    mut body: Incoming,
    activity: &Activity,
    settings: &ListenSettings,
) -> Result<Bytes, BodyError> {
    let declared = body.size_hint();
    if declared.lower() > settings.max_body_bytes as u64 {
        return Err(BodyError::TooLarge);
    }
    let first = match poll_fn(|cx| Poll::Ready(Pin::new(&mut body).poll_frame(cx))).await {
        Poll::Ready(None) => return Ok(Bytes::new()),
        Poll::Ready(Some(frame)) => data_of(frame)?,
        Poll::Pending => Bytes::new(),
    };
    if declared.exact() == Some(first.len() as u64) {
        return Ok(first);
    }
    let rest = read_pieces(head, first, body, activity, settings.max_body_bytes);
    // Boxed, so that the timer does not enlarge every request's future.
    Box::pin(tokio::time::timeout(settings.body_timeout, rest)).await.or(Err(BodyError::TooSlow))?
}

async fn read_pieces(
    head: &Parts,
    mut piece: Bytes,
    mut body: Incoming,
    activity: &Activity,
    max_bytes: usize,
) -> Result<Bytes, BodyError> {
    let fixed_bytes = head_bytes(head) + WAITING_BYTES;
    let mut charge = activity.charge_body(fixed_bytes);
    // Grown as bytes come: a declared length is only a claim.
    let (mut blocks, mut length) = (Vec::new(), 0);
    loop {
        length += piece.len();
        if length > max_bytes {
            return Err(BodyError::TooLarge);
        }
        if blocks.is_empty() && body.is_end_stream() {
            return Ok(piece);
        }
        append(&mut blocks, piece);
        charge.raise_to(fixed_bytes + blocks.len() * BLOCK_BYTES + length.min(GROWN_BUFFER_BYTES));
        activity.keep_pace().await;
        match body.frame().await {
            Some(frame) => piece = data_of(frame)?,
            None => return Ok(blocks.concat().into()),
        }
    }
}

fn append(blocks: &mut Vec<Vec<u8>>, mut piece: Bytes) {
    while !piece.is_empty() {
        match blocks.last_mut().filter(|block| block.len() < BLOCK_BYTES) {
            Some(block) => block.put((&mut piece).take(BLOCK_BYTES - block.len())),
            None => blocks.push(Vec::with_capacity(BLOCK_BYTES)),
        }
    }
}

/// Trailers count as no data.
fn data_of(frame: hyper::Result<Frame<Bytes>>) -> Result<Bytes, BodyError> {
    Ok(frame.or(Err(BodyError::Broken))?.into_data().unwrap_or_default())
}

fn head_bytes(head: &Parts) -> usize {
    /// A header's place in the map, beside its text.
    const ENTRY_BYTES: usize = 128;
    let headers = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    target + headers.sum::<usize>() + head.headers.len() * ENTRY_BYTES
}

/// A request, from its header until its answer has been handed over or abandoned.
pub struct Exchange {
    activity: Arc<Activity>,
    working: bool,
}

impl Exchange {
    pub fn begin(activity: Arc<Activity>) -> Self {
        activity.begin_request();
        Self { activity, working: false }
    }

    /// While the server is the one working, the client has no deadline.
    pub fn set_working(&mut self, working: bool) {
        match (self.working, working) {
            (false, true) => self.activity.begin_work(),
            (true, false) => self.activity.end_work(),
            (false, false) => self.activity.note_progress(),
            (true, true) => {}
        }
        self.working = working;
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.working {
            self.activity.end_work();
        }
        self.activity.end_request();
    }
}

pub struct Answer {
    pub body: axum::body::Body,
    pub exchange: Exchange,
}

impl Body for Answer {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        self.exchange.set_working(frame.is_pending());
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
