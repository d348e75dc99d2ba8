//! Phone numbers in one spelling.
//!
//! The `phonenumber` crate's parser runs regular expressions behind one mutex, which costs more
//! than all the rest of a request. So lengths and prefixes from its metadata settle the common
//! spellings, and its patterns are asked only where those leave a doubt.

use std::ops::RangeInclusive;
use std::sync::{LazyLock, OnceLock};

pub use phonenumber::country::Id as Country;
use phonenumber::metadata::{DATABASE, Descriptor};
use phonenumber::{Metadata, Mode};

/// Digits in an E.164 number, with its calling code.
const E164_DIGITS: RangeInclusive<usize> = 7..=15;
/// Fewer digits than this are a short code in every country.
const MIN_NATIONAL_DIGITS: usize = 7;
/// Short codes have up to eight digits, so it takes nine to be international without a plus.
const MIN_BARE_INTERNATIONAL_DIGITS: usize = 9;
/// The longest number, behind the longest international prefix.
const MAX_DIALLED_DIGITS: usize = 24;

/// E.164 for a phone number, with national forms read as `default_country`'s. Short codes and
/// named senders stay as they are.
pub fn normalise(raw: &str, default_country: Option<Country>) -> String {
    let trimmed = raw.trim();
    e164(raw, trimmed, default_country).unwrap_or_else(|| trimmed.to_owned())
}

/// Loads a country's numbering plan, so that the first message does not wait for it.
pub fn prepare(country: Country) {
    Plan::of(country);
    LazyLock::force(&MOBILE_LENGTHS_BY_CODE);
}

fn e164(raw: &str, trimmed: &str, country: Option<Country>) -> Option<String> {
    let after_plus = trimmed.strip_prefix('+');
    let mut buffer = [0; MAX_DIALLED_DIGITS];
    let digits = digits(after_plus.unwrap_or(trimmed), &mut buffer)?;
    // A plus that was not percent-encoded arrives as a space.
    let lost_plus = matches!(raw.as_bytes(), [b' ', b'1'..=b'9', ..]);
    if after_plus.is_some() || lost_plus {
        return international("", digits);
    }
    if digits.len() < MIN_NATIONAL_DIGITS {
        return None;
    }
    country.and_then(Plan::of).and_then(|plan| plan.read(digits)).or_else(|| {
        let bare = digits.strip_prefix("00").unwrap_or(digits);
        (bare.len() >= MIN_BARE_INTERNATIONAL_DIGITS).then(|| international("", bare))?
    })
}

/// The digits of a number, or nothing if it has more than digits and punctuation.
fn digits<'a>(written: &'a str, buffer: &'a mut [u8]) -> Option<&'a str> {
    if written.bytes().all(|byte| byte.is_ascii_digit()) {
        return (written.len() <= buffer.len()).then_some(written);
    }
    let mut count = 0;
    for (at, character) in written.char_indices() {
        match character {
            // In +44 (0)20, the zero is dialled only from inside the country.
            '0' if count > 0 && written[..at].ends_with('(') && written[at..].starts_with("0)") => {
            }
            '0'..='9' => {
                *buffer.get_mut(count)? = character as u8;
                count += 1;
            }
            ' ' | '-' | '.' | '/' | '(' | ')' | '\u{a0}' | '\u{2010}'..='\u{2015}' => {}
            _ => return None,
        }
    }
    str::from_utf8(&buffer[..count]).ok()
}

fn international(calling_code: &str, rest: &str) -> Option<String> {
    let digits = calling_code.len() + rest.len();
    if !E164_DIGITS.contains(&digits) || (calling_code.is_empty() && rest.starts_with('0')) {
        return None;
    }
    let mut number = String::with_capacity(1 + digits);
    number.extend(["+", calling_code, rest]);
    Some(number)
}

/// The lengths that a national number can have, one bit each.
#[derive(Clone, Copy, Default)]
struct Lengths(u32);

impl Lengths {
    fn add(self, numbers: Option<&Descriptor>) -> Self {
        let lengths = numbers.into_iter().flat_map(Descriptor::possible_length);
        Self(lengths.fold(self.0, |bits, length| bits | 1 << length))
    }

    fn allow(self, digits: &str) -> bool {
        self.0 & 1 << digits.len() != 0
    }
}

static MOBILE_LENGTHS_BY_CODE: LazyLock<[Lengths; 1000]> = LazyLock::new(|| {
    let mut table = [Lengths::default(); 1000];
    for region in DATABASE.iter() {
        let lengths = &mut table[usize::from(region.country_code())];
        *lengths = lengths.add(region.descriptors().mobile());
    }
    table
});

/// How numbers are dialled in one country.
struct Plan {
    country: Country,
    calling_code: String,
    trunk_prefix: Option<&'static str>,
    /// Absent where the prefix depends on the carrier.
    international_prefix: Option<&'static str>,
    lengths: Lengths,
    mobile_lengths: Lengths,
    /// Every region that shares the calling code.
    regions: Vec<&'static Metadata>,
}

