//! The settings that exist, and the kinds of value that they take.

use std::fmt;

use toml_edit::Value;

use crate::{
    error::{Error, ErrorKind, Result},
    text::format_size,
};

pub(super) struct Key {
    pub name: &'static str,
    pub about: &'static str,
    pub default: fn() -> SettingValue,
}

/// Ignored files that people cannot regenerate.
const PRECIOUS: &str = ".env* *.env *.local *.local.* *.pem *.key *.p12 *.pfx *.jks *.keystore \
    id_rsa id_ecdsa id_ed25519 *.tfvars *.tfstate *.db *.db-wal *.sqlite *.sqlite-wal *.sqlite3 \
    *.sqlite3-wal";

pub(super) const INCLUDE: Key = Key {
    name: "capture.include",
    about: "Ignored files to capture anyway, as gitignore patterns",
    default: || SettingValue::Patterns(PRECIOUS.split(' ').map(String::from).collect()),
};
pub(super) const INCLUDE_MAX_SIZE: Key = Key {
    name: "capture.include_max_size",
    about: "The largest ignored file that capture.include takes",
    default: || SettingValue::Size(16 << 20),
};
pub(super) const MAX_FILE_SIZE: Key = Key {
    name: "capture.max_file_size",
    about: "Larger files are left out, and named",
    default: || SettingValue::Size(100 << 20),
};
pub(super) const MAX_FILES: Key = Key {
    name: "workspace.max_files",
    about: "A workspace with more files to capture is refused",
    default: || SettingValue::Count(2_000_000),
};
pub(super) const MAX_SIZE: Key = Key {
    name: "workspace.max_size",
    about: "A workspace with more bytes to capture is refused",
    default: || SettingValue::Size(50 << 30),
};
pub(super) const BORROW_PACKS: Key = Key {
    name: "store.borrow_packs",
    about: "Speed up the first checkpoint by linking the project's git packs for a while",
    default: || SettingValue::Flag(true),
};

pub(super) const MAX_AGE: Key = Key {
    name: "retention.max_age",
    about: "A session unused for this long is pruned, labelled checkpoints excepted",
    default: || SettingValue::Age("30 days".to_owned()),
};
pub(super) const MAX_STORE_SIZE: Key = Key {
    name: "retention.max_size",
    about: "Past this size beyond one checkpoint, a store's oldest steps go, then its oldest turns",
    default: || SettingValue::Size(5 << 30),
};
pub(super) const GIT_REFS: Key = Key {
    name: "git.refs",
    about: "Also publish each turn in the project's git, under refs/backturn/checkpoints",
    default: || SettingValue::Flag(false),
};

const fn text(name: &'static str, about: &'static str) -> Key {
    Key { name, about, default: || SettingValue::Text(String::new()) }
}

/// The front ends read the rest by name.
pub(super) const KEYS: &[Key] = &[
    INCLUDE,
    INCLUDE_MAX_SIZE,
    MAX_FILE_SIZE,
    MAX_FILES,
    MAX_SIZE,
    MAX_AGE,
    MAX_STORE_SIZE,
    BORROW_PACKS,
    text("store.path", "The folder to keep stores in; a relative one starts at the workspace"),
    GIT_REFS,
    Key {
        name: "menu.key",
        about: "What opens the menu inside `backturn start`: esc esc, ctrl- and a letter, or off",
        default: || SettingValue::Text("esc esc".to_owned()),
    },
    text("summary.command", "A shell command that reads a request on stdin and prints a summary"),
    text(
        "summary.url",
        "The base URL of a model's API, to write summaries in place of the agent's own CLI",
    ),
    Key {
        name: "summary.api",
        about: "What that URL speaks: openai or anthropic",
        default: || SettingValue::Text("openai".to_owned()),
    },
    text("summary.model", "The model that writes summaries"),
    text("summary.key_variable", "The environment variable that holds the API's key"),
    Key {
        name: "summary.timeout",
        about: "The seconds that one request for a summary may take",
        default: || SettingValue::Count(300),
    },
    Key {
        name: "summary.context",
        about: "The tokens that the model can read at once; more are summarized in parts",
        default: || SettingValue::Count(100_000),
    },
];

impl Key {
    pub(super) fn named(name: &str) -> Result<&'static Self> {
        KEYS.iter().find(|key| key.name == name).ok_or_else(|| Self::unknown(name))
    }

    pub(super) fn unknown(name: &str) -> Error {
        let names = KEYS.iter().map(|key| key.name).collect::<Vec<_>>().join(", ");
        Error::new(ErrorKind::NotFound, format!("there is no setting `{name}`"))
            .with_hint(format!("The settings are {names}."))
    }
}

/// The value of a setting. It displays as TOML.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum SettingValue {
    /// On or off.
    Flag(bool),
    /// A number of things.
    Count(u64),
    /// A number of bytes.
    Size(u64),
    /// Patterns in gitignore syntax.
    Patterns(Vec<String>),
    /// Any text; empty if it is not set.
    Text(String),
    /// A length of time, as it was written.
    Age(String),
}

