//! Transcripts of one JSON value per line, read and written a line at a time.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use backturn_core::{Error, ErrorKind, Forked, Result};
use bstr::ByteSlice;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::conversation::CODE_ONLY_HINT;

const STAGED_PREFIX: &str = ".backturn-";
const BUFFER_SIZE: usize = 256 << 10;

pub(crate) fn cannot(verb: &str, path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {verb} the conversation {}: {cause}", path.display()))
        .with_hint(CODE_ONLY_HINT)
}

/// Parses JSON even if it is not valid Unicode. JavaScript writes half a surrogate pair where
/// it cuts a string, and serde refuses that.
pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    serde_json::from_slice(json).ok().or_else(|| serde_json::from_str(&repair_unicode(json)).ok())
}

/// Replaces invalid UTF-8, and each `\u` escape that is half a surrogate pair, with U+FFFD.
pub(crate) fn repair_unicode(json: &[u8]) -> String {
    let text = String::from_utf8_lossy(json);
    let code_unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut repaired = String::new();
    let mut rest = &*text;
    while let Some(start) = rest.find('\\') {
        repaired += &rest[..start];
        rest = &rest[start..];
        let (length, is_valid) = match code_unit(rest) {
            Some(0xd800..0xdc00) if matches!(code_unit(&rest[6..]), Some(0xdc00..0xe000)) => {
                (12, true)
            }
            Some(0xd800..0xe000) => (6, false),
            _ => (rest.ceil_char_boundary(2), true),
        };
        repaired += if is_valid { &rest[..length] } else { "\\ufffd" };
        rest = &rest[length..];
    }
    repaired + rest
}

/// Calls `each` with the offset and the bytes of every line in the first `limit` bytes of a file.
/// A last line that is still being written is left out.
pub(crate) fn each_line(
    path: &Path,
    limit: u64,
    mut each: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let file = File::open(path).map_err(|cause| cannot("read", path, cause))?;
    let mut lines = BufReader::with_capacity(BUFFER_SIZE, file.take(limit));
    let mut line = Vec::new();
    let mut offset = 0;
    while lines.read_until(b'\n', &mut line).map_err(|cause| cannot("read", path, cause))? > 0 {
        let is_whole = line.ends_with(b"\n") || parse::<serde::de::IgnoredAny>(&line).is_some();
        if is_whole && !line.trim_ascii().is_empty() {
            each(offset, line.trim_ascii())?;
        }
        offset += line.len() as u64;
        line.clear();
    }
    Ok(())
}

pub(crate) fn first_line(path: &Path) -> Option<Value> {
    let mut line = Vec::new();
    BufReader::new(File::open(path).ok()?.take(16 << 20)).read_until(b'\n', &mut line).ok()?;
    parse(&line)
}

/// A fork's transcript while it is written, under a temporary name that no agent reads.
pub(crate) struct StagedTranscript {
    out: BufWriter<NamedTempFile>,
    path: PathBuf,
    /// The fields that hold the session's id.
    id_fields: &'static [&'static str],
    /// The ids to replace, as JSON strings with their quotes.
    old_ids: Vec<String>,
    /// Other texts to replace, wherever they are in a line.
    replacements: Vec<(String, String)>,
    pub session: String,
}

