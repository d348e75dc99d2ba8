//! Reading a message out of named fields, whether they come as a form or as JSON.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::message::{Body, Charset, Part, Sms, Time};
use crate::providers::{CannotCompose, ParseError, Request};

/// As seconds this is the year 5138, and as milliseconds 1973.
const MIN_UNIX_MILLIS: f64 = 1e11;
/// The end of the year 9999.
const MAX_UNIX_MILLIS: f64 = 253_402_207_200e3;

pub trait Fields {
    fn bytes(&self, name: &str) -> Result<Option<Cow<'_, [u8]>>, ParseError>;

    fn has(&self, name: &str) -> bool {
        !matches!(self.bytes(name), Ok(None))
    }

    /// The first of `names` that is there, or else the very first.
    fn either<'n>(&self, names: &[&'n str]) -> &'n str {
        names.iter().find(|name| self.has(name)).unwrap_or(&names[0])
    }

    /// A blank value counts as absent.
    fn string(&self, name: &str) -> Result<Option<Cow<'_, str>>, ParseError> {
        let string = match self.bytes(name)? {
            Some(bytes) if bytes.trim_ascii().is_empty() => return Ok(None),
            None => return Ok(None),
            Some(Cow::Borrowed(bytes)) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Some(Cow::Owned(bytes)) => String::from_utf8(bytes).ok().map(Cow::Owned),
        };
        string.map(Some).ok_or_else(|| ParseError::expected(name, "valid UTF-8"))
    }

    fn required(&self, name: &str) -> Result<Cow<'_, str>, ParseError> {
        self.string(name)?.ok_or_else(|| ParseError::missing(name))
    }

    /// Empty if absent.
    fn owned_bytes(&self, name: &str) -> Result<Vec<u8>, ParseError> {
        Ok(self.bytes(name)?.unwrap_or_default().into_owned())
    }

    fn hex(&self, name: &str) -> Result<Vec<u8>, ParseError> {
        hex::decode(self.owned_bytes(name)?).map_err(|_| ParseError::expected(name, "hexadecimal"))
    }

    fn time(&self, name: &str) -> Result<Option<Time>, ParseError> {
        let Some(written) = self.string(name)? else { return Ok(None) };
        let expected = || ParseError::expected(name, "an RFC 3339 or Unix time");
        parse_time(&written).map(Some).ok_or_else(expected)
    }

    /// Nothing unless all three are there, as some carriers leave them out.
    fn part(&self, [reference, index, total]: [&str; 3]) -> Option<Part> {
        let string = |name| self.string(name).ok().flatten();
        Some(Part {
            reference: string(reference)?.into_owned(),
            index: string(index)?.parse().ok()?,
            total: string(total)?.parse().ok()?,
        })
    }
}

/// The names of a message's fields in one format.
#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub id: &'a str,
    pub from: &'a str,
    pub to: &'a str,
    /// Absent if the format needs more than UTF-8 for it.
    pub text: Option<&'a str>,
    pub time: Option<&'a str>,
}

impl Layout<'_> {
    /// A time that cannot be read is left out: it is no reason to lose a message.
    pub fn read(&self, fields: &impl Fields) -> Result<Sms, ParseError> {
        let text = self.text.map(|name| fields.owned_bytes(name)).transpose()?;
        Ok(Sms {
            id: fields.string(self.id)?.map(Cow::into_owned),
            from: fields.required(self.from)?.into_owned(),
            to: fields.required(self.to)?.into_owned(),
            body: text.map(utf8_body).unwrap_or_default(),
            sent_at: self.time.and_then(|name| fields.time(name).ok().flatten()),
            ..Sms::default()
        })
    }
}

/// Adds the names `header:NAME` and `query:NAME` to a request's own fields.
pub struct Anywhere<'a, F> {
    pub request: &'a Request<'a>,
    pub fields: &'a F,
}

pub const HEADER_PREFIX: &str = "header:";
pub const QUERY_PREFIX: &str = "query:";

impl<F: Fields> Fields for Anywhere<'_, F> {
    fn bytes(&self, name: &str) -> Result<Option<Cow<'_, [u8]>>, ParseError> {
        if let Some(name) = name.strip_prefix(HEADER_PREFIX) {
            Ok(self.request.header(name).map(Cow::Borrowed))
        } else if let Some(name) = name.strip_prefix(QUERY_PREFIX) {
            self.request.query_fields()?.bytes(name)
        } else {
            self.fields.bytes(name)
        }
    }
}

/// ISO 8601, taken as UTC if it has no offset, or Unix seconds or milliseconds.
fn parse_time(written: &str) -> Option<Time> {
    if let Ok(number) = written.parse::<f64>() {
        let millis = if number < MIN_UNIX_MILLIS { number * 1000.0 } else { number };
        let possible = (0.0..MAX_UNIX_MILLIS).contains(&millis);
        return possible.then(|| Time::from_millis(millis.round() as i64));
    }
    if written.get("2027-01-31".len()..)?.contains(['Z', 'z', '+', '-']) {
        return written.parse().ok();
    }
    Offset::UTC.to_timestamp(written.parse::<DateTime>().ok()?).ok().map(Time::from)
}

/// One part of a long message can end in half a surrogate pair, which JSON can escape and UTF-8
/// cannot hold. Such a part is kept as UTF-16, so that joining restores the character.
fn utf8_body(bytes: Vec<u8>) -> Body {
    match Body::decode(Charset::Utf8, bytes) {
        Body::Undecodable(charset, bytes) => match surrogates_to_utf16(&bytes) {
            Some(utf16) => Body::decode(Charset::Utf16Be, utf16),
            None => Body::Undecodable(charset, bytes),
        },
        text => text,
    }
}

/// Reads UTF-8 in which surrogates are encoded like any other code point.
fn surrogates_to_utf16(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let mut utf16 = Vec::with_capacity(2 * bytes.len());
    while let Some(chunk) = bytes.utf8_chunks().next() {
        utf16.extend(utf16_bytes(chunk.valid()));
        bytes = match &bytes[chunk.valid().len()..] {
            [] => &[],
            [0xed, high @ 0xa0..=0xbf, low @ 0x80..=0xbf, rest @ ..] => {
                let unit = 0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f);
                utf16.extend(unit.to_be_bytes());
                rest
            }
            _ => return None,
        };
    }
    Some(utf16)
}

pub fn utf16_bytes(text: &str) -> impl Iterator<Item = u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes)
}

/// For composing in a format that has only text.
pub fn text_of(sms: &Sms) -> Result<&str, CannotCompose> {
    sms.body.text().ok_or(CannotCompose::Unsupported)
}

/// For composing in a format that writes international numbers without their plus.
pub fn without_plus(number: &str) -> &str {
    number.strip_prefix('+').unwrap_or(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_providers_spelling_of_a_time_is_read() {
        for written in [
            "2027-01-01T12:00:00Z",
            "2027-01-01T14:00:00.000+02:00",
            "2027-01-01T12:00:00.000+0000",
            "2027-01-01 12:00:00",
            "1798804800",
            "1798804800.0",
            "1798804800000",
        ] {
            assert_eq!(parse_time(written), Some(Time::from_secs(1_798_804_800)), "{written}");
        }
        for written in ["yesterday", "NaN", "inf", "-5", "1e300", "2027-13-01T12:00:00Z"] {
            assert_eq!(parse_time(written), None, "{written}");
        }
    }
}
