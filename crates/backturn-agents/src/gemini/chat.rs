//! Gemini CLI's chat log: a header, then messages and operations on them. It is only appended to,
//! so its start is the conversation as it was at any earlier moment.

use std::{collections::HashSet, path::Path};

use backturn_core::{Cut, Forked, Result, RewindPoint, Role};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    jsonl::{self, Draft, each_line, unrecognised},
    reading::{Reading, call_text, framed, shortened, text_of},
};

/// The small fields of a line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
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

fn header(path: &Path) -> Result<Value> {
    let header = jsonl::first_line(path)
        .filter(|header| header["sessionId"].is_string() && header["projectHash"].is_string());
    header.ok_or_else(|| {
        unrecognised(path.display(), "it does not start with the session's description")
    })
}

/// The text of a message that the user typed, as opposed to a tool's result or the CLI's briefing.
fn typed(message: &Value) -> Option<String> {
    let text = text_of(&message["content"]);
    let text = text.split("<hook_context>").next().unwrap_or_default().trim_end();
    (message["type"] == "user" && !text.is_empty() && !text.starts_with("<session_context>"))
        .then(|| text.to_owned())
}

/// The offset and the id of the prompt: the first one that is new since its hook was called. In the
/// file of that time its length tells, and in a fork of it the clock.
fn find_prompt(path: &Path, point: &RewindPoint) -> Result<Option<(u64, String)>> {
    let length = point
        .transcript
        .as_ref()
        .filter(|then| Path::new(&then.path) == path)
        .map(|then| then.length);
    let (mut seen, mut first) = (HashSet::new(), None);
    each_line(path, u64::MAX, |offset, line| {
        let head: Head = jsonl::parse(line).unwrap_or_default();
        let is_later = length
            .map_or(point.key.is_some() && head.timestamp >= point.key, |length| offset >= length);
        if let Some(id) = head.id.filter(|id| first.is_none() && seen.insert(id.clone()))
            && is_later
            && head.r#type.as_deref() == Some("user")
            && let Some(text) = typed(&jsonl::parse(line).unwrap_or_default())
        {
            // An `@file` is expanded, so only the start is sure to be as the hook saw it.
            let start = |text: &str| {
                text.trim().chars().take_while(|&c| c != '@').take(40).collect::<String>()
            };
            first = Some((start(&text) == start(&point.prompt)).then_some((offset, id)));
        }
        Ok(())
    })?;
    Ok(first.flatten())
}

/// The messages that the log's operations leave, with only what a reading needs of each.
#[derive(Default)]
struct Replay {
    messages: Vec<Replayed>,
    skims: bool,
}

struct Replayed {
    id: String,
    texts: Vec<(Role, String)>,
}

impl Replay {
    fn apply(&mut self, line: &Value) {
        let ids = |list: &Value| -> Vec<String> {
            list.as_array()
                .into_iter()
                .flatten()
                .filter_map(|id| Some(id.as_str()?.to_owned()))
                .collect()
        };
        if let Some(id) = line["$rewindTo"].as_str() {
            self.messages.truncate(self.position(id).unwrap_or(0));
        }
        if let Some(messages) = line["$set"]["messages"].as_array() {
            self.messages.clear();
            messages.iter().for_each(|message| self.put(message));
        }
        // A patch's updates only change the form in which a message is kept.
        let (removed, order) =
            (ids(&line["$patch"]["removeIds"]), ids(&line["$patch"]["orderIds"]));
        if !removed.is_empty() || !order.is_empty() {
            self.messages.retain(|message| !removed.contains(&message.id));
            self.messages
                .sort_by_cached_key(|message| order.iter().position(|id| *id == message.id));
        }
        self.put(line);
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.messages.iter().rposition(|message| message.id == id)
    }

    fn put(&mut self, message: &Value) {
        let Some(id) = message["id"].as_str() else { return };
        let mut texts = Vec::new();
        if let Some(text) = typed(message) {
            texts.push((
                if text.contains("<state_snapshot>") { Role::Summary } else { Role::User },
                text,
            ));
        } else if message["type"] == "gemini" {
            texts.push((Role::Assistant, text_of(&message["content"])));
            let calls = message["toolCalls"].as_array().into_iter().flatten();
            texts.extend(calls.map(|call| (Role::Tool, call_text(&call["name"], &call["args"]))));
        }
        let results = message["content"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|part| &part["functionResponse"]["response"]);
        texts.extend(results.filter(|result| !result.is_null()).map(|result| {
            (Role::Tool, result["output"].as_str().map_or_else(|| result.to_string(), String::from))
        }));
        for (role, text) in &mut texts {
            *text =
                if self.skims { text.chars().take(1).collect() } else { shortened(*role, text) };
        }
        let replayed = Replayed { id: id.to_owned(), texts };
        // A message is only rewritten while it is among the last.
        match self.messages.iter_mut().rev().take(256).find(|message| message.id == id) {
            Some(earlier) => *earlier = replayed,
            None => self.messages.push(replayed),
        }
    }
}