impl StagedTranscript {
    /// Starts the transcript that will be at `path`. Its lines get `session` in place of `old_id`.
    pub(crate) fn new(
        path: PathBuf,
        id_fields: &'static [&'static str],
        old_id: &str,
        session: String,
    ) -> Result<Self> {
        let create = || {
            let dir = path.parent().unwrap_or(&path);
            fs::create_dir_all(dir)?;
            remove_abandoned(dir);
            tempfile::Builder::new().prefix(STAGED_PREFIX).suffix(".tmp").tempfile_in(dir)
        };
        let file = create().map_err(|cause| cannot("write", &path, cause))?;
        let mut staged = Self {
            out: BufWriter::with_capacity(BUFFER_SIZE, file),
            path,
            id_fields,
            old_ids: Vec::new(),
            replacements: Vec::new(),
            session,
        };
        staged.also_replace(old_id);
        Ok(staged)
    }

    pub(crate) fn also_replace(&mut self, old_id: &str) {
        self.old_ids.push(Value::from(old_id).to_string());
    }

    /// Makes the paths into `folder` of the session `old_id` lead into that of the new session.
    pub(crate) fn redirect_paths(&mut self, old_id: &str, folder: &str) {
        // A backslash is written twice in JSON.
        for separator in ["/", r"\\"] {
            let path = |session: &str| format!("{session}{separator}{folder}{separator}");
            self.replacements.push((path(old_id), path(&self.session)));
        }
    }

    /// Adds a line as it is, but for the session's id.
    pub(crate) fn copy(&mut self, line: &[u8]) -> Result<()> {
        let mut line = Cow::Borrowed(line);
        for (old, new) in &self.replacements {
            if line.contains_str(old) {
                line = line.replace(old, new).into();
            }
        }
        // A quote within a string is escaped, so these matches can only be whole values.
        let mut found = Vec::new();
        for id in &self.old_ids {
            for start in line.find_iter(id) {
                if last_key(&line[..start]).is_some_and(|key| self.id_fields.contains(&key)) {
                    found.push((start, start + id.len()));
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        let mut write = || {
            let mut copied = 0;
            for &(start, end) in &found {
                self.out.write_all(&line[copied..start])?;
                write!(self.out, "\"{}\"", self.session)?;
                copied = end;
            }
            self.out.write_all(&line[copied..])?;
            self.out.write_all(b"\n")
        };
        write().map_err(|cause| cannot("write", &self.path, cause))
    }

    /// Adds bytes that start a line.
    pub(crate) fn start_line(&mut self, start: &[u8]) -> Result<()> {
        self.out.write_all(start).map_err(|cause| cannot("write", &self.path, cause))
    }

    pub(crate) fn add(&mut self, record: &Value) -> Result<()> {
        self.copy(record.to_string().as_bytes())
    }

    pub(crate) fn finish(self) -> Result<Forked> {
        let keep = || {
            let file = self.out.into_inner()?;
            backturn_sys::fs::sync(file.as_file())?;
            Ok(file.keep()?.1)
        };
        let mut forked = Forked::default();
        forked.staged = Some(keep().map_err(|cause| cannot("write", &self.path, cause))?);
        forked.session = self.session;
        forked.transcript = Some(self.path);
        Ok(forked)
    }
}

/// The key, if `json` ends with a key and its colon.
fn last_key(json: &[u8]) -> Option<&str> {
    let quoted = json.trim_ascii_end().strip_suffix(b":")?.trim_ascii_end();
    let (_, key) = quoted.strip_suffix(b"\"")?.rsplit_once_str("\"")?;
    key.to_str().ok()
}

/// Removes the staged files of rewinds that were killed. One that stays only wastes space.
fn remove_abandoned(dir: &Path) {
    const ABANDONED: Duration = Duration::from_secs(7 * 24 * 60 * 60);
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry.file_name().as_encoded_bytes().starts_with(STAGED_PREFIX.as_bytes())
            && age().is_some_and(|age| age > ABANDONED)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// The time, as JavaScript writes it.
pub(crate) fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_is_read() {
        let text = |json: &str| parse::<String>(json.as_bytes());
        assert_eq!(text(r#""a\ud83d""#).unwrap(), "a\u{fffd}");
        assert_eq!(text(r#""\ude00\ud83d\ude00\\ud83d é\n""#).unwrap(), "\u{fffd}😀\\ud83d é\n");
        assert_eq!(text("\"\\"), None);
    }

    #[test]
    fn only_the_fields_that_hold_the_id_get_the_new_one() {
        let dir = tempfile::tempdir().unwrap();
        let mut staged =
            StagedTranscript::new(dir.path().join("new"), &["sessionId"], "old", "new".into())
                .unwrap();
        staged.copy(br#"{"sessionId" : "old","text":"old","quoted":"{\"sessionId\":\"old\"}","xsessionId":"old"}"#).unwrap();
        let written = fs::read_to_string(staged.finish().unwrap().staged.unwrap()).unwrap();
        assert_eq!(
            written.trim(),
            r#"{"sessionId" : "new","text":"old","quoted":"{\"sessionId\":\"old\"}","xsessionId":"old"}"#
        );
    }
}
