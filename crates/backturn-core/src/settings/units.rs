//! Sizes and ages, as people write them.

const SECOND: u64 = 1000;
const DAY: u64 = 86_400 * SECOND;

/// The size that stands for no limit. It is the largest number that TOML can hold.
pub(super) const UNLIMITED_SIZE: u64 = i64::MAX as u64;

/// An age in milliseconds: one or more amounts with units, as in `1.5 days` or `1h 30min`.
/// A bare number is no age, and neither is `3m`, which may be minutes or months.
pub(super) fn parse_age(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    if matches!(text.as_str(), "forever" | "never" | "unlimited") {
        return Some(u64::MAX);
    }
    let mut rest = text.as_str();
    let mut total: u64 = 0;
    loop {
        let (number, after_number) = rest.split_at(rest.find(char::is_alphabetic)?);
        let unit_length = after_number.find(|c: char| !c.is_alphabetic());
        let (unit, after_unit) = after_number.split_at(unit_length.unwrap_or(after_number.len()));
        let milliseconds = parse_number(number)? * milliseconds_in(unit)? as f64;
        total = total.saturating_add(milliseconds as u64);
        if after_unit.is_empty() {
            return Some(total);
        }
        rest = after_unit;
    }
}

fn milliseconds_in(unit: &str) -> Option<u64> {
    Some(match unit {
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "min" | "mins" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600 * SECOND,
        "d" | "day" | "days" => DAY,
        "w" | "wk" | "wks" | "week" | "weeks" => 7 * DAY,
        "mo" | "mos" | "month" | "months" => 30 * DAY,
        "y" | "yr" | "yrs" | "year" | "years" => 365 * DAY,
        _ => return None,
    })
}

/// A size in bytes. `10 MB` is decimal; `10 MiB` and `10M` are binary.
pub(super) fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    if text == "unlimited" {
        return Some(UNLIMITED_SIZE);
    }
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    Some((parse_number(number)? * bytes_in(unit)? as f64) as u64)
}

fn bytes_in(unit: &str) -> Option<u64> {
    Some(match unit {
        "" | "b" | "byte" | "bytes" => 1,
        "kb" | "kilobyte" | "kilobytes" => 1000,
        "mb" | "megabyte" | "megabytes" => 1000_u64.pow(2),
        "gb" | "gigabyte" | "gigabytes" => 1000_u64.pow(3),
        "tb" | "terabyte" | "terabytes" => 1000_u64.pow(4),
        "k" | "ki" | "kib" | "kibibyte" | "kibibytes" => 1 << 10,
        "m" | "mi" | "mib" | "mebibyte" | "mebibytes" => 1 << 20,
        "g" | "gi" | "gib" | "gibibyte" | "gibibytes" => 1 << 30,
        "t" | "ti" | "tib" | "tebibyte" | "tebibytes" => 1 << 40,
        _ => return None,
    })
}

/// Commas are refused, since `1,500` is one and a half in much of the world.
fn parse_number(text: &str) -> Option<f64> {
    let digits = text.trim().replace('_', "");
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    digits.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_read_as_people_write_them() {
        let cases = [
            ("30 Days", 30 * DAY),
            ("2h", 7_200_000),
            ("0s", 0),
            ("1.5 h", 5_400_000),
            ("1h30min", 5_400_000),
            ("1 week 2 days", 9 * DAY),
            ("3 months", 90 * DAY),
            ("3\u{a0}mo", 90 * DAY),
            ("1 year", 365 * DAY),
            ("forever", u64::MAX),
            ("Never", u64::MAX),
            ("99999999999999999999 years 1 day", u64::MAX),
        ];
        for (text, milliseconds) in cases {
            assert_eq!(parse_age(text), Some(milliseconds), "{text}");
        }
    }

    #[test]
    fn ages_need_a_unit_with_one_meaning() {
        for bad in ["", "0", "30", "days", "-1 day", "1,5 h", "3 m", "3M", "2 forever", "1h 30"] {
            assert_eq!(parse_age(bad), None, "{bad}");
        }
    }

    #[test]
    fn sizes_read_as_people_write_them() {
        let cases = [
            ("100 MiB", 100 << 20),
            (" 1.5g ", 3 << 29),
            ("2kB", 2000),
            ("512", 512),
            ("512 bytes", 512),
            ("5Gi", 5 << 30),
            ("2 Gigabytes", 2_000_000_000),
            ("10_000 MB", 10_000_000_000),
            ("unlimited", UNLIMITED_SIZE),
        ];
        for (text, bytes) in cases {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for bad in ["", "MiB", "-1 MiB", "1,5 GiB", "1 XB", "1e3", "inf", "1.2.3 GB"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }
}
