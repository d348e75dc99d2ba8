//! Amounts as people write them, without ever passing through a float.

/// Ends the name of each field that holds an amount.
pub const SUFFIX: &str = "_micros";

pub fn parse_micros(text: &str) -> Result<i64, &'static str> {
    let text = text.strip_prefix('$').unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(whole) || !is_digits(fraction) || fraction.len() > 6 {
        return Err("expected dollars with at most six decimals, such as 20 or 0.0075");
    }
    format!("{whole}{fraction:0<6}").parse().map_err(|_| "this amount is too large")
}

pub fn show(micros: i128) -> String {
    let (sign, size) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    let fraction = format!("{:06}", size % 1_000_000);
    format!("{sign}${}.{:0<2}", size / 1_000_000, fraction.trim_end_matches('0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_exact() {
        for (text, micros) in [
            ("$0.00", 0),
            ("$0.0075", 7500),
            ("$8.20", 8_200_000),
            ("$9007199254.740993", (1 << 53) + 1),
        ] {
            assert_eq!((parse_micros(text), show(micros.into())), (Ok(micros), text.into()));
        }
        assert_eq!(show(-1), "-$0.000001");
        for text in ["", ".5", "5.", "-1", "+1", "1e3", "1,000", "0.0000001", "99999999999999"] {
            assert!(parse_micros(text).is_err(), "{text}");
        }
    }
}
