//! Telling keys apart in what a terminal sends, in the old encoding, kitty's and xterm's.

use std::time::{Duration, Instant};

use backturn_core::ErrorKind;

use crate::failure::{Failure, Result};

const ESC: u8 = 0x1b;
const DELETE: u8 = 0x7f;
const DOUBLE_PRESS: Duration = Duration::from_millis(600);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Key {
    Escape,
    Enter,
    Backspace,
    Control(u8),
    /// Typed or pasted.
    Text(Vec<u8>),
    /// A key's release, the mouse, the focus, or the answer to a query.
    Report,
    Other,
}

/// Watches for the menu's key.
#[derive(Default)]
pub(super) struct MenuKey {
    /// `None` if the menu has no key. `Escape` must be pressed twice.
    key: Option<Key>,
    /// When the first of two presses came.
    first_press: Option<Instant>,
    in_paste: bool,
}

impl MenuKey {
    pub(super) fn parse(setting: &str) -> Result<Self> {
        let words: Vec<String> = setting
            .split([' ', '-', '+'])
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect();
        let key = match words.iter().map(String::as_bytes).collect::<Vec<_>>()[..] {
            [b"off"] => None,
            [b"esc", b"esc"] => Some(Key::Escape),
            // With h, i, j and m, Ctrl sends the same byte as Backspace, Tab or Enter.
            [b"ctrl", &[letter @ b'a'..=b'z']] if !b"hijm".contains(&letter) => {
                Some(Key::Control(letter))
            }
            _ => {
                let hint = "Set it to \"esc esc\", to ctrl- and a letter other than \
                    h, i, j and m, or to off.";
                return Err(Failure::of_kind(
                    ErrorKind::Settings,
                    format!("`menu.key` cannot be \"{setting}\""),
                    Some(hint),
                ));
            }
        };
        Ok(Self { key, ..Self::default() })
    }

    pub(super) fn awaits_second_press(&self) -> bool {
        self.first_press.is_some()
    }

    /// Whether `key` opens the menu. The program must be idle at the first of two presses, since
    /// that press may itself make it redraw.
    pub(super) fn opens_menu(&mut self, key: &Key, is_idle: impl FnOnce() -> bool) -> bool {
        if *key == Key::Report {
            return false;
        }
        let is_second_press =
            self.first_press.take().is_some_and(|since| since.elapsed() < DOUBLE_PRESS);
        let is_menu_key = self.key.as_ref() == Some(key);
        if is_menu_key && is_second_press {
            return true;
        }
        // `is_idle` is called at every key that may interrupt, so that it learns of those.
        // Its answer only matters for the menu's key.

        let is_ready = matches!(key, Key::Escape | Key::Control(_)) && is_idle() && is_menu_key;
        self.first_press = (is_ready && *key == Key::Escape).then(Instant::now);
        is_ready && *key != Key::Escape
    }

