//! A session as `opencode export` prints it and `opencode import` takes it: its description, and
//! its messages, each with its parts. It is read a message at a time.

use std::{
    fmt,
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::Path,
    sync::atomic::AtomicBool,
    time::Duration,
};

use backturn_core::{Cut, Error, Forked, Result, RewindPoint, Role};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};

use crate::{
    adapter::Source,
    jsonl::{self, refusal, unrecognised},
    process,
    reading::{Reading, call_text, framed, text_of},
};

const LIMIT: Duration = Duration::from_secs(300);
/// An id is a prefix of four characters, twelve of time, and fourteen at random.
const ORDERED: usize = 16;

pub(super) fn run(dir: &Path, arguments: &[&str]) -> Result<File> {
    let run = || {
        let mut command = process::agent_command("opencode", dir)?;
        let finished = process::run(
            command.args(arguments).arg("--pure"),
            b"",
            LIMIT,
            &AtomicBool::new(false),
        )?;
        finished.failure.map_or(Ok(finished.output), |failure| Err(io::Error::other(failure)))
    };
    run().map_err(|cause| refusal(format!("`opencode {}` failed: {cause}", arguments[0])))
}

fn cannot_write(cause: io::Error) -> Error {
    refusal(format!("cannot write the session to a temporary file: {cause}"))
}

/// Calls `each` with the session's description and one message after the other; returns the former.
fn each_message(
    source: Source<'_>,
    each: impl FnMut(&Value, Value) -> io::Result<()>,
) -> Result<Value> {
    let session = &source.conversation.session;
    let unknown = |why: &str| unrecognised(format!("opencode's session {session}"), why);
    if !session.starts_with("ses") {
        return Err(unknown("that is no id of opencode's"));
    }
    parse(BufReader::new(run(source.dir, &["export", session])?), each, unknown)
}

/// Like [`each_message`], from what `opencode export` printed.
pub(crate) fn parse(
    exported: impl BufRead,
    mut each: impl FnMut(&Value, Value) -> io::Result<()>,
    unknown: impl Fn(&str) -> Error,
) -> Result<Value> {
    let mend = || {
        let mut mended = BufWriter::new(tempfile::tempfile()?);
        exported
            .split(b'\n')
            .try_for_each(|line| mended.write_all(jsonl::mend(&line?).as_bytes()))?;
        let mut mended = mended.into_inner()?;
        mended.rewind().map(|()| BufReader::new(mended))
    };
    let mut reader = serde_json::Deserializer::from_reader(mend().map_err(cannot_write)?);
    let walk = Walk { info: Value::Null, each: &mut each };
    reader.deserialize_map(walk).map_err(|cause| unknown(&cause.to_string()))
}

