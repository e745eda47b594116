//! Transcripts of one JSON value per line, read and written a line at a time.

use std::{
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

use crate::adapter::Source;

const STAGED_PREFIX: &str = ".backturn-";
const CODE_ONLY: &str = "Nothing was changed. `rewind TURN --code` still takes the files back.";

/// The refusal for a conversation that cannot be forked as it is.
pub(crate) fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Refused, message).with_hint(CODE_ONLY)
}

pub(crate) fn unrecognised(what: impl std::fmt::Display, why: &str) -> Error {
    refusal(format!(
        "the conversation in {what} has a shape that this backturn does not know: {why}"
    ))
}

fn cannot(verb: &str, path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {verb} the conversation {}: {cause}", path.display()))
        .with_hint(CODE_ONLY)
}

impl<'a> Source<'a> {
    pub(crate) fn transcript(&self) -> Result<&'a Path> {
        let session = &self.conversation.session;
        let path = self.conversation.transcript.as_deref();
        let path = path.ok_or_else(|| {
            refusal(format!("the agent never said where it keeps session {session}"))
        })?;
        if path.is_file() {
            Ok(path)
        } else {
            Err(refusal(format!("the conversation {} is gone", path.display())))
        }
    }
}

/// JavaScript writes half a surrogate pair where it cuts a string, and serde refuses that.
pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    serde_json::from_slice(json).ok().or_else(|| serde_json::from_str(&mend(json)).ok())
}

/// Replaces whatever is not Unicode.
pub(crate) fn mend(json: &[u8]) -> String {
    let text = String::from_utf8_lossy(json);
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::new(), &*text);
    while let Some(start) = rest.find('\\') {
        mended += &rest[..start];
        rest = &rest[start..];
        let (length, is_whole) = match unit(rest) {
            Some(0xd800..0xdc00) if matches!(unit(&rest[6..]), Some(0xdc00..0xe000)) => (12, true),
            Some(0xd800..0xe000) => (6, false),
            _ => (rest.ceil_char_boundary(2), true),
        };
        mended += if is_whole { &rest[..length] } else { "\\ufffd" };
        rest = &rest[length..];
    }
    mended + rest
}

/// Calls `each` with the offset and the bytes of every line in the first `limit` bytes of a file.
/// A last line that is still being written is left out.
pub(crate) fn each_line(
    path: &Path,
    limit: u64,
    mut each: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let file = File::open(path).map_err(|cause| cannot("read", path, cause))?;
    let mut lines = BufReader::with_capacity(256 << 10, file.take(limit));
    let (mut line, mut offset) = (Vec::new(), 0);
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

/// A fork's transcript, under a name that no agent reads.
pub(crate) struct Draft {
    out: BufWriter<NamedTempFile>,
    path: PathBuf,
    /// The fields that hold the session's id.
    id_fields: &'static [&'static str],
    old_ids: Vec<String>,
    pub session: String,
}

impl Draft {
    /// Its lines will have `session` in place of `old_id`, and it will be at `path`.
    pub(crate) fn new(
        path: PathBuf,
        id_fields: &'static [&'static str],
        old_id: &str,
        session: String,
    ) -> Result<Self> {
        let create = || {
            let dir = path.parent().unwrap_or(&path);
            fs::create_dir_all(dir)?;
            sweep(dir);
            tempfile::Builder::new().prefix(STAGED_PREFIX).suffix(".tmp").tempfile_in(dir)
        };
        let file = create().map_err(|cause| cannot("write", &path, cause))?;
        let mut draft = Self {
            out: BufWriter::with_capacity(256 << 10, file),
            path,
            id_fields,
            old_ids: Vec::new(),
            session,
        };
        draft.also_replace(old_id);
        Ok(draft)
    }

    pub(crate) fn also_replace(&mut self, old_id: &str) {
        self.old_ids.push(Value::from(old_id).to_string());
    }

    /// Adds a line as it is, but for the session's id.
    pub(crate) fn copy(&mut self, line: &[u8]) -> Result<()> {
        // A quote within a string is escaped, so these can only be whole values.
        let is_id = |start: usize| {
            let key = line[..start]
                .trim_ascii_end()
                .strip_suffix(b":")
                .and_then(|key| key.trim_ascii_end().strip_suffix(b"\""));
            key.is_some_and(|key| {
                self.id_fields.iter().any(|field| {
                    key.strip_suffix(field.as_bytes()).is_some_and(|rest| rest.ends_with(b"\""))
                })
            })
        };
        let found = self
            .old_ids
            .iter()
            .flat_map(|id| line.find_iter(id).map(|start| (start, start + id.len())));
        let mut found: Vec<_> = found.filter(|(start, _)| is_id(*start)).collect();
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
            file.as_file().sync_all()?;
            Ok(file.keep()?.1)
        };
        let mut forked = Forked::default();
        forked.staged = Some(keep().map_err(|cause| cannot("write", &self.path, cause))?);
        (forked.session, forked.transcript) = (self.session, Some(self.path));
        Ok(forked)
    }
}

/// Removes the drafts of rewinds that were killed. What stays only wastes space.
fn sweep(dir: &Path) {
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
        let mut draft =
            Draft::new(dir.path().join("new"), &["sessionId"], "old", "new".into()).unwrap();
        draft.copy(br#"{"sessionId" : "old","text":"old","quoted":"{\"sessionId\":\"old\"}","xsessionId":"old"}"#).unwrap();
        let written = fs::read_to_string(draft.finish().unwrap().staged.unwrap()).unwrap();
        assert_eq!(
            written.trim(),
            r#"{"sessionId" : "new","text":"old","quoted":"{\"sessionId\":\"old\"}","xsessionId":"old"}"#
        );
    }
}
