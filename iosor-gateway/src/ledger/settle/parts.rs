//! Joins the parts of a long message.
//!
//! The first part to arrive makes the message's row, `incomplete`, and gives it its key. Parts are
//! kept beside it until none is missing.

use std::time::Duration;

use crate::ledger::db::{Tx, params};
use crate::ledger::messages::{Message, State};
use crate::ledger::{LedgerError, Result};
use crate::message::{Body, Charset, Part, Payload, Sms, Work};

/// The header that numbers parts has one octet for their total.
const MAX_PARTS: u16 = 255;
/// A part on the air holds 140 bytes.
const MAX_PART_BYTES: usize = 16 << 10;

pub const SCHEMA: &str = "
CREATE TABLE parts (
    seq INTEGER NOT NULL,
    position INTEGER NOT NULL,
    arrival INTEGER NOT NULL,
    series BLOB NOT NULL,
    at INTEGER NOT NULL,
    work BLOB NOT NULL,
    PRIMARY KEY (seq, position)
) STRICT;
CREATE INDEX parts_by_series ON parts (series, at);";

pub struct Arrival<'a> {
    work: &'a Work,
    scope: &'a str,
    sms: &'a Sms,
    part: &'a Part,
}

impl<'a> Arrival<'a> {
    /// `None` for a message that is whole.
    pub fn of(work: &'a Work) -> Result<Option<Self>> {
        let Payload::Message { scope, sms } = &work.payload else { return Ok(None) };
        let Some(part) = sms.part.as_ref().filter(|part| part.total > 1) else { return Ok(None) };
        let Part { index, total, .. } = *part;
        let bytes = sms.body.as_bytes().len();
        if total > MAX_PARTS || !(1..=total).contains(&index) || bytes > MAX_PART_BYTES {
            return Err(LedgerError::invalid(format_args!(
                "cannot join part {index} of {total}, with {bytes} bytes: a long message has up to \
                 {MAX_PARTS} parts of up to {MAX_PART_BYTES} bytes"
            )));
        }
        Ok(Some(Self { work, scope, sms, part }))
    }

    /// Adds the part to the message nearest in time that lacks it, or else starts the message
    /// `new_seq`. Returns which.
    pub fn store(&self, tx: &mut Tx<'_>, window: Duration, new_seq: i64) -> Result<i64> {
        let Self { work, scope, sms, part } = self;
        let series = json(&(scope, &sms.from, &sms.to, &part.reference, part.total))?;
        let at = sms.sent_at.unwrap_or(work.received_at).min(work.received_at);
        let open = tx.optional(
            "SELECT seq FROM parts near WHERE series = ?1 AND at BETWEEN ?2 AND ?3
                AND NOT EXISTS (SELECT 1 FROM parts WHERE seq = near.seq AND position = ?4)
             ORDER BY abs(at - ?5), seq DESC LIMIT 1",
            params![series, at - window, at + window, part.index, at],
        )?;
        let seq = open.unwrap_or(new_seq);
        let work = json(work)?;
        tx.execute(
            "INSERT INTO parts (seq, position, arrival, series, at, work)
             VALUES (?1, ?2, (SELECT count(*) FROM parts WHERE seq = ?1), ?3, ?4, ?5)",
            params![seq, part.index, series, at, work],
        )?;
        Ok(seq)
    }
}

fn json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(LedgerError::failed)
}

/// Takes the message's old row out, and returns the one that its parts make now.
pub fn join(tx: &mut Tx<'_>, seq: i64) -> Result<Message> {
    let sql = "SELECT work FROM parts WHERE seq = ?1 ORDER BY arrival";
    let stored: Vec<Vec<u8>> = tx.all(sql, params![seq])?;
    let works = stored.iter().map(|work| serde_json::from_slice(work).map_err(LedgerError::failed));
    let works: Vec<Work> = works.collect::<Result<_>>()?;
    let mut parts: Vec<_> = works.iter().filter_map(|w| Arrival::of(w).ok().flatten()).collect();
    let first = parts.first().ok_or_else(|| LedgerError::failed("a long message has no parts"))?;
    let (first_work, total) = (first.work, first.part.total);
    parts.sort_by_key(|arrival| arrival.part.index);

    let sms = Sms {
        body: join_bodies(parts.iter().map(|arrival| &arrival.sms.body)),
        media: parts.iter().flat_map(|arrival| arrival.sms.media.clone()).collect(),
        sent_at: parts.iter().filter_map(|arrival| arrival.sms.sent_at).min(),
        ..parts[0].sms.clone()
    };
    let mut message = Message::new(seq, first_work, &sms);
    for work in &works {
        message.received_at = message.received_at.min(work.received_at);
        message.class = message.class.min(work.class);
    }
    (message.parts, message.parts_missing) = (total, total - parts.len() as u16);
    if message.parts_missing > 0 {
        message.state = State::Incomplete;
    } else {
        tx.execute("DELETE FROM parts WHERE seq = ?1", params![seq])?;
    }
    tx.execute("DELETE FROM messages WHERE seq = ?1", params![seq])?;
    crate::ledger::search::forget(tx, [seq])?;
    Ok(message)
}

fn join_bodies<'a>(bodies: impl Iterator<Item = &'a Body>) -> Body {
    let mut runs = Vec::new();
    for body in bodies {
        match runs.last().and_then(|last| mend(last, body)) {
            Some(mended) => {
                runs.pop();
                runs.push(mended);
            }
            None => runs.push(body.clone()),
        }
    }
    if let Some(text) = runs.iter().map(Body::text).collect::<Option<String>>() {
        return Body::Text(text);
    }
    let charset = runs.iter().find_map(|run| match run {
        Body::Undecodable(charset, _) => Some(*charset),
        Body::Text(_) | Body::Binary(_) => None,
    });
    let in_charset = |run: &Body| charset.and_then(|charset| bytes_in(charset, run));
    match (charset, runs.iter().map(in_charset).collect::<Option<Vec<_>>>()) {
        (Some(charset), Some(bytes)) => Body::Undecodable(charset, bytes.concat()),
        _ => Body::Binary(runs.iter().flat_map(Body::as_bytes).copied().collect()),
    }
}

/// Decodes two neighbours together, where a character may have been split between them.
fn mend(left: &Body, right: &Body) -> Option<Body> {
    let Body::Undecodable(charset, start) = left else { return None };
    Some(Body::decode(*charset, [start.clone(), bytes_in(*charset, right)?].concat()))
}

/// The bytes that a body arrived as, if that was in `charset`.
fn bytes_in(charset: Charset, body: &Body) -> Option<Vec<u8>> {
    match (body, charset) {
        (Body::Undecodable(own, bytes), _) if *own == charset => Some(bytes.clone()),
        (Body::Text(text), Charset::Utf8 | Charset::Ascii) => Some(text.as_bytes().to_vec()),
        (Body::Text(text), Charset::Utf16Be) => {
            Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
        }
        (Body::Text(text), Charset::Gsm) => {
            Some(text.chars().map(gsm_septets).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

/// Asks the decoder, since this is needed only after a part that ends in the escape septet.
fn gsm_septets(letter: char) -> Option<Vec<u8>> {
    let wanted = Body::Text(letter.into());
    let escaped = (0..0x80).map(|septet| vec![0x1b, septet]);
    let mut spellings = (0..0x80).map(|septet| vec![septet]).chain(escaped);
    spellings.find(|septets| Body::decode(Charset::Gsm, septets.clone()) == wanted)
}
