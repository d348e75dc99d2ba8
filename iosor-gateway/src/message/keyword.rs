//! A message's first word, and the words that mean the same for every tenant.

use caseless::Caseless;
use smallvec::SmallVec;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A longer first word is no keyword, and is not read to its end.
pub const MAX_WORD_BYTES: usize = 128;

const OPT_OUT_WORDS: [&str; 11] = [
    "STOP",
    "STOPALL",
    "UNSUBSCRIBE",
    "CANCEL",
    "END",
    "QUIT",
    "REVOKE",
    "OPTOUT",
    "OPT-OUT",
    "ARRET",
    "ARRÊT",
];
const HELP_WORDS: [&str; 3] = ["HELP", "INFO", "AIDE"];

/// A word that is recognised for every tenant, in its usual spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reserved {
    OptOut(&'static str),
    Help(&'static str),
}

pub fn is_opt_out(text: &str) -> bool {
    matches!(reserved(text), Some(Reserved::OptOut(_)))
}

/// Allocates nothing for ordinary text.
pub fn reserved(text: &str) -> Option<Reserved> {
    let (word, rest) = split_first_word(text)?;
    let mut plain = SmallVec::<[u8; 64]>::new();
    if word.is_ascii() {
        plain.extend_from_slice(word.as_bytes());
    } else {
        // Upper case again, because the comparison below ignores case only in ASCII.
        for letter in folded(word).flat_map(char::to_uppercase) {
            plain.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    let is_word = |usual: &&str| usual.as_bytes().eq_ignore_ascii_case(&plain);
    if is_word(&"OPT") && first_word(rest).is_some_and(|next| next.eq_ignore_ascii_case("OUT")) {
        return Some(Reserved::OptOut("OPTOUT"));
    }
    let opt_out = OPT_OUT_WORDS.into_iter().find(is_word).map(Reserved::OptOut);
    opt_out.or_else(|| HELP_WORDS.into_iter().find(is_word).map(Reserved::Help))
}

/// The first run of letters and digits, with any marks, hyphens and apostrophes inside it.
pub fn first_word(text: &str) -> Option<&str> {
    split_first_word(text).map(|(word, _)| word)
}

/// One spelling for all cases and Unicode forms of a word.
pub fn fold(word: &str) -> String {
    if word.is_ascii() { word.to_ascii_lowercase() } else { folded(word).collect() }
}

fn split_first_word(text: &str) -> Option<(&str, &str)> {
    let text = &text[text.find(char::is_alphanumeric)?..];
    let mut end = 0;
    for (start, letter) in text.char_indices() {
        if letter.is_alphanumeric() || is_combining_mark(letter) {
            end = start + letter.len_utf8();
        } else if start != end || !joins_letters(letter) {
            break;
        }
        if end > MAX_WORD_BYTES {
            return None;
        }
    }
    Some(text.split_at(end))
}

fn joins_letters(letter: char) -> bool {
    matches!(letter, '-' | '_' | '\'' | '’' | '\u{200C}' | '\u{200D}')
}

/// Unicode's compatibility caseless form, without the differences that only case or a keyboard
/// makes: Turkish dots on `i`, the accent that Greek capitals drop, and emoji styling.
fn folded(word: &str) -> impl Iterator<Item = char> {
    let mut base = ' ';
    let plain = word.nfkd().default_case_fold().nfkd().filter_map(move |letter| {
        match (base, letter) {
            ('i', '\u{307}') | ('α'..='ω', '\u{301}') => return None,
            (_, '\u{FE0F}' | '\u{20E3}' | '\u{200C}' | '\u{200D}') => return None,
            (_, 'ı') => base = 'i',
            (_, '’') => base = '\'',
            _ => base = letter,
        }
        Some(base)
    });
    plain.nfc()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_word_matches_in_any_case_and_script() {
        for (text, keyword) in [
            ("  yes!", "YES"),
            ("\"Yes\", please", "YES"),
            ("yes.thanks", "YES"),
            ("yes--no", "YES"),
            ("👍 ¡sí!", "SÍ"),
            ("si\u{301}", "SÍ"),
            ("ＹＥＳ", "yes"),
            ("Straße 5", "STRASSE"),
            ("«да»", "ДА"),
            ("όχι", "ΟΧΙ"),
            ("iptal", "İPTAL"),
            ("hayır", "HAYIR"),
            ("\u{200F}نعم، شكرا", "نعم"),
            ("हाँ।", "हाँ"),
            ("退订。", "退订"),
            ("1️⃣", "1"),
            ("j’accepte", "J'ACCEPTE"),
        ] {
            assert_eq!(first_word(text).map(fold), Some(fold(keyword)), "{text}");
        }
    }

    #[test]
    fn other_words_do_not_match() {
        for (text, keyword) in
            [("yesterday", "YES"), ("no yes", "YES"), ("yes-man", "YES"), ("si", "SÍ"), ("?!", "")]
        {
            assert_ne!(first_word(text).map(fold), Some(fold(keyword)), "{text}");
        }
        assert_eq!(first_word(&"a".repeat(MAX_WORD_BYTES + 1)), None);
    }

    #[test]
    fn the_usual_opt_outs_are_recognised() {
        for text in ["STOP", " stop. ", "Stop all", "opt out", "Opt-Out", "arrêt", "ＳＴＯＰ"]
        {
            assert!(is_opt_out(text), "{text}");
        }
        for text in ["", "stopped", "don't stop", "stop-motion", "opt in", "help", "привет"] {
            assert!(!is_opt_out(text), "{text}");
        }
        assert_eq!(reserved("help?"), Some(Reserved::Help("HELP")));
    }
}