struct Walk<'a> {
    info: Value,
    each: &'a mut dyn FnMut(&Value, Value) -> io::Result<()>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a session and its messages")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Value, A::Error> {
        let mut has_messages = false;
        while let Some(field) = fields.next_key::<String>()? {
            match field.as_str() {
                "info" => self.info = fields.next_value()?,
                "messages" if self.info["id"].is_string() => {
                    (self.info, has_messages) =
                        (fields.next_value_seed(Walk { info: self.info, each: self.each })?, true);
                }
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        if has_messages { Ok(self.info) } else { Err(de::Error::missing_field("messages")) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut messages: A) -> Result<Value, A::Error> {
        while let Some(message) = messages.next_element::<Value>()? {
            let parts_are_sound =
                message["parts"].as_array().is_some_and(|parts| parts.iter().all(Value::is_object));
            if ordered(&message["info"]["id"]).is_none() || !parts_are_sound {
                return Err(de::Error::custom("a message has no id or no parts"));
            }
            (self.each)(&self.info, message).map_err(de::Error::custom)?;
        }
        Ok(self.info)
    }
}

/// The start of an id, which a fork by backturn keeps.
fn ordered(id: &Value) -> Option<&str> {
    id.as_str()?.get(..ORDERED)
}

fn is_prompt(message: &Value, key: Option<&str>) -> bool {
    message["info"]["role"] == "user"
        && ordered(&message["info"]["id"]) == key.and_then(|key| key.get(..ORDERED))
}

/// opencode's own `/undo` leaves messages in place until the next prompt.
fn is_undone(info: &Value, message: &Value) -> bool {
    ordered(&info["revert"]["messageID"])
        .is_some_and(|first| ordered(&message["info"]["id"]) >= Some(first))
}

pub(super) fn read(source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
    let read = each_message(source, |info, message| {
        reading.found |= is_prompt(&message, reading.key());
        if is_undone(info, &message) {
            return Ok(());
        }
        if is_prompt(&message, reading.key()) {
            reading.at_prompt();
        }
        let model = &message["info"]["model"];
        if let (Some(provider), Some(name)) =
            (model["providerID"].as_str(), model["modelID"].as_str())
        {
            reading.model.provider = Some(provider.to_owned());
            reading.model.name = Some(name.to_owned());
        }
        let role = match &message["info"] {
            info if info["role"] == "user" => Role::User,
            info if info["summary"] == true => Role::Summary,
            _ => Role::Assistant,
        };
        for part in message["parts"].as_array().into_iter().flatten() {
            match part["type"].as_str() {
                Some("compaction") => reading.at_compaction(),
                Some("text") if part["synthetic"] != true => {
                    reading.add(role, &text_of(&part["text"]))
                }
                Some("tool") => {
                    reading.add(Role::Tool, &call_text(&part["tool"], &part["state"]["input"]));
                    reading.add(
                        Role::Tool,
                        &(text_of(&part["state"]["output"]) + &text_of(&part["state"]["error"])),
                    );
                }
                _ => {}
            }
        }
        Ok(())
    });
    read.map(drop)
}

/// Gives everything a new id that sorts as the old one did.
struct Renamer {
    session: String,
    hasher: RandomState,
}

impl Renamer {
    fn rename(&self, record: &mut Value) {
        for field in ["id", "messageID", "parentID", "tail_start_id"] {
            if let Some(start) = ordered(&record[field]) {
                record[field] =
                    format!("{start}{:014x}", self.hasher.hash_one(record[field].as_str()) >> 8)
                        .into();
            }
        }
        record["sessionID"] = self.session.as_str().into();
    }
}

/// A message with `summary`, that sorts just before `prompt` and has its model.
fn summary_message(prompt: &Value, summary: &str) -> Value {
    let mut info = prompt["info"].clone();
    let time = ordered(&info["id"])
        .and_then(|start| u64::from_str_radix(start.get(4..)?, 16).ok())
        .unwrap_or(1)
        .saturating_sub(1);
    info["id"] = format!("msg_{time:012x}summary").into();
    info["time"] =
        json!({"created": info["time"]["created"].as_u64().unwrap_or(1).saturating_sub(1)});
    let part = json!({"type": "text", "text": framed(summary), "id": format!("prt_{time:012x}summary"), "messageID": info["id"]});
    json!({"info": info, "parts": [part]})
}

pub(super) fn fork(source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
    // Sessions sort newest first.
    let now = jiff::Timestamp::now().as_millisecond();
    let random: String = std::iter::repeat_with(fastrand::alphanumeric).take(14).collect();
    let renamer = Renamer {
        session: format!("ses_{:012x}{random}", !(now << 12) & 0xffff_ffff_ffff),
        hasher: RandomState::new(),
    };

    let file = tempfile::Builder::new().suffix(".json").tempfile().map_err(cannot_write)?;
    let (mut out, mut separator, mut reached) = (BufWriter::new(file.as_file()), "", false);
    write!(out, "{{\"messages\":[").map_err(cannot_write)?;
    let mut add = |mut message: Value| {
        renamer.rename(&mut message["info"]);
        message["parts"].as_array_mut().into_iter().flatten().for_each(|part| renamer.rename(part));
        write!(out, "{}{message}", std::mem::replace(&mut separator, ","))
    };
    let mut info = each_message(source, |info, message| {
        if !reached && is_prompt(&message, point.key.as_deref()) {
            reached = true;
            if let Cut::SummaryAfter(summary) | Cut::SummaryBefore(summary) = cut {
                add(summary_message(&message, summary))?;
            }
        }
        let stays = if matches!(cut, Cut::SummaryBefore(_)) {
            reached && !is_undone(info, &message)
        } else {
            !reached
        };
        if stays { add(message) } else { Ok(()) }
    })?;
    if !reached {
        return Err(unrecognised(
            format!("opencode's session {}", source.conversation.session),
            "the prompt has gone from it",
        ));
    }
    (info["id"], info["time"]) =
        (renamer.session.as_str().into(), json!({"created": now, "updated": now}));
    info.as_object_mut()
        .into_iter()
        .for_each(|info| info.retain(|field, _| !matches!(field.as_str(), "revert" | "share")));
    write!(out, "],\"info\":{info}}}").and_then(|()| out.flush()).map_err(cannot_write)?;

    // The session will belong to the folder in which it is imported.
    let dir = info["directory"]
        .as_str()
        .map(Path::new)
        .filter(|dir| dir.starts_with(source.dir) && dir.is_dir());
    let said = run(dir.unwrap_or(source.dir), &["import", &file.path().to_string_lossy()])?;
    if !io::read_to_string(said).is_ok_and(|said| said.contains(&renamer.session)) {
        return Err(refusal("`opencode import` did not take the new session".to_owned()));
    }
    let mut forked = Forked::default();
    forked.session = renamer.session;
    Ok(forked)
}
