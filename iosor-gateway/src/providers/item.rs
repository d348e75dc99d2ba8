//! What a request holds: messages, and events that are not messages.

use std::ops::Range;

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use super::ParseError;
use super::wire::json::Json;
use crate::message::{Part, Sms};

const MAX_ID_BYTES: usize = 512;
/// Room for an e-mail address, which some carriers give as the sender.
const MAX_ADDRESS_BYTES: usize = 320;
/// 255 full parts come to less than this in any script.
const MAX_BODY_BYTES: usize = 128 * 1024;
const MAX_MEDIA_URLS: usize = 100;
const MAX_MEDIA_URL_BYTES: usize = 8 * 1024;
const MAX_UDH_BYTES: usize = 256;
/// SMS counts parts in one byte.
const MAX_PARTS: u16 = 255;
/// Each item of a batch is forwarded in its own copy of whatever surrounds the list.
const MAX_REPEATED_ENVELOPE_BYTES: usize = 8 * 1024 * 1024;

pub type Items = SmallVec<[Item; 1]>;

#[derive(Clone, Debug)]
pub struct Item {
    pub content: Content,
    /// In the request, from 0.
    pub position: usize,
    pub(super) excerpt: Option<Excerpt>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Message(Sms),
    /// `identity` is what stays the same when the event is sent again.
    Event {
        kind: EventKind,
        identity: Bytes,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    DeliveryReceipt,
    Other,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::DeliveryReceipt => "delivery_receipt",
            Self::Other => "other_event",
        }
    }

    pub(super) fn receipt_if(is_receipt: bool) -> Self {
        if is_receipt { Self::DeliveryReceipt } else { Self::Other }
    }
}

/// Where in the body an item is, and the list of several that it belongs to.
#[derive(Clone, Debug)]
pub(super) struct Excerpt {
    pub list: Range<usize>,
    pub item: Range<usize>,
}

impl Content {
    /// Checks the limits, and finds the message's place in a long one.
    pub(super) fn message(mut sms: Sms) -> Result<Self, ParseError> {
        let longest_url = sms.media.iter().map(String::len).max().unwrap_or(0);
        let reference_bytes = sms.part.as_ref().map_or(0, |part| part.reference.len());
        for (what, size, limit, unit) in [
            ("the id", sms.id.as_ref().map_or(0, String::len), MAX_ID_BYTES, "bytes"),
            ("the sender", sms.from.len(), MAX_ADDRESS_BYTES, "bytes"),
            ("the recipient", sms.to.len(), MAX_ADDRESS_BYTES, "bytes"),
            ("the text", sms.body.as_bytes().len(), MAX_BODY_BYTES, "bytes"),
            ("the message", sms.media.len(), MAX_MEDIA_URLS, "media URLs"),
            ("a media URL", longest_url, MAX_MEDIA_URL_BYTES, "bytes"),
            ("the user data header", sms.udh.len(), MAX_UDH_BYTES, "bytes"),
            ("the part reference", reference_bytes, MAX_ID_BYTES, "bytes"),
        ] {
            if size > limit {
                return Err(ParseError::too_large(what, limit, unit));
            }
        }
        // As on a phone, a part with an impossible position is a message of its own.
        sms.part = sms.part.or_else(|| part_in_udh(&sms.udh)).filter(|part| {
            (2..=MAX_PARTS).contains(&part.total) && (1..=part.total).contains(&part.index)
        });
        Ok(Self::Message(sms))
    }

    pub(super) fn event(kind: EventKind, identity: impl Into<Vec<u8>>) -> Self {
        Self::Event { kind, identity: identity.into().into() }
    }

    /// As the only item of its request.
    pub(super) fn alone(self) -> Items {
        smallvec![Item { content: self, position: 0, excerpt: None }]
    }
}

/// The concatenation element of a user data header (3GPP TS 23.040, 9.2.3.24).
fn part_in_udh(udh: &[u8]) -> Option<Part> {
    let mut elements = udh.get(1..)?;
    while let [kind, length, rest @ ..] = elements {
        let (element, next) = rest.split_at_checked(usize::from(*length))?;
        let (reference, total, index) = match (kind, element) {
            (0x00, &[reference, total, index]) => (u16::from(reference), total, index),
            (0x08, &[high, low, total, index]) => (u16::from_be_bytes([high, low]), total, index),
            _ => {
                elements = next;
                continue;
            }
        };
        let reference = reference.to_string();
        return Some(Part { reference, index: index.into(), total: total.into() });
    }
    None
}

/// Reads each element of `list`, which is part of `body`. `read` also gets the position.
pub(super) fn batch<'a>(
    body: &[u8],
    list: &Json<'a>,
    read: impl Fn(&Json<'a>, usize) -> Result<Content, ParseError>,
) -> Result<Items, ParseError> {
    let elements = list.elements()?;
    let count = elements.len();
    if (body.len() - list.raw().len()) * count > MAX_REPEATED_ENVELOPE_BYTES {
        let what = "the batch, with its envelope around each item,";
        return Err(ParseError::too_large(what, MAX_REPEATED_ENVELOPE_BYTES, "bytes"));
    }
    let mut items = Items::with_capacity(count);
    let mut first_error = None;
    for (position, element) in elements.enumerate() {
        let excerpt = (count > 1)
            .then(|| Excerpt { list: list.range_in(body), item: element.range_in(body) });
        match read(element, position) {
            Ok(content) => items.push(Item { content, position, excerpt }),
            Err(error) => first_error = first_error.or_else(|| Some(error.in_item(position))),
        }
    }
    let Some(mut error) = first_error else { return Ok(items) };
    error.readable = items.into_vec();
    Err(error)
}
