//! The settings that exist, and the kinds of value that they take.

use std::fmt;

use toml_edit::Value;

use super::units::{UNLIMITED_SIZE, parse_age, parse_size};
use crate::base::{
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
pub(super) const DATA: Key = Key {
    name: "capture.data",
    about: "Capture what git ignores, unless it is a dependency, build output, a cache or a log",
    default: || SettingValue::Flag(true),
};
pub(super) const DATA_MAX_SIZE: Key = Key {
    name: "capture.data_max_size",
    about: "The most bytes of such ignored data to capture, the smallest folders first",
    default: || SettingValue::Size(256 << 20),
};
pub(super) const DATA_MAX_FILES: Key = Key {
    name: "capture.data_max_files",
    about: "The most files of such ignored data to capture",
    default: || SettingValue::Count(10_000),
};
pub(super) const MAX_FILE_SIZE: Key = Key {
    name: "capture.max_file_size",
    about: "Larger files are left out, and named",
    default: || SettingValue::Size(100 << 20),
};
pub(super) const CAPTURE_GIT: Key = Key {
    name: "capture.git",
    about: "Keep git's refs, stash, index and objects with each checkpoint, for --git",
    default: || SettingValue::Flag(true),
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
    about: "Hard-link the object files of the project's git into the store, in place of copying",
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
    DATA,
    DATA_MAX_SIZE,
    DATA_MAX_FILES,
    MAX_FILE_SIZE,
    CAPTURE_GIT,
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

    /// Reads TOML as this setting's value. The error completes "the setting must be".
    pub(super) fn read(&self, raw: Option<&Value>) -> Result<SettingValue, String> {
        let value = (self.default)().read_like(raw)?;
        let has_unit =
            raw.and_then(Value::as_str).is_some_and(|text| text.contains(char::is_alphabetic));
        let is_zero = raw.and_then(Value::as_integer) == Some(0);
        // Capturing no ignored file is a real choice. For other limits, 0 may mean none or all.
        let is_meant = has_unit
            || (is_zero && [INCLUDE_MAX_SIZE.name, DATA_MAX_SIZE.name].contains(&self.name));
        match value {
            SettingValue::Size(size) if !is_meant && self.needs_unit(size) => {
                Err(format!("{}; without a unit it would be {size} bytes", value.expected()))
            }
            value => Ok(value),
        }
    }

    /// The most that a project's file may set this to, where the user's settings say `own`. A
    /// cloned project must not be able to fill the disk with the user's ignored data.
    pub(super) fn ceiling_for_project(&self, own: &SettingValue) -> Option<SettingValue> {
        const MOST_TIMES: u64 = 4;
        if ![DATA.name, DATA_MAX_SIZE.name, DATA_MAX_FILES.name].contains(&self.name) {
            return None;
        }
        Some(match *own {
            SettingValue::Size(size) => SettingValue::Size(size.saturating_mul(MOST_TIMES)),
            SettingValue::Count(count) => SettingValue::Count(count.saturating_mul(MOST_TIMES)),
            _ => own.clone(),
        })
    }

    /// Whether a bare number this small was surely meant as megabytes or gigabytes.
    fn needs_unit(&self, size: u64) -> bool {
        size < if self.name == MAX_STORE_SIZE.name { 100_000 } else { 1000 }
    }

    /// Like [`Self::read`], from words on a command line: TOML, or the bare text.
    pub(super) fn parse(&self, words: &[String]) -> Result<SettingValue, String> {
        let text = words.join(" ");
        if let Ok(value) = self.read(text.parse().ok().as_ref()) {
            return Ok(value);
        }
        match (self.default)() {
            SettingValue::Patterns(_) => Ok(SettingValue::Patterns(words.to_vec())),
            _ => self.read(Some(&text.into())),
        }
    }

    /// The TOML that [`Self::read`] reads as `value`.
    pub(super) fn write(&self, value: &SettingValue) -> Value {
        let toml = value.to_toml();
        match *value {
            SettingValue::Size(size) if toml.is_integer() && self.needs_unit(size) => {
                format!("{size} B").into()
            }
            _ => toml,
        }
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
            Self::Age(_) => {
                "an age in seconds, minutes, hours, days, weeks, months or years, such as \"30 days\", or \"forever\""
            }
            Self::Count(_) => "a whole number, such as 50000",
            Self::Size(_) => {
                "a size in B, KiB, MiB, GiB or TiB (or kB, MB, GB, TB), such as \"100 MiB\", or \"unlimited\""
            }
            Self::Patterns(_) => "a list of patterns, such as [\".env*\", \"*.key\"]",
        }
    }

    /// Reads TOML as a value of this one's kind, or says what was expected.
    fn read_like(&self, raw: Option<&Value>) -> Result<Self, &'static str> {
        let read = || {
            let raw = raw?;
            let whole = || u64::try_from(raw.as_integer()?).ok();
            Some(match self {
                Self::Flag(_) => Self::Flag(raw.as_bool()?),
                Self::Count(_) => Self::Count(whole().or_else(|| raw.as_str()?.parse().ok())?),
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

    fn to_toml(&self) -> Value {
        let integer = |amount: u64| i64::try_from(amount).unwrap_or(i64::MAX).into();
        match self {
            Self::Flag(flag) => (*flag).into(),
            Self::Text(text) | Self::Age(text) => text.into(),
            Self::Size(UNLIMITED_SIZE) => "unlimited".into(),
            Self::Size(size) if parse_size(&format_size(*size)) == Some(*size) => {
                format_size(*size).into()
            }
            Self::Count(amount) | Self::Size(amount) => integer(*amount),
            Self::Patterns(patterns) => patterns.iter().collect(),
        }
    }

    pub(super) fn allows_less_than(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Size(new), Self::Size(old)) | (Self::Count(new), Self::Count(old)) => new < old,
            (Self::Flag(new), Self::Flag(old)) => new < old,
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &Key, toml: &str) -> Result<SettingValue, String> {
        key.read(Some(&toml.parse().unwrap()))
    }

    #[test]
    fn a_bare_number_that_cannot_mean_bytes_is_refused() {
        for key in [&INCLUDE_MAX_SIZE, &MAX_FILE_SIZE, &MAX_SIZE, &MAX_STORE_SIZE] {
            for toml in ["5", "100", "'5'", "'0.5'", "1.5"] {
                assert!(read(key, toml).unwrap_err().contains("GiB"), "{} = {toml}", key.name);
            }
            assert_eq!(read(key, "'5 B'"), Ok(SettingValue::Size(5)));
            assert_eq!(read(key, "5_000_000"), Ok(SettingValue::Size(5_000_000)));
        }
        assert!(read(&MAX_STORE_SIZE, "0").is_err());
        assert!(read(&MAX_STORE_SIZE, "20000").is_err());
        assert_eq!(read(&MAX_FILE_SIZE, "1024"), Ok(SettingValue::Size(1024)));
        assert_eq!(read(&INCLUDE_MAX_SIZE, "0"), Ok(SettingValue::Size(0)));
    }

    #[test]
    fn a_count_may_be_in_quotes() {
        assert_eq!(read(&MAX_FILES, "'50000'"), Ok(SettingValue::Count(50_000)));
        assert!(read(&MAX_FILES, "'many'").is_err());
    }

    #[test]
    fn a_size_that_was_set_reads_back_the_same() {
        for size in [0, 5, 1500, 99_999, 100_001, 5 << 30, UNLIMITED_SIZE] {
            let written = MAX_STORE_SIZE.write(&SettingValue::Size(size));
            assert_eq!(MAX_STORE_SIZE.read(Some(&written)), Ok(SettingValue::Size(size)));
        }
    }
}
