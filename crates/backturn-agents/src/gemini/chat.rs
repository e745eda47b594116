//! Gemini CLI's chat log: a description of the session, then messages and operations on them.
//! The log is only appended to, so its start is the conversation as it was at any earlier moment.

use std::{collections::HashSet, path::Path};

use backturn_core::{Cut, Forked, Result, RewindPoint, Role};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    conversation::{Conversations, Source, fork_title, unrecognised},
    hook::prompts,
    jsonl::{self, StagedTranscript, each_line},
    reading::{Reading, call_text, framed_summary, items, may_be_same_prompt, shortened, text_of},
    relocation::{Relocation, with_folder_named},
};

/// A message is only rewritten while it is among this many last ones.
const REWRITE_WINDOW: usize = 256;

pub(super) struct ChatLogs;

impl Conversations for ChatLogs {
    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        read(source.transcript()?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        fork(source.transcript()?, point, cut)
    }

    /// Gemini CLI takes over the folder whose marker names its project.
    fn place(&self, transcript: &Path, to: Relocation<'_>) -> std::io::Result<std::path::PathBuf> {
        let name = to.to.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let root = to.to.to_string_lossy();
        let mut number = 0;
        loop {
            let name = if number == 0 { name.clone() } else { format!("{name}-{number}") };
            let target = with_folder_named(transcript, 2, &name);
            let folder = target.ancestors().nth(2).unwrap_or(&target);
            let marker = folder.join(".project_root");
            if !folder.exists() {
                backturn_sys::fs::create_private_dir(folder)?;
                std::fs::write(&marker, &*root)?;
            }
            if std::fs::read_to_string(marker).is_ok_and(|owner| owner.trim() == root) {
                return Ok(target);
            }
            number += 1;
        }
    }
}

/// The small fields of a line, which can be parsed without keeping its message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct LineHeader {
    id: Option<String>,
    r#type: Option<String>,
    timestamp: Option<String>,
    #[serde(rename = "$set")]
    set: Option<Set>,
}

#[derive(Deserialize)]
struct Set {
    messages: Option<IgnoredAny>,
}

fn description(path: &Path) -> Result<Value> {
    let description = jsonl::first_line(path).filter(|description| {
        description["sessionId"].is_string() && description["projectHash"].is_string()
    });
    description.ok_or_else(|| {
        unrecognised(path.display(), "it does not start with the session's description")
    })
}

/// The text of a message that the user typed, as opposed to a tool's result or the CLI's context.
fn typed_prompt(message: &Value) -> Option<String> {
    let text = text_of(&message["content"]);
    let text = text.split("<hook_context>").next().unwrap_or_default().trim_end();
    (message["type"] == "user" && !text.is_empty() && !text.starts_with("<session_context>"))
        .then(|| text.to_owned())
}

/// A prompt in the log.
struct Prompt {
    offset: u64,
    id: String,
    text: String,
}

/// Finds the prompt of `point`: the first one that is new since its hook was called. In the file of
/// that time the file's length tells which that is, and in a fork of that file the timestamps do.
fn find_prompt(path: &Path, point: &RewindPoint) -> Result<Option<Prompt>> {
    let at_hook = point.transcript.as_ref().filter(|then| Path::new(&then.path) == path);
    let mut seen = HashSet::new();
    let mut first = None;
    each_line(path, u64::MAX, |offset, line| {
        if first.is_some() {
            return Ok(());
        }
        let header: LineHeader = jsonl::parse(line).unwrap_or_default();
        let Some(id) = header.id else { return Ok(()) };
        let is_new = seen.insert(id.clone());
        let is_after_hook = match at_hook {
            Some(transcript) => offset >= transcript.length,
            None => point.key.is_some() && header.timestamp >= point.key,
        };
        if is_new
            && is_after_hook
            && header.r#type.as_deref() == Some("user")
            && let Some(text) = typed_prompt(&jsonl::parse(line).unwrap_or_default())
        {
            first = Some(Prompt { offset, id, text });
        }
        Ok(())
    })?;
    Ok(first.filter(|prompt| may_be_same_prompt(prompts::as_typed(&prompt.text), &point.prompt)))
}

/// What a message says, with the role of each text.
fn texts_of(message: &Value) -> Vec<(Role, String)> {
    let mut texts = Vec::new();
    if let Some(text) = typed_prompt(message) {
        let role = if text.contains("<state_snapshot>") { Role::Summary } else { Role::User };
        texts.push((role, text));
    } else if message["type"] == "gemini" {
        texts.push((Role::Assistant, text_of(&message["content"])));
        for call in items(&message["toolCalls"]) {
            texts.push((Role::Tool, call_text(&call["name"], &call["args"])));
        }
    }
    for part in items(&message["content"]) {
        let result = &part["functionResponse"]["response"];
        if let Some(output) = result["output"].as_str() {
            texts.push((Role::Tool, output.to_owned()));
        } else if !result.is_null() {
            texts.push((Role::Tool, result.to_string()));
        }
    }
    texts
}

/// The messages that the log's operations leave, with only what a reading needs of each.
#[derive(Default)]
struct Replay {
    messages: Vec<Replayed>,
    skip_text: bool,
}

struct Replayed {
    id: String,
    texts: Vec<(Role, String)>,
}