pub(super) fn read(path: &Path, reading: &mut Reading<'_>) -> Result<()> {
    header(path)?;
    let prompt = reading
        .point
        .map(|point| find_prompt(path, point))
        .transpose()?
        .flatten()
        .map(|(_, id)| id);
    reading.found = prompt.is_some();
    let mut replay = Replay { skims: reading.skims, ..Replay::default() };
    each_line(path, u64::MAX, |_, line| {
        let record: Value = jsonl::parse(line).unwrap_or_default();
        if let Some(model) = record["model"].as_str() {
            reading.model.name = Some(model.to_owned());
        }
        replay.apply(&record);
        Ok(())
    })?;
    for message in replay.messages {
        if prompt.as_ref() == Some(&message.id) {
            reading.at_prompt();
        }
        message.texts.iter().for_each(|(role, text)| reading.add(*role, text));
    }
    Ok(())
}

pub(super) fn fork(path: &Path, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
    let mut header = header(path)?;
    let (at, _) = find_prompt(path, point)?
        .ok_or_else(|| unrecognised(path.display(), "the prompt has gone from it"))?;
    let (new, now) = (Uuid::new_v4().to_string(), jsonl::now());
    let name = format!("session-{}-{}.jsonl", now[..16].replace(':', "-"), &new[..8]);
    let mut draft = Draft::new(
        path.with_file_name(name),
        &["sessionId"],
        header["sessionId"].as_str().unwrap_or_default(),
        new,
    )?;
    header["startTime"] = now.as_str().into();
    draft.add(&header)?;

    // These are dated before every prompt, so that none is ever taken for one.
    let message = |kind: &str, text: &str| json!({"id": Uuid::new_v4().to_string(), "timestamp": "1970-01-01T00:00:00.000Z", "type": kind, "content": [{"text": text}]});
    // Without the reply, the summary would be joined to the next prompt.
    let exchange =
        |summary: &str| [message("user", &framed(summary)), message("gemini", "Understood.")];
    let (mut earlier, mut has_prompt) = (HashSet::new(), false);
    let keeps_rest =
        if let Cut::SummaryBefore(summary) = cut { Some(exchange(summary)) } else { None };
    keeps_rest.iter().flatten().try_for_each(|message| draft.add(message))?;
    each_line(path, if keeps_rest.is_some() { u64::MAX } else { at }, |offset, line| {
        let head: Head = jsonl::parse(line).unwrap_or_default();
        match &keeps_rest {
            _ if offset == 0 => Ok(()),
            None => {
                has_prompt = has_prompt
                    || (head.id.is_some()
                        && typed(&jsonl::parse(line).unwrap_or_default()).is_some());
                draft.copy(line)
            }
            Some(_) if offset < at => {
                earlier.extend(head.id);
                Ok(())
            }
            Some(_) if head.id.is_some_and(|id| earlier.contains(&id)) => Ok(()),
            Some(_) if head.set.is_some_and(|set| set.messages.is_some()) => {
                Err(unrecognised(path.display(), "its messages were all replaced after the prompt"))
            }
            Some(_) => draft.copy(line),
        }
    })?;
    match cut {
        Cut::SummaryAfter(summary) => {
            exchange(summary).iter().try_for_each(|message| draft.add(message))?
        }
        // A session needs a message to be resumed, and the model is sent no thoughts.
        Cut::Before if !has_prompt => {
            let thought = json!({"subject": "backturn", "description": "Rewound to the start.", "timestamp": now});
            draft.add(&json!({"id": Uuid::new_v4().to_string(), "timestamp": now, "type": "gemini", "content": "", "thoughts": [thought]}))?;
        }
        _ => {}
    }
    draft.add(&json!({"$set": {"lastUpdated": now}}))?;
    draft.finish()
}
