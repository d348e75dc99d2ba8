//! Numbers and dates as spreadsheets write them. What could mean two things is refused.

use jiff::civil;
use jiff::tz::Offset;
use serde::Deserialize;

use crate::message::number::{self, Country};
use crate::message::{Class, Time};

/// The error follows the cell's value in a sentence, and says what to do.
pub type Read<T> = Result<T, &'static str>;

/// What a file cannot say about itself.
#[derive(Clone, Copy, Default)]
pub struct Spelling {
    pub country: Option<Country>,
    pub add_plus: bool,
    pub dates: Option<DateOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// Without what keeps a cell text (`'…` and `="…"`), and the invisible marks that pasting brings.
pub fn text(cell: &str) -> &str {
    let is_padding = |c: char| {
        c.is_whitespace()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}')
    };
    let cell = cell.trim_matches(is_padding);
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
    quoted.and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).trim_start_matches('\'')
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn number(cell: &str, spelling: Spelling) -> Read<String> {
    if cell.contains(['e', 'E']) && cell.replace(',', ".").parse::<f64>().is_ok() {
        return Err("was rounded by a spreadsheet: format the column as text and enter it again");
    }
    let cell = match cell.split_once(['.', ',']) {
        Some((whole, "0" | "00")) if is_digits(whole.trim_start_matches('+')) => whole,
        _ => cell,
    };
    let number = number::normalise(cell, spelling.country);
    let is_name = number.contains(char::is_alphabetic)
        && number.chars().all(|c| c.is_alphanumeric() || " _.&-".contains(c));
    let is_explained = cell.starts_with('+') || spelling.add_plus || spelling.country.is_some();
    match number.strip_prefix('+') {
        Some(digits)
            if is_digits(digits)
                && digits.len() >= 7
                && digits.len() <= 15
                && !digits.starts_with('0') =>
        {
            match is_explained || cell.starts_with("00") {
                true => Ok(number),
                false => Err("has no plus, so it may lack its country code: write it with +, or \
                              give --add-plus if all have their codes, or --country, such as US"),
            }
        }
        None if is_name || (is_digits(&number) && number.len() <= 8) => Ok(number),
        _ => Err("is no phone number, short code or name: write it like +12025550100, or give \
                  --country for national numbers"),
    }
}

pub fn class(cell: &str) -> Read<Class> {
    Class::from_name(&cell.to_lowercase()).ok_or("must be critical, normal or bulk")
}

const NO_DATE: &str = "is no date: write it like 2027-01-31 or 2027-01-31T12:00:00Z";

/// Without an offset, it is in UTC.
pub fn time(cell: &str, order: Option<DateOrder>) -> Read<Time> {
    if let Ok(time) = cell.parse() {
        return Ok(time);
    }
    if cell.parse::<f64>().is_ok() {
        return Err(
            "is a number, perhaps a spreadsheet's count of days: format the column as dates",
        );
    }
    let cell = cell.trim_end_matches(" UTC");
    let clock_start = cell.find(':').and_then(|colon| cell[..colon].rfind([' ', 'T']));
    let (day, clock) = clock_start.map_or((cell, "0:00"), |at| (&cell[..at], &cell[at + 1..]));
    let clock = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"]
        .iter()
        .find_map(|format| civil::Time::strptime(format, clock.replace('\u{202f}', " ")).ok());
    let civil = date(day, order)?.to_datetime(clock.ok_or(NO_DATE)?);
    Offset::UTC.to_timestamp(civil).map(Time::from).map_err(|_| NO_DATE)
}

fn date(written: &str, order: Option<DateOrder>) -> Read<civil::Date> {
    let words = written.split(['/', '-', '.', ',', ' ']).filter(|word| !word.is_empty());
    let words: Vec<_> = words.collect();
    let &[first, _, last] = words.as_slice() else { return Err(NO_DATE) };
    let (spaced, year) = (words.join(" "), if last.len() == 2 { "%y" } else { "%Y" });
    let read = |format: String| {
        civil::Date::strptime(format, &spaced).ok().filter(|date| date.year() >= 1970)
    };
    if first.len() == 4 && is_digits(first) {
        return read("%Y %m %d".into()).ok_or(NO_DATE);
    }
    let before_year = |format: &str| read(format!("{format} {year}"));
    if let Some(named) = ["%d %b", "%d %B", "%b %d", "%B %d"].into_iter().find_map(before_year) {
        return Ok(named);
    }
    // Wherever dots are used, the day comes first.
    let order = order.or(written.contains('.').then_some(DateOrder::Dmy));
    match (order, before_year("%d %m"), before_year("%m %d")) {
        (Some(DateOrder::Dmy), date, _) | (Some(DateOrder::Mdy), _, date) => date.ok_or(NO_DATE),
        (None, Some(one), Some(other)) if one != other => {
            Err("has two readings: give --dates dmy or --dates mdy, or write it like 2027-01-31")
        }
        (None, one, other) => one.or(other).ok_or(NO_DATE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mangled_number_is_restored_or_refused_and_never_guessed() {
        let plain = Spelling::default();
        let read = |cell, spelling| number(text(cell), spelling);
        for cell in ["+1 (202) 555-0100", "'+12025550100", "=\"+12025550100\"", "0012025550100"] {
            assert_eq!(read(cell, plain).unwrap(), "+12025550100", "{cell}");
        }
        for (cell, number) in [("54321.0", "54321"), ("MYBANK", "MYBANK"), ("E", "E")] {
            assert_eq!(read(cell, plain).unwrap(), number);
        }
        for cell in
            ["1.2E+10", "1,2e10", "12025550100", "-856", "#NAME?", "54,321", "07700900123", "+12"]
        {
            assert!(read(cell, plain).is_err(), "{cell}");
        }
        let (plus, us) = (
            Spelling { add_plus: true, ..plain },
            Spelling { country: Some(Country::US), ..plain },
        );
        for (cell, spelling) in
            [("12025550100.00", plus), ("12025550100", us), ("(202) 555-0100", us)]
        {
            assert_eq!(read(cell, spelling).unwrap(), "+12025550100", "{cell}");
        }
    }

    #[test]
    fn a_date_is_read_in_any_spelling_that_has_one_meaning() {
        let midnight = "2026-01-31T00:00:00Z".parse();
        for cell in [
            "2026-01-31",
            "2026/1/31",
            "31.01.2026",
            "1/31/26",
            "31/01/2026 00:00",
            "31-JAN-26",
            "January 31, 2026 12:00 AM",
            "2026-01-31T00:00:00",
            "2026-01-31 01:00:00+01:00",
        ] {
            assert_eq!(time(cell, None), midnight, "{cell}");
        }
        for cell in ["01/02/2026", "46053", "2026-02-30", "Jan 2026", "2026-01-31 25:00"] {
            assert!(time(cell, None).is_err(), "{cell}");
        }
        assert_eq!(time("01/02/2026", Some(DateOrder::Dmy)), time("2026-02-01", None));
        assert!(time("31/01/2026", Some(DateOrder::Mdy)).is_err());
    }
}