impl Replay {
    fn apply(&mut self, line: &Value) {
        if let Some(id) = line["$rewindTo"].as_str() {
            self.messages.truncate(self.position(id).unwrap_or(0));
        }
        if let Some(messages) = line["$set"]["messages"].as_array() {
            self.messages.clear();
            for message in messages {
                self.put(message);
            }
        }
        // A patch's updates only change the form in which a message is kept.
        let ids = |field: &str| -> Vec<&str> {
            items(&line["$patch"][field]).iter().filter_map(Value::as_str).collect()
        };
        let removed = ids("removeIds");
        let order = ids("orderIds");
        if !removed.is_empty() || !order.is_empty() {
            self.messages.retain(|message| !removed.contains(&message.id.as_str()));
            self.messages
                .sort_by_cached_key(|message| order.iter().position(|id| *id == message.id));
        }
        self.put(line);
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.messages.iter().rposition(|message| message.id == id)
    }

    /// Adds a message, or replaces its earlier version.
    fn put(&mut self, message: &Value) {
        let Some(id) = message["id"].as_str() else { return };
        let mut texts = texts_of(message);
        for (role, text) in &mut texts {
            *text = if self.skip_text {
                text.chars().take(1).collect()
            } else {
                shortened(*role, text)
            };
        }
        let replayed = Replayed { id: id.to_owned(), texts };
        match self.messages.iter_mut().rev().take(REWRITE_WINDOW).find(|message| message.id == id) {
            Some(earlier) => *earlier = replayed,
            None => self.messages.push(replayed),
        }
    }
}

fn read(path: &Path, reading: &mut Reading<'_>) -> Result<()> {
    description(path)?;
    let prompt = match reading.point {
        Some(point) => find_prompt(path, point)?,
        None => None,
    };
    reading.found = prompt.is_some();
    let mut replay = Replay { skip_text: reading.skip_text, ..Replay::default() };
    each_line(path, u64::MAX, |_, line| {
        let record: Value = jsonl::parse(line).unwrap_or_default();
        if let Some(model) = record["model"].as_str() {
            reading.model.name = Some(model.to_owned());
        }
        replay.apply(&record);
        Ok(())
    })?;
    for message in replay.messages {
        if prompt.as_ref().is_some_and(|prompt| prompt.id == message.id) {
            reading.mark_prompt();
        }
        for (role, text) in message.texts {
            reading.add(role, &text);
        }
    }
    Ok(())
}

fn fork(path: &Path, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
    let mut description = description(path)?;
    let end = Prompt { offset: u64::MAX, id: String::new(), text: String::new() };
    let prompt = if point.is_end { Some(end) } else { find_prompt(path, point)? }
        .ok_or_else(|| unrecognised(path.display(), "the prompt has gone from it"))?;
    let session = Uuid::new_v4().to_string();
    let now = jsonl::now();
    let name = format!("session-{}-{}.jsonl", now[..16].replace(':', "-"), &session[..8]);
    let old_session = description["sessionId"].as_str().unwrap_or_default();
    let mut staged =
        StagedTranscript::new(path.with_file_name(name), &["sessionId"], old_session, session)?;
    description["startTime"] = now.as_str().into();
    staged.add(&description)?;

    if let Cut::SummaryBefore(summary) = cut {
        add_summary(&mut staged, summary)?;
        copy_from_prompt(path, &prompt, &mut staged)?;
    } else {
        let has_prompt = copy_before_prompt(path, &prompt, &mut staged)?;
        if let Cut::SummaryAfter(summary) = cut {
            add_summary(&mut staged, summary)?;
        } else if !has_prompt {
            staged.add(&placeholder(&now))?;
        }
    }
    staged.add(&json!({"$set": {"lastUpdated": now, "summary": fork_title(point, cut)}}))?;
    staged.finish()
}

/// Returns whether the copied lines hold an earlier prompt.
fn copy_before_prompt(path: &Path, prompt: &Prompt, staged: &mut StagedTranscript) -> Result<bool> {
    let mut has_prompt = false;
    each_line(path, prompt.offset, |offset, line| {
        if offset == 0 {
            return Ok(());
        }
        if !has_prompt {
            let message: Value = jsonl::parse(line).unwrap_or_default();
            has_prompt = message["id"].is_string() && typed_prompt(&message).is_some();
        }
        staged.copy(line)
    })?;
    Ok(has_prompt)
}

/// Copies the prompt and all later lines, but for new versions of earlier messages.
fn copy_from_prompt(path: &Path, prompt: &Prompt, staged: &mut StagedTranscript) -> Result<()> {
    let mut earlier_ids = HashSet::new();
    each_line(path, u64::MAX, |offset, line| {
        let header: LineHeader = jsonl::parse(line).unwrap_or_default();
        if offset < prompt.offset {
            if let Some(id) = header.id {
                earlier_ids.insert(id);
            }
            return Ok(());
        }
        if header.id.is_some_and(|id| earlier_ids.contains(&id)) {
            return Ok(());
        }
        if header.set.is_some_and(|set| set.messages.is_some()) {
            let why = "its messages were all replaced after the prompt";
            return Err(unrecognised(path.display(), why));
        }
        staged.copy(line)
    })
}

fn add_summary(staged: &mut StagedTranscript, summary: &str) -> Result<()> {
    // Without the reply, the summary would be joined to the next prompt.
    for (kind, text) in [("user", framed_summary(summary).as_str()), ("gemini", "Understood.")] {
        staged.add(&json!({
            "id": Uuid::new_v4().to_string(),
            // A date before every prompt keeps the summary from being taken for one.
            "timestamp": "1970-01-01T00:00:00.000Z",
            "type": kind,
            "content": [{"text": text}],
        }))?;
    }
    Ok(())
}

/// A session needs a message to be resumed. This one has only a thought, which no model is sent.
fn placeholder(now: &str) -> Value {
    json!({
        "id": Uuid::new_v4().to_string(),
        "timestamp": now,
        "type": "gemini",
        "content": "",
        "thoughts": [
            {"subject": "backturn", "description": "Rewound to the start.", "timestamp": now},
        ],
    })
}
