//! Form fields as bytes, because Kannel and Jasmin send values that are not UTF-8.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use super::fields::Fields;
use super::json::{self, Json};
use crate::providers::ParseError;

/// Twilio's longest has about 50. The limit bounds the sorting that an unsigned request can cause.
const MAX_FIELDS: usize = 500;

pub type Pair<'a> = (&'a [u8], &'a [u8]);

/// Decoded names and values, in the order sent, in one buffer.
#[derive(Default)]
pub struct Form {
    buffer: Vec<u8>,
    /// Where each name starts, where its value starts, and where that ends.
    bounds: Vec<[usize; 3]>,
}

impl Form {
    pub fn parse(encoded: &[u8]) -> Result<Self, ParseError> {
        let mut form =
            Self { buffer: Vec::with_capacity(encoded.len()), bounds: Vec::with_capacity(24) };
        for field in encoded.split(|byte| *byte == b'&').filter(|field| !field.is_empty()) {
            if form.bounds.len() == MAX_FIELDS {
                return Err(ParseError::too_large("the form", MAX_FIELDS, "fields"));
            }
            let mut halves = field.splitn(2, |byte| *byte == b'=');
            let start = form.buffer.len();
            decode_into(&mut form.buffer, halves.next().unwrap_or_default());
            let middle = form.buffer.len();
            decode_into(&mut form.buffer, halves.next().unwrap_or_default());
            form.bounds.push([start, middle, form.buffer.len()]);
        }
        Ok(form)
    }

    /// A form, or the same fields as one JSON object.
    pub fn from_body(body: &[u8]) -> Result<Self, ParseError> {
        if !json::begins(body) {
            return Self::parse(body);
        }
        let mut form = Self::default();
        for (name, value) in Json::parse(body)?.members()? {
            form.add(name, value.as_form_value());
        }
        Ok(form)
    }

    pub fn of<V: AsRef<[u8]>>(fields: impl IntoIterator<Item = (&'static str, V)>) -> Self {
        let mut form = Self::default();
        fields.into_iter().for_each(|(name, value)| form.add(name, value));
        form
    }

    pub fn add(&mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(name.as_ref());
        let middle = self.buffer.len();
        self.buffer.extend_from_slice(value.as_ref());
        self.bounds.push([start, middle, self.buffer.len()]);
    }

    pub fn pairs(&self) -> impl Iterator<Item = Pair<'_>> {
        let buffer = &self.buffer;
        self.bounds
            .iter()
            .map(|&[start, middle, end]| (&buffer[start..middle], &buffer[middle..end]))
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.pairs().find(|(held, _)| *held == name.as_bytes()).map(|(_, value)| value)
    }

    /// By name, then by value.
    pub fn sorted(&self) -> Vec<Pair<'_>> {
        let mut pairs: Vec<_> = self.pairs().collect();
        // Most names differ in their first byte, which spares a call to compare the rest.
        pairs.sort_unstable_by(|a, b| a.0.first().cmp(&b.0.first()).then_with(|| a.cmp(b)));
        pairs
    }

    /// The bytes in all names and values.
    pub fn size_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// The values of `prefix` followed by a number, in the order of those numbers.
    pub fn numbered(&self, prefix: &str) -> Result<Vec<String>, ParseError> {
        let mut found = Vec::new();
        for (name, value) in self.pairs().filter(|(_, value)| !value.is_empty()) {
            let suffix = name.strip_prefix(prefix.as_bytes()).map(str::from_utf8);
            let Some(Ok(Ok(number))) = suffix.map(|s| s.map(str::parse::<u32>)) else { continue };
            let value = str::from_utf8(value);
            found.push((number, value.map_err(|_| ParseError::expected(prefix, "valid UTF-8"))?));
        }
        found.sort_unstable();
        Ok(found.into_iter().map(|(_, value)| value.to_owned()).collect())
    }

    /// A copy in sorted order, so that equal fields encode equally.
    pub fn without(&self, names: &[&str]) -> Self {
        let mut form = Self::default();
        for (name, value) in self.sorted() {
            if !names.iter().any(|unwanted| unwanted.as_bytes() == name) {
                form.add(name, value);
            }
        }
        form
    }

    pub fn encode(&self) -> String {
        let encode = |bytes| form_urlencoded::byte_serialize(bytes).collect::<String>();
        let pairs = self.pairs().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
        pairs.collect::<Vec<_>>().join("&")
    }
}

impl Fields for Form {
    fn bytes(&self, name: &str) -> Result<Option<Cow<'_, [u8]>>, ParseError> {
        Ok(self.get(name).map(Cow::Borrowed))
    }
}

pub fn decode_into(decoded: &mut Vec<u8>, encoded: &[u8]) {
    if !encoded.iter().fold(false, |escaped, byte| escaped | matches!(byte, b'%' | b'+')) {
        return decoded.extend_from_slice(encoded);
    }
    for (position, word) in encoded.split(|byte| *byte == b'+').enumerate() {
        if position > 0 {
            decoded.push(b' ');
        }
        decoded.extend(percent_decode(word));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn forms_decode_as_the_url_standard_says(encoded in "[a=&+%2Bb0é]{0,30}") {
            let form = Form::parse(encoded.as_bytes()).unwrap();
            let lossy = String::from_utf8_lossy;
            let ours: Vec<_> = form.pairs().map(|(name, value)| (lossy(name), lossy(value))).collect();
            prop_assert_eq!(ours, form_urlencoded::parse(encoded.as_bytes()).collect::<Vec<_>>());
        }
    }
}
