//! Copying a conversation for a fork of the workspace.
//!
//! The copy names the fork's folder wherever the original names the workspace. Otherwise the model
//! would go on editing the user's files by their full paths.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use backturn_core::{Cut, Error, ErrorKind, Forked, Result, RewindPoint, Workspace};
use bstr::ByteSlice;
use serde_json::Value;

use crate::{
    Agent,
    conversation::{Conversations, Source, conversations_of},
    jsonl,
    reading::Reading,
};

const HINT: &str = "Nothing was changed. Without --conversation, the forks get the files alone.";

/// A conversation as it stood at some point, which forks can be given.
pub struct CopyableConversation<'a> {
    /// The agent that keeps it.
    pub agent: Agent,
    conversations: &'static dyn Conversations,
    source: Source<'a>,
    point: &'a RewindPoint,
}

impl<'a> CopyableConversation<'a> {
    /// Fails if the conversation cannot be cut at `point`.
    pub fn at(workspace: &'a Workspace, point: &'a RewindPoint) -> Result<Self> {
        let refuse = |message: String| Error::new(ErrorKind::Refused, message).with_hint(HINT);
        let name = point.current.agent.as_deref();
        let reachable = name.and_then(|name| Agent::named(name).zip(conversations_of(name)));
        let Some((agent, conversations)) = reachable else {
            return Err(refuse(
                "this session has no agent whose conversation can be copied".into(),
            ));
        };
        for conversation in &point.sources {
            let source = Source { conversation, dir: workspace.root() };
            let mut reading = Reading { point: Some(point), skip_text: true, ..Reading::default() };
            conversations.read(source, &mut reading).map_err(|cause| cause.with_hint(HINT))?;
            if reading.found || point.is_end {
                return Ok(Self { agent, conversations, source, point });
            }
        }
        Err(refuse(format!("the agent's record does not have the prompt of turn {}", point.turn)))
    }

    /// Makes a session that the agent can resume in the folder `fork`, and returns its id.
    pub fn copy_for(&self, fork: &Path) -> Result<String> {
        let relocation = Relocation { from: self.source.dir, to: fork };
        Ok(self.conversations.copy(self.source, self.point, relocation)?.session)
    }
}

/// The move of a conversation from the workspace to a fork.
#[derive(Clone, Copy)]
pub(crate) struct Relocation<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
}

impl Relocation<'_> {
    /// `text` with the fork's path for each mention of the workspace's.
    pub(crate) fn in_text(&self, text: &str) -> String {
        let (from, to) = (self.from.to_string_lossy(), self.to.to_string_lossy());
        let is_in_name = |character: char| character.is_alphanumeric() || "-_".contains(character);
        let mut moved = String::new();
        let mut copied = 0;
        for (start, _) in text.match_indices(&*from) {
            let (before, after) = (&text[..start], &text[start + from.len()..]);
            let continues = after.strip_prefix('.').unwrap_or(after).starts_with(is_in_name);
            // In JSON within a string, a line may end with `\n` just before the path.
            let is_continued = before.ends_with(is_in_name) && !before.ends_with("\\n");
            if !continues && !is_continued {
                moved.extend([&text[copied..start], &to]);
                copied = start + from.len();
            }
        }
        moved + &text[copied..]
    }

    /// A model's thinking is signed by its provider, which refuses it once it is changed.
    pub(crate) fn in_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.in_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.in_json(item)),
            Value::Object(fields) => {
                let kind = fields.get("type").and_then(Value::as_str);
                if !matches!(kind, Some("thinking" | "reasoning")) {
                    fields.values_mut().for_each(|field| self.in_json(field));
                }
            }
            _ => {}
        }
    }

    /// The fork's path with a dash for all but letters and digits, as several agents name folders.
    pub(crate) fn dashed_path(&self) -> String {
        let units = self.to.to_string_lossy().encode_utf16().collect::<Vec<_>>();
        let plain = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric);
        units.into_iter().map(|unit| plain(unit).map_or('-', char::from)).collect()
    }

    /// Turns the staged transcript of `forked` into the file `target`.
    fn publish(&self, staged: &Path, target: &Path) -> Result<()> {
        let cannot_write = |cause| jsonl::cannot("write", target, cause);
        let create = || -> io::Result<_> {
            let dir = target.parent().unwrap_or(target);
            backturn_sys::fs::create_private_dir(dir)?;
            tempfile::NamedTempFile::new_in(dir)
        };
        let file = create().map_err(cannot_write)?;
        let mut out = BufWriter::new(file.as_file());
        let name = self.from.file_name().unwrap_or_default().as_encoded_bytes();
        jsonl::each_line(staged, u64::MAX, |_, line| {
            let record = line.contains_str(name).then(|| jsonl::parse::<Value>(line)).flatten();
            let written = match record {
                Some(mut record) => {
                    self.in_json(&mut record);
                    writeln!(out, "{record}")
                }
                None => out.write_all(&[line, b"\n"].concat()),
            };
            written.map_err(cannot_write)
        })?;
        out.flush().map_err(cannot_write)?;
        drop(out);
        file.persist(target).map(drop).map_err(|failure| cannot_write(failure.error))
    }
}

/// [`Conversations::copy`] for an agent that keeps a file for each session. `place` is given the path
/// that a rewind's file would have, and returns where the agent looks for it in the fork.
pub(crate) fn copy_transcript(
    conversations: &(impl Conversations + ?Sized),
    source: Source<'_>,
    point: &RewindPoint,
    relocation: Relocation<'_>,
    place: impl FnOnce(&Path) -> io::Result<PathBuf>,
) -> Result<Forked> {
    let forked = conversations.fork(source, point, &Cut::Before)?;
    let (Some(staged), Some(transcript)) = (&forked.staged, &forked.transcript) else {
        return Ok(forked);
    };
    let target = place(transcript).map_err(|cause| jsonl::cannot("write", transcript, cause));
    let published = target.and_then(|target| relocation.publish(staged, &target));
    let _ = fs::remove_file(staged); // A later rewind removes one that stays.
    published.inspect_err(|_| conversations.discard(source, &forked))?;
    Ok(forked)
}

/// `transcript`, with `name` for the folder that is `depth` levels above it.
pub(crate) fn with_folder_named(transcript: &Path, depth: usize, name: &str) -> PathBuf {
    let folder = transcript.ancestors().nth(depth).unwrap_or(transcript);
    folder.with_file_name(name).join(transcript.strip_prefix(folder).unwrap_or(transcript))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_workspaces_own_path_moves_and_never_in_signed_thinking() {
        let relocation = Relocation { from: Path::new("/w/app"), to: Path::new("/w/app-fork-1") };
        assert_eq!(
            relocation.in_text("/w/app/a, in /w/app. Not /w/apple, /w/app.old or /x/w/app"),
            "/w/app-fork-1/a, in /w/app-fork-1. Not /w/apple, /w/app.old or /x/w/app"
        );
        let thinking = json!({"type": "thinking", "thinking": "/w/app"});
        let mut record = json!({"cwd": "/w/app", "content": [thinking]});
        relocation.in_json(&mut record);
        assert_eq!(record, json!({"cwd": "/w/app-fork-1", "content": [thinking]}));
    }
}
