//! Reading the files that people type, and writing text that is safe to show.

use std::{borrow::Cow, fmt::Write};

/// Whether a terminal would act on `c` rather than show it: control characters, and the marks
/// that reorder text.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `bytes` as they are if harmless, else quoted the way git quotes a path.
pub(crate) fn quote_if_needed(bytes: &[u8]) -> Cow<'_, str> {
    let needs_escape = |c| is_unprintable(c) || c == '"' || c == '\\';
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(needs_escape)
    {
        return text.into();
    }
    fn octal(out: &mut String, bytes: &[u8]) {
        for byte in bytes {
            let _ = write!(out, "\\{byte:03o}"); // Writing to a string cannot fail.
        }
    }
    let mut out = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' => out.extend(['\\', c]),
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                '\t' => out.push_str("\\t"),
                c if is_unprintable(c) => octal(&mut out, c.encode_utf8(&mut [0; 4]).as_bytes()),
                c => out.push(c),
            }
        }
        octal(&mut out, chunk.invalid());
    }
    out.push('"');
    out.into()
}

/// Drops a byte-order mark, and converts from UTF-16 if the mark says so.
pub(crate) fn without_bom(bytes: &[u8]) -> Cow<'_, [u8]> {
    let from_utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        Cow::Owned(String::from_utf16_lossy(&units).into_bytes())
    };
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.into(),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => bytes.into(),
    }
}

/// The first line of `text`, cut to `limit` characters.
pub(crate) fn headline(text: &str, limit: usize) -> String {
    let text = text.trim();
    let line: String = text.lines().next().unwrap_or_default().chars().take(limit).collect();
    if line.len() < text.len() { line + "…" } else { line }
}

/// The start of an id that an agent has made up, which is enough to name its session. A name that a
/// person has chosen stays whole.
pub fn short_session_id(id: &str) -> &str {
    let is_uuid = id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.is_ascii();
    // An id that starts with its time needs all the digits of that time.
    let length = match id.as_bytes() {
        bytes if is_uuid && bytes[14] == b'7' => 13,
        _ if is_uuid => 8,
        _ if id.starts_with("ses_") && id.len() == 30 && id.is_ascii() => 16,
        _ => id.len(),
    };
    &id[..length]
}

/// Whether `bytes` are the file whose text an agent has reported. Agents report text as they
/// decoded it, so carriage returns and a byte order mark do not count.
pub(crate) fn is_same_text(bytes: &[u8], reported: &str) -> bool {
    let plain = |text: &str| text.replace(['\r', '\u{feff}'], "");
    plain(&String::from_utf8_lossy(bytes)) == plain(reported)
}

/// The first few of `items` in a row, and how many more there are.
pub(crate) fn name_some(items: &[impl std::fmt::Display]) -> String {
    const MOST_NAMED: usize = 5;
    let named: Vec<String> = items.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    match items.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// A byte count in binary units, such as `1.5 MiB`.
pub fn format_size(bytes: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
    match units.into_iter().find(|(_, shift)| bytes >> shift > 0) {
        None => format!("{bytes} B"),
        Some((unit, shift)) if bytes.is_multiple_of(1 << shift) => {
            format!("{} {unit}", bytes >> shift)
        }
        Some((unit, shift)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_hides_every_control_and_keeps_letters() {
        assert_eq!(quote_if_needed("日本 語".as_bytes()), "日本 語");
        assert_eq!(quote_if_needed(b"a\x1b[2J\n\xff"), r#""a\033[2J\n\377""#);
        assert_eq!(quote_if_needed("\u{9b}\u{202e}".as_bytes()), r#""\302\233\342\200\256""#);
    }

    #[test]
    fn byte_order_marks_are_read() {
        for bytes in [&b"\xef\xbb\xbfa"[..], b"\xff\xfea\0", b"\xfe\xff\0a", b"a"] {
            assert_eq!(&*without_bom(bytes), b"a");
        }
    }
}
