//! Charsets, phone numbers and keywords.

#![no_main]

use iosor::message::number::{Country, normalise};
use iosor::message::{Body, Charset, keyword};

/// Between them they have each kind of trunk prefix, carrier code and international prefix.
const COUNTRIES: [Country; 12] = {
    use Country::*;
    [AR, AU, BR, BY, DE, GB, HU, IT, JP, NO, RU, US]
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [selector, bytes @ ..] = input else { return };
    charsets(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        number(text, COUNTRIES.get(usize::from(selector % 16)).copied());
        keywords(text);
    }
});

fn charsets(bytes: &[u8]) {
    for charset in [Charset::Utf8, Charset::Utf16Be, Charset::Latin1, Charset::Ascii, Charset::Gsm]
    {
        let encoded_again: Vec<u8> = match (charset, Body::decode(charset, bytes.to_vec())) {
            // Some characters can be written in two ways.
            (Charset::Gsm, Body::Text(_)) => continue,
            (Charset::Utf16Be, Body::Text(text)) => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            (Charset::Latin1, Body::Text(text)) => text.chars().map(|c| c as u8).collect(),
            (_, body) => body.as_bytes().to_vec(),
        };
        assert_eq!(encoded_again, bytes);
    }
}

fn number(raw: &str, country: Option<Country>) {
    let normal = normalise(raw, country);
    let is_e164 = normal.strip_prefix('+').is_some_and(|digits| {
        (7..=15).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    });
    assert!(is_e164 || normal == raw.trim(), "{raw:?} became {normal:?}");
    assert_eq!(normalise(&normal, country), normal, "from {raw:?} in {country:?}");
}

fn keywords(text: &str) {
    let word = keyword::first_word(text);
    assert!(word.is_some() || keyword::reserved(text).is_none());
    if let Some(word) = word {
        assert!(word.len() <= keyword::MAX_WORD_BYTES);
        assert_eq!(keyword::first_word(word), Some(word));
        assert_eq!(keyword::fold(word), keyword::fold(&word.to_ascii_uppercase()));
    }
}