impl SettingValue {
    fn expected(&self) -> &'static str {
        match self {
            Self::Flag(_) => "true or false",
            Self::Text(_) => "text in quotes",
            Self::Age(_) => "an age, such as \"30 days\", \"12 hours\" or \"forever\"",
            Self::Count(_) => "a whole number, such as 50000",
            Self::Size(_) => "a size, such as \"100 MiB\"",
            Self::Patterns(_) => "a list of patterns, such as [\".env*\", \"*.key\"]",
        }
    }

    /// Reads TOML as a value of this one's kind, or says what was expected.
    pub(super) fn read_like(&self, raw: Option<&Value>) -> Result<Self, &'static str> {
        let read = || {
            let raw = raw?;
            let whole = || u64::try_from(raw.as_integer()?).ok();
            Some(match self {
                Self::Flag(_) => Self::Flag(raw.as_bool()?),
                Self::Count(_) => Self::Count(whole()?),
                Self::Text(_) => Self::Text(raw.as_str()?.to_owned()),
                Self::Age(_) => {
                    Self::Age(raw.as_str().filter(|text| parse_age(text).is_some())?.to_owned())
                }
                Self::Size(_) => Self::Size(whole().or_else(|| parse_size(raw.as_str()?))?),
                Self::Patterns(_) => {
                    let patterns = raw.as_array()?.iter().map(|item| Some(item.as_str()?.into()));
                    Self::Patterns(patterns.collect::<Option<_>>()?)
                }
            })
        };
        read().ok_or(self.expected())
    }

    /// Like [`Self::read_like`], from words on a command line: TOML, or the bare text.
    pub(super) fn parse_like(&self, words: &[String]) -> Result<Self, &'static str> {
        let text = words.join(" ");
        self.read_like(text.parse().ok().as_ref()).or_else(|_| match self {
            Self::Patterns(_) => Ok(Self::Patterns(words.to_vec())),
            _ => self.read_like(Some(&text.into())),
        })
    }

    pub(super) fn to_toml(&self) -> Value {
        let integer = |amount: u64| i64::try_from(amount).unwrap_or(i64::MAX).into();
        match self {
            Self::Flag(flag) => (*flag).into(),
            Self::Text(text) | Self::Age(text) => text.into(),
            Self::Size(size) if parse_size(&format_size(*size)) == Some(*size) => {
                format_size(*size).into()
            }
            Self::Count(amount) | Self::Size(amount) => integer(*amount),
            Self::Patterns(patterns) => patterns.iter().collect(),
        }
    }

    pub(super) fn allows_less_than(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Size(new), Self::Size(old)) => new < old,
            (Self::Patterns(new), Self::Patterns(old)) => {
                old.iter().any(|pattern| !new.contains(pattern))
                    || new.iter().any(|pattern| pattern.starts_with('!') && !old.contains(pattern))
            }
            _ => false,
        }
    }
}

impl fmt::Display for SettingValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_toml().fmt(f)
    }
}

/// In milliseconds. A bare number is no age, since 0 could be taken for none or for all.
pub(super) fn parse_age(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let seconds = match unit.trim_start() {
        "forever" if number.is_empty() => return Some(u64::MAX),
        "s" | "second" | "seconds" => 1,
        "min" | "minute" | "minutes" => 60,
        "h" | "hour" | "hours" => 3600,
        "d" | "day" | "days" => 86_400,
        "w" | "week" | "weeks" => 7 * 86_400,
        _ => return None,
    };
    Some(number.parse::<u64>().ok()?.saturating_mul(seconds * 1000))
}

/// `10 MB` is decimal; `10 MiB` and `10M` are binary.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim();
    if !number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    let scale = match unit.as_bytes() {
        b"" | b"b" => 1.0,
        [prefix, rest @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix)? as i32 + 1;
            match rest {
                b"" | b"ib" => 1024f64.powi(power),
                b"b" => 1000f64.powi(power),
                _ => return None,
            }
        }
    };
    Some((number.parse::<f64>().ok()? * scale) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_need_a_unit() {
        assert_eq!(parse_age("30 Days"), Some(30 * 86_400_000));
        assert_eq!(parse_age("2h"), Some(7_200_000));
        assert_eq!(parse_age("forever"), Some(u64::MAX));
        for bad in ["", "0", "30", "days", "-1 day", "1.5 h", "3 m", "2 forever"] {
            assert_eq!(parse_age(bad), None, "{bad}");
        }
    }

    #[test]
    fn sizes_read_as_people_write_them() {
        assert_eq!(parse_size("100 MiB"), Some(100 << 20));
        assert_eq!(parse_size(" 1.5g "), Some(3 << 29));
        assert_eq!(parse_size("2kB"), Some(2000));
        assert_eq!(parse_size("512"), Some(512));
        for bad in ["", "MiB", "-1 MiB", "1,5 GiB", "1 XB", "1e3", "inf"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }
}
