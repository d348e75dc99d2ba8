//! The character sets that an SMS can arrive in.

use encoding_rs::UTF_16BE;

use crate::message::{Body, Charset};

const GSM_ESCAPE: u8 = 0x1b;

/// The default alphabet of 3GPP TS 23.038, sixteen septets to a row.
#[rustfmt::skip]
const GSM_ALPHABET: [char; 128] = [
    '@', '£', '$', '¥', 'è', 'é', 'ù', 'ì', 'ò', 'Ç', '\n', 'Ø', 'ø', '\r', 'Å', 'å',
    'Δ', '_', 'Φ', 'Γ', 'Λ', 'Ω', 'Π', 'Ψ', 'Σ', 'Θ', 'Ξ', ' ', 'Æ', 'æ', 'ß', 'É',
    ' ', '!', '"', '#', '¤', '%', '&', '\'', '(', ')', '*', '+', ',', '-', '.', '/',
    '0', '1', '2', '3', '4', '5', '6', '7', '8', '9', ':', ';', '<', '=', '>', '?',
    '¡', 'A', 'B', 'C', 'D', 'E', 'F', 'G', 'H', 'I', 'J', 'K', 'L', 'M', 'N', 'O',
    'P', 'Q', 'R', 'S', 'T', 'U', 'V', 'W', 'X', 'Y', 'Z', 'Ä', 'Ö', 'Ñ', 'Ü', '§',
    '¿', 'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l', 'm', 'n', 'o',
    'p', 'q', 'r', 's', 't', 'u', 'v', 'w', 'x', 'y', 'z', 'ä', 'ö', 'ñ', 'ü', 'à',
];

pub trait Decode {
    fn decode(charset: Charset, bytes: Vec<u8>) -> Self;
}

impl Decode for Body {
    /// The exact text, or else the same bytes as [`Body::Undecodable`]. Nothing is ever replaced.
    fn decode(charset: Charset, bytes: Vec<u8>) -> Self {
        let text = match charset {
            Charset::Ascii if !bytes.is_ascii() => None,
            Charset::Ascii | Charset::Utf8 => {
                return String::from_utf8(bytes).map_or_else(
                    |error| Self::Undecodable(charset, error.into_bytes()),
                    Self::Text,
                );
            }
            Charset::Latin1 => Some(encoding_rs::mem::decode_latin1(&bytes).into_owned()),
            Charset::Utf16Be => {
                UTF_16BE.decode_without_bom_handling_and_without_replacement(&bytes).map(Into::into)
            }
            Charset::Gsm => decode_gsm(&bytes),
        };
        text.map_or(Self::Undecodable(charset, bytes), Self::Text)
    }
}

fn decode_gsm(septets: &[u8]) -> Option<String> {
    let mut text = String::with_capacity(septets.len());
    let mut septets = septets.iter().copied();
    while let Some(septet) = septets.next() {
        text.push(match septet {
            GSM_ESCAPE => gsm_extension(septets.next()?)?,
            _ => gsm_basic(septet)?,
        });
    }
    Some(text)
}

fn gsm_basic(septet: u8) -> Option<char> {
    GSM_ALPHABET.get(usize::from(septet)).copied()
}

fn gsm_extension(septet: u8) -> Option<char> {
    Some(match septet {
        0x0a => '\x0c',
        0x14 => '^',
        0x28 => '{',
        0x29 => '}',
        0x2f => '\\',
        0x3c => '[',
        0x3d => '~',
        0x3e => ']',
        0x40 => '|',
        0x65 => '€',
        // The standard has receivers show the basic character for an extension they do not know.
        _ => return gsm_basic(septet),
    })
}