    /// Splits `bytes` into keys, each with the bytes that encode it.
    pub(super) fn decode<'a>(&mut self, mut bytes: &'a [u8]) -> Vec<(Key, &'a [u8])> {
        let mut keys = Vec::new();
        while !bytes.is_empty() {
            let (key, length) = self.first_key(bytes);
            keys.push((key, &bytes[..length]));
            bytes = &bytes[length..];
        }
        keys
    }

    /// The key that `bytes` start with, and its length.
    fn first_key(&mut self, bytes: &[u8]) -> (Key, usize) {
        let is_control = |byte: u8| byte < b' ' || byte == DELETE;
        let ends_text = |&byte: &u8| byte == ESC || (!self.in_paste && is_control(byte));
        let text_length = bytes.iter().position(ends_text).unwrap_or(bytes.len());
        match bytes {
            _ if text_length > 0 => (Key::Text(bytes[..text_length].to_vec()), text_length),
            [ESC, b'[', rest @ ..] => {
                let length = length_through(rest, |byte| (0x40..DELETE).contains(byte));
                (self.control_sequence(&rest[..length]), 2 + length)
            }
            [ESC, ..] if self.in_paste => (Key::Other, 1),
            [ESC] | [ESC, ESC, ..] => (Key::Escape, 1),
            // The terminal answers a query with a string that ends in BEL or in `ESC \`.
            [ESC, b']' | b'P' | b'_', rest @ ..] => {
                (Key::Report, 2 + length_through(rest, |byte| b"\x07\\".contains(byte)))
            }
            [ESC, b'O', _, ..] => (Key::Other, 3),
            [ESC, _, ..] => (Key::Other, 2),
            [b'\r' | b'\n', ..] => (Key::Enter, 1),
            [DELETE | 0x08, ..] => (Key::Backspace, 1),
            [control @ 1..=26, ..] => (Key::Control(b'a' + control - 1), 1),
            _ => (Key::Other, 1),
        }
    }

    /// The key for a control sequence, given what follows its `ESC [`.
    fn control_sequence(&mut self, sequence: &[u8]) -> Key {
        const CTRL: u32 = 4;
        const KEY_RELEASE: u32 = 3;
        let text = String::from_utf8_lossy(sequence);
        // Fields are separated by semicolons, and the parts of a field by colons.
        let number = |field: usize, part: usize| {
            let field = text.trim_end_matches(['u', '~']).split(';').nth(field)?;
            field.split(':').nth(part)?.parse::<u32>().ok()
        };
        // The top two bits are Caps Lock and Num Lock, which do not change the key.
        let modifiers = number(1, 0).unwrap_or(1).saturating_sub(1) & !0b1100_0000;
        let code = match sequence {
            b"200~" | b"201~" => {
                self.in_paste = sequence == b"200~";
                return Key::Other;
            }
            _ if self.in_paste => return Key::Other,
            [b'<' | b'?' | b'>', ..] | [b'I' | b'O'] | [.., b'R' | b't'] => return Key::Report,
            [.., b'u'] if number(1, 1) == Some(KEY_RELEASE) => return Key::Report,
            // kitty sends `CODE;MODIFIERS u`, and xterm sends `27;MODIFIERS;CODE ~`.
            [.., b'u'] => number(0, 0),
            [b'2', b'7', b';', .., b'~'] => number(2, 0),
            _ => None,
        };
        match (code.and_then(char::from_u32), modifiers) {
            (Some('\x1b'), 0) => Key::Escape,
            (Some('\r'), 0) => Key::Enter,
            (Some('\x7f'), 0) => Key::Backspace,
            (Some(letter @ 'a'..='z'), CTRL) => Key::Control(letter as u8),
            _ => Key::Other,
        }
    }
}

/// The length of `bytes` up to and including the first byte that `is_last`, or of all of them.
fn length_through(bytes: &[u8], is_last: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().position(is_last).map_or(bytes.len(), |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opens(setting: &str, reads: &[&str]) -> bool {
        let mut menu_key = MenuKey::parse(setting).unwrap();
        reads.iter().any(|read| {
            let keys = menu_key.decode(read.as_bytes());
            assert_eq!(
                keys.iter().flat_map(|(_, bytes)| bytes.to_vec()).collect::<Vec<_>>(),
                read.as_bytes()
            );
            keys.iter().any(|(key, _)| menu_key.opens_menu(key, || true))
        })
    }

    #[test]
    fn the_key_is_known_in_every_encoding_and_in_nothing_else() {
        for reads in [
            &["\x1b", "\x1b"][..],
            &["\x1b\x1b"],
            &["\x1b[27u", "\x1b[27;1:3u", "\x1b[<35;1;1M", "\x1b[27;129:1u"],
            &["\x1b[27;1;27~\x1b[27;1;27~"],
        ] {
            assert!(
                opens("esc esc", reads) && !opens("off", reads) && !opens("ctrl-g", reads),
                "{reads:?}"
            );
        }
        for reads in [
            &["\x1b"][..],
            &["\x1b", "a", "\x1b"],
            &["\x1b\x1b[A"],
            &["\x1b[200~\x1b\x1b", "\x1b\x1b[201~"],
            &["\x1b[27u\x1b[27;1:3u"],
            &["\x1b[27;5u\x1b[27;5u"],
            &["\x1b["],
        ] {
            assert!(!opens("esc esc", reads), "{reads:?}");
        }
        assert!(
            opens("Ctrl+G", &["\x07"])
                && opens("ctrl-g", &["\x1b[103;5u"])
                && !opens("ctrl-g", &["\x1b]11;rgb:0/0/0\x07"])
        );
        assert!(MenuKey::parse("ctrl-m").is_err());
    }
}
