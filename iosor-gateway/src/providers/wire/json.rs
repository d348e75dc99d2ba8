//! JSON that is split up only as far as it is asked for.
//!
//! Values stay as they were written. So an id that is a long number keeps every digit, an item of
//! a batch can be forwarded byte for byte, and no error can quote a message.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::fields::Fields;
use crate::providers::ParseError;

const MAX_DEPTH: usize = 64;
/// In one array or object, and so in one batch.
const MAX_CHILDREN: usize = 1000;

pub struct Json<'a> {
    raw: &'a str,
    children: OnceCell<Children<'a>>,
}

/// The elements of an array have empty names.
struct Children<'a>(Vec<(Cow<'a, str>, Json<'a>)>);

/// Whether `body` starts like a JSON object or array.
pub fn begins(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start(), [b'{' | b'[', ..])
}

impl<'a> Json<'a> {
    /// Checks the syntax of the whole body.
    pub fn parse(body: &'a [u8]) -> Result<Self, ParseError> {
        let text = str::from_utf8(body).map_err(|_| ParseError::new("the body is not UTF-8"))?;
        if !begins(body) {
            return Err(ParseError::new("the body is not a JSON object or array"));
        }
        if is_too_deep(body) {
            let problem = format_args!("the JSON is nested more than {MAX_DEPTH} levels deep");
            return Err(ParseError::new(problem));
        }
        let root = Self::new(text.trim_ascii());
        root.children()?;
        Ok(root)
    }

    fn new(raw: &'a str) -> Self {
        Self { raw, children: OnceCell::new() }
    }

    pub fn raw(&self) -> &'a str {
        self.raw
    }

    /// `body` is what the root was parsed from.
    pub fn range_in(&self, body: &[u8]) -> Range<usize> {
        let start = self.raw.as_ptr().addr() - body.as_ptr().addr();
        start..start + self.raw.len()
    }

    pub fn is_array(&self) -> bool {
        self.raw.starts_with('[')
    }

    pub fn is_object(&self) -> bool {
        self.raw.starts_with('{')
    }

    fn children(&self) -> Result<&[(Cow<'a, str>, Self)], ParseError> {
        if let Some(children) = self.children.get() {
            return Ok(&children.0);
        }
        if !self.is_array() && !self.is_object() {
            return Ok(&[]);
        }
        let children = serde_json::from_str(self.raw).map_err(|error| match error.is_data() {
            true => ParseError::too_large("a batch, array or object", MAX_CHILDREN, "items"),
            false => ParseError::new(format_args!("the body is not valid JSON: {error}")),
        })?;
        Ok(&self.children.get_or_init(|| children).0)
    }

    pub fn elements(&self) -> Result<impl ExactSizeIterator<Item = &Self>, ParseError> {
        if !self.is_array() {
            return Err(ParseError::new("expected a JSON array"));
        }
        Ok(self.children()?.iter().map(|(_, element)| element))
    }

    pub fn members(&self) -> Result<impl Iterator<Item = (&str, &Self)>, ParseError> {
        if !self.is_object() {
            return Err(ParseError::new("expected a JSON object"));
        }
        Ok(self.children()?.iter().map(|(name, value)| (name.as_ref(), value)))
    }

    /// Follows names and array positions separated by dots. A `null` counts as absent.
    pub fn at(&self, path: &str) -> Result<Option<&Self>, ParseError> {
        // A name can itself contain dots.
        if let Some(child) = self.child(path)? {
            return Ok(Some(child));
        }
        let Some(dot) = path.bytes().position(|byte| byte == b'.') else { return Ok(None) };
        self.child(&path[..dot])?.map_or(Ok(None), |child| child.at(&path[dot + 1..]))
    }

    pub fn required_at(&self, path: &str) -> Result<&Self, ParseError> {
        self.at(path)?.ok_or_else(|| ParseError::missing(path))
    }

    fn child(&self, step: &str) -> Result<Option<&Self>, ParseError> {
        let children = self.children()?;
        let found = if self.is_array() {
            step.parse().ok().and_then(|position: usize| children.get(position))
        } else {
            // Of repeated names the last counts, as it does for most readers of JSON.
            children.iter().rfind(|(name, _)| name == step)
        };
        Ok(found.map(|(_, child)| child).filter(|child| child.raw != "null"))
    }

    /// A string's content, or a number as it was written.
    fn scalar(&self) -> Option<Cow<'a, [u8]>> {
        match self.raw.as_bytes() {
            [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => Some(Cow::Borrowed(plain)),
            // As bytes, because a string could not hold half of a surrogate pair.
            [b'"', ..] => serde_json::from_str::<Bytes>(self.raw).ok().map(|b| Vec::from(b).into()),
            number @ [b'-' | b'0'..=b'9', ..] => Some(Cow::Borrowed(number)),
            _ => None,
        }
    }

    pub fn as_form_value(&self) -> Cow<'a, [u8]> {
        let written = if self.raw == "null" { "" } else { self.raw };
        self.scalar().unwrap_or(Cow::Borrowed(written.as_bytes()))
    }

    /// The URLs at `path`: one or a list, each a string or an object that may have a `url`.
    pub fn urls(&self, path: &str) -> Result<Vec<String>, ParseError> {
        let Some(found) = self.at(path)? else { return Ok(Vec::new()) };
        let url = |entry: &Self| match entry.scalar() {
            Some(url) => String::from_utf8(url.into_owned()).ok().filter(|url| !url.is_empty()),
            None => entry.string("url").ok().flatten().map(Cow::into_owned),
        };
        if found.is_array() {
            return Ok(found.elements()?.filter_map(url).collect());
        }
        Ok(url(found).into_iter().collect())
    }
}

impl Fields for Json<'_> {
    fn bytes(&self, path: &str) -> Result<Option<Cow<'_, [u8]>>, ParseError> {
        let Some(found) = self.at(path)? else { return Ok(None) };
        found.scalar().map(Some).ok_or_else(|| ParseError::expected(path, "a string"))
    }
}

/// `serde_json` does not limit the depth of values that it only skips.
fn is_too_deep(body: &[u8]) -> bool {
    if body.iter().filter(|byte| matches!(byte, b'{' | b'[')).count() <= MAX_DEPTH {
        return false;
    }
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = body.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) if depth == MAX_DEPTH => return true,
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

impl<'de> Deserialize<'de> for Children<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::with_capacity(12)))
    }
}

impl<'a> Children<'a> {
    fn push<E: de::Error>(&mut self, name: Cow<'a, str>, value: &'a RawValue) -> Result<(), E> {
        if self.0.len() == MAX_CHILDREN {
            return Err(E::custom("too many"));
        }
        self.0.push((name, Json::new(value.get())));
        Ok(())
    }
}

impl<'de> de::Visitor<'de> for Children<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or array")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut array: A) -> Result<Self, A::Error> {
        while let Some(element) = array.next_element()? {
            self.push(Cow::Borrowed(""), element)?;
        }
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), value)) = object.next_entry()? {
            self.push(name, value)?;
        }
        Ok(self)
    }
}
