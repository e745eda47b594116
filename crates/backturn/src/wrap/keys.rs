//! Telling keys apart in what a terminal sends, in the old encoding, kitty's and xterm's.

use std::time::{Duration, Instant};

use backturn_core::ErrorKind;

use crate::failure::{Failure, Result};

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
pub(super) struct Trigger {
    /// `Escape` means twice.
    key: Option<Key>,
    armed: Option<Instant>,
    in_paste: bool,
}

impl Trigger {
    pub(super) fn parse(setting: &str) -> Result<Self> {
        let words: Vec<String> = setting
            .split([' ', '-', '+'])
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect();
        let key = match words.iter().map(String::as_bytes).collect::<Vec<_>>()[..] {
            [b"off"] => None,
            [b"esc", b"esc"] => Some(Key::Escape),
            // The others are Backspace, Tab and Enter.
            [b"ctrl", &[letter @ b'a'..=b'z']] if !b"hijm".contains(&letter) => {
                Some(Key::Control(letter))
            }
            _ => {
                let hint = "Set it to \"esc esc\", to ctrl- and a letter other than h, i, j and m, or to off.";
                return Err(Failure::of_kind(
                    ErrorKind::Settings,
                    format!("`menu.key` cannot be \"{setting}\""),
                    Some(hint),
                ));
            }
        };
        Ok(Self { key, ..Self::default() })
    }

    pub(super) fn is_armed(&self) -> bool {
        self.armed.is_some()
    }

    /// Whether `key` opens the menu. The program must be idle at the first of two presses, since
    /// that press may itself make it redraw.
    pub(super) fn fires(&mut self, key: &Key, is_idle: impl FnOnce() -> bool) -> bool {
        if *key == Key::Report {
            return false;
        }
        let was_armed = self.armed.take().is_some_and(|since| since.elapsed() < DOUBLE_PRESS);
        let is_own = self.key.as_ref() == Some(key);
        if is_own && was_armed {
            return true;
        }
        // It is asked at every press that may interrupt, so that it learns of those.
        let is_ready = matches!(key, Key::Escape | Key::Control(_)) && is_idle() && is_own;
        self.armed = (is_ready && *key == Key::Escape).then(Instant::now);
        is_ready && *key != Key::Escape
    }

    /// The keys in `bytes`, each with its own.
    pub(super) fn split<'a>(&mut self, mut bytes: &'a [u8]) -> Vec<(Key, &'a [u8])> {
        let mut keys = Vec::new();
        while !bytes.is_empty() {
            let text = || {
                bytes
                    .iter()
                    .position(|&byte| {
                        byte == 0x1b || (!self.in_paste && (byte < b' ' || byte == 0x7f))
                    })
                    .unwrap_or(bytes.len())
            };
            let (key, length) = match bytes {
                [0x1b, b'[', rest @ ..] => {
                    let length = rest
                        .iter()
                        .position(|byte| (0x40..0x7f).contains(byte))
                        .map_or(rest.len(), |last| last + 1);
                    (self.sequence(&rest[..length]), 2 + length)
                }
                [0x1b, ..] if self.in_paste => (Key::Other, 1),
                [0x1b] | [0x1b, 0x1b, ..] => (Key::Escape, 1),
                [0x1b, b']' | b'P' | b'_', rest @ ..] => (
                    Key::Report,
                    2 + rest
                        .iter()
                        .position(|byte| b"\x07\\".contains(byte))
                        .map_or(rest.len(), |last| last + 1),
                ),
                [0x1b, b'O', _, ..] => (Key::Other, 3),
                [0x1b, _, ..] => (Key::Other, 2),
                _ if text() > 0 => (Key::Text(bytes[..text()].to_vec()), text()),
                [b'\r' | b'\n', ..] => (Key::Enter, 1),
                [0x7f | 0x08, ..] => (Key::Backspace, 1),
                [control @ 1..=26, ..] => (Key::Control(b'a' + control - 1), 1),
                _ => (Key::Other, 1),
            };
            keys.push((key, &bytes[..length]));
            bytes = &bytes[length..];
        }
        keys
    }

    /// What follows `ESC [`.
    fn sequence(&mut self, sequence: &[u8]) -> Key {
        let text = String::from_utf8_lossy(sequence);
        let number = |field: usize, part: usize| {
            text.trim_end_matches(['u', '~'])
                .split(';')
                .nth(field)?
                .split(':')
                .nth(part)?
                .parse::<u32>()
                .ok()
        };
        // Caps Lock and Num Lock count as modifiers too.
        let modifiers = number(1, 0).unwrap_or(1).saturating_sub(1) & !0b1100_0000;
        let code = match sequence {
            b"200~" | b"201~" => {
                self.in_paste = sequence == b"200~";
                return Key::Other;
            }
            _ if self.in_paste => return Key::Other,
            [b'<' | b'?' | b'>', ..] | [b'I' | b'O'] | [.., b'R' | b't'] => return Key::Report,
            [.., b'u'] if number(1, 1).is_some_and(|kind| kind == 3) => return Key::Report,
            [.., b'u'] => number(0, 0),
            [b'2', b'7', b';', .., b'~'] => number(2, 0),
            _ => None,
        };
        match (code.and_then(char::from_u32), modifiers) {
            (Some('\x1b'), 0) => Key::Escape,
            (Some('\r'), 0) => Key::Enter,
            (Some('\x7f'), 0) => Key::Backspace,
            (Some(letter @ 'a'..='z'), 4) => Key::Control(letter as u8),
            _ => Key::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opens(setting: &str, reads: &[&str]) -> bool {
        let mut trigger = Trigger::parse(setting).unwrap();
        reads.iter().any(|read| {
            let keys = trigger.split(read.as_bytes());
            assert_eq!(
                keys.iter().flat_map(|(_, bytes)| bytes.to_vec()).collect::<Vec<_>>(),
                read.as_bytes()
            );
            keys.iter().any(|(key, _)| trigger.fires(key, || true))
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
        assert!(Trigger::parse("ctrl-m").is_err());
    }
}