impl Plan {
    fn of(country: Country) -> Option<&'static Self> {
        static PLANS: [OnceLock<Option<Plan>>; 256] = [const { OnceLock::new() }; 256];
        PLANS.get(country as usize)?.get_or_init(|| Self::load(country)).as_ref()
    }

    fn load(country: Country) -> Option<Self> {
        let region = DATABASE.by_id(country.as_ref())?;
        let kinds = region.descriptors();
        let mobile_lengths = Lengths::default().add(kinds.mobile());
        Some(Self {
            country,
            calling_code: region.country_code().to_string(),
            trunk_prefix: region.national_prefix(),
            international_prefix: (region.international_prefix().map(|pattern| pattern.as_str()))
                .filter(|pattern| pattern.bytes().all(|byte| byte.is_ascii_digit())),
            lengths: mobile_lengths
                .add(kinds.fixed_line())
                .add(kinds.toll_free())
                .add(kinds.voip()),
            mobile_lengths,
            regions: DATABASE.by_code(&region.country_code())?,
        })
    }

    /// Nothing for a short code, and for an international number that only lacks its plus.
    fn read(&self, digits: &str) -> Option<String> {
        let behind = |prefix: Option<&str>| digits.strip_prefix(prefix?);
        if let Some(number) = behind(self.international_prefix).and_then(|n| international("", n)) {
            return Some(number);
        }
        let behind_trunk = behind(self.trunk_prefix).filter(|rest| !rest.starts_with('0'));
        let national = match behind_trunk {
            Some(rest) if self.is_trunk_call(digits, rest) => rest,
            _ if digits.starts_with('0') => return self.read_slowly(digits),
            _ if self.mobile_lengths.allow(digits) && self.prefers_national(digits) => digits,
            _ => return None,
        };
        international(&self.calling_code, national)
    }

    /// A trunk prefix of 1 or 8 also begins calling codes, so there only a usual length counts.
    fn is_trunk_call(&self, digits: &str, rest: &str) -> bool {
        if digits.starts_with('0') { self.lengths } else { self.mobile_lengths }.allow(rest)
    }

    /// Some digits have the length of both a mobile number here and an international number.
    fn prefers_national(&self, digits: &str) -> bool {
        let with_own_code = digits.strip_prefix(&self.calling_code);
        let abroad = (1..=3).any(|code_digits| {
            let (code, rest) = digits.split_at(code_digits);
            code.parse().is_ok_and(|code: usize| MOBILE_LENGTHS_BY_CODE[code].allow(rest))
        });
        let in_doubt = digits.len() >= MIN_BARE_INTERNATIONAL_DIGITS
            && (abroad || with_own_code.is_some_and(|rest| self.lengths.allow(rest)));
        let mut mobiles = self.regions.iter().filter_map(|region| region.descriptors().mobile());
        !in_doubt
            || mobiles.any(|mobile| {
                // `is_match` would be content with a prefix.
                mobile.national_number().find(digits).is_some_and(|found| found.as_str() == digits)
            })
    }

    /// For carrier codes, and the countries where a leading zero is part of the number.
    fn read_slowly(&self, digits: &str) -> Option<String> {
        let number = phonenumber::parse(Some(self.country), digits).ok()?;
        let written = number.format().mode(Mode::E164).to_string();
        number.is_valid().then(|| international("", written.strip_prefix('+')?))?
    }
}

#[cfg(test)]
mod tests {
    use super::Country::*;
    use super::*;

    #[test]
    fn every_spelling_of_a_number_is_one_number() {
        for country in [None, Some(US), Some(GB), Some(DE), Some(IN), Some(RU)] {
            for raw in [
                "+12025550100",
                "+1 (202) 555-0100",
                "12025550100",
                " 12025550100",
                "0012025550100",
            ] {
                assert_eq!(normalise(raw, country), "+12025550100", "{raw:?} in {country:?}");
            }
            for raw in ["447700900123", "+44 (0)7700 900123", "+44.7700.900123\n"] {
                assert_eq!(normalise(raw, country), "+447700900123", "{raw:?} in {country:?}");
            }
        }
    }

    #[test]
    fn national_forms_follow_the_default_country() {
        for (raw, country, number) in [
            ("(202) 555-0100", US, "+12025550100"),
            ("4375550100", US, "+14375550100"),
            ("011 44 7700 900123", US, "+447700900123"),
            ("07700 900123", GB, "+447700900123"),
            ("7700900123", GB, "+447700900123"),
            ("030 123456", DE, "+4930123456"),
            ("4930123456", DE, "+4930123456"),
            ("33612345678", DE, "+33612345678"),
            ("9198765432", IN, "+919198765432"),
            ("919198765432", IN, "+919198765432"),
            ("8 912 345 67 89", RU, "+79123456789"),
            ("02 1234 5678", IT, "+390212345678"),
            ("40612345", NO, "+4740612345"),
            ("0011 44 7400 123456", AU, "+447400123456"),
        ] {
            assert_eq!(normalise(raw, Some(country)), number, "{raw:?} in {country:?}");
        }
    }

    #[test]
    fn short_codes_and_names_stay_as_they_are() {
        for country in [None, Some(US), Some(GB), Some(DE), Some(AU)] {
            for raw in ["54321", "898211", "19123456", "MYBANK", "1-800-FLOWERS", "+", "", "a@b.c"]
            {
                assert_eq!(normalise(raw, country), raw, "in {country:?}");
            }
        }
        assert_eq!(normalise("07700900123", None), "07700900123");
    }

    #[test]
    fn every_countrys_example_mobile_is_read_in_each_form() {
        for region in DATABASE.iter() {
            let example = region.descriptors().mobile().and_then(Descriptor::example);
            let (Ok(country), Some(example)) = (region.id().parse(), example) else { continue };
            let number = format!("+{}{example}", region.country_code());
            let national = format!("{}{example}", region.national_prefix().unwrap_or_default());
            if national.len() >= MIN_NATIONAL_DIGITS {
                assert_eq!(normalise(&national, Some(country)), number, "{country:?}");
            }
            if number.len() > MIN_BARE_INTERNATIONAL_DIGITS {
                assert_eq!(normalise(&number[1..], Some(country)), number, "{country:?}");
            }
        }
    }
}
