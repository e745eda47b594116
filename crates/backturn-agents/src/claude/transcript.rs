//! Claude Code's transcript: a tree of records among other lines. The conversation is the way
//! from the root to the leaf, and the tool results that hang off it.

use std::{
    collections::{HashMap, HashSet},
    fs,
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
};

use backturn_core::{Cut, Forked, Result, RewindPoint, Role};
use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    jsonl::{self, Draft, each_line, unrecognised},
    reading::{Reading, call_text, framed, text_of},
};

/// The small fields of a line.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Head {
    r#type: String,
    subtype: Option<String>,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    logical_parent_uuid: Option<String>,
    is_sidechain: bool,
    prompt_id: Option<String>,
    turn_prompt_id: Option<String>,
    leaf_uuid: Option<String>,
    explicit: bool,
}

impl Head {
    fn of(line: &[u8]) -> Self {
        jsonl::parse(line).unwrap_or_default()
    }

    fn is_result(&self, line: &[u8]) -> bool {
        self.r#type == "user" && line.contains_str("\"tool_result\"")
    }
}

/// The shape of the tree. Ids are kept as hashes, so that a long transcript takes little memory.
#[derive(Default)]
struct Outline {
    hasher: RandomState,
    parents: HashMap<u64, Option<u64>>,
    leaf: Option<String>,
    /// The prompt's offset, and its record.
    prompt: Option<(u64, Head)>,
    /// The offset after which lines were not seen.
    end: u64,
}

impl Outline {
    fn of(path: &Path, key: Option<&str>) -> Result<Self> {
        let mut outline =
            Self { end: path.metadata().map_or(0, |file| file.len()), ..Self::default() };
        let mut second_best = None;
        each_line(path, outline.end, |offset, line| {
            let head = Head::of(line);
            if head.r#type == "last-prompt" && head.explicit {
                outline.leaf.clone_from(&head.leaf_uuid);
            }
            let Some(uuid) = head.uuid.as_ref().filter(|_| !head.is_sidechain) else {
                return Ok(());
            };
            let parent = head.parent_uuid.as_ref().or(head.logical_parent_uuid.as_ref());
            outline.parents.insert(
                outline.hasher.hash_one(uuid),
                parent.map(|id| outline.hasher.hash_one(id)),
            );
            outline.leaf = Some(uuid.clone());
            // `--fork-session` overwrites `promptId`, so that only counts where the other is missing.
            match (head.turn_prompt_id.as_deref(), head.prompt_id.as_deref()) {
                _ if head.r#type != "user" || key.is_none() => {}
                (own, _) if own == key => _ = outline.prompt.get_or_insert((offset, head)),
                (None, id) if id == key && !head.is_result(line) => {
                    _ = second_best.get_or_insert((offset, head))
                }
                _ => {}
            }
            Ok(())
        })?;
        outline.prompt = outline.prompt.or(second_best);
        if outline.parents.is_empty() {
            return Err(unrecognised(path.display(), "it has no messages"));
        }
        let parent = outline.prompt.as_ref().and_then(|(_, head)| head.parent_uuid.as_ref());
        if parent.is_some_and(|id| !outline.parents.contains_key(&outline.hasher.hash_one(id))) {
            return Err(unrecognised(path.display(), "the message before the prompt is missing"));
        }
        Ok(outline)
    }

    fn way_to_leaf(&self) -> HashSet<u64> {
        let (mut way, mut next) =
            (HashSet::new(), self.leaf.as_ref().map(|id| self.hasher.hash_one(id)));
        while let Some(id) = next.filter(|id| way.insert(*id)) {
            next = self.parents.get(&id).copied().flatten();
        }
        way
    }
}

/// The model that wrote a reply. Claude Code names its own filler replies `<synthetic>`.
fn model_of(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Record {
        message: Reply,
    }
    #[derive(Deserialize)]
    struct Reply {
        model: String,
    }
    Some(jsonl::parse::<Record>(line)?.message.model).filter(|model| !model.starts_with('<'))
}

pub(super) fn read(path: &Path, reading: &mut Reading<'_>) -> Result<()> {
    let outline = Outline::of(path, reading.key())?;
    let way = outline.way_to_leaf();
    let is_on_way = |id: &Option<String>| {
        id.as_ref().is_some_and(|id| way.contains(&outline.hasher.hash_one(id)))
    };
    reading.found = outline.prompt.is_some();
    each_line(path, outline.end, |offset, line| {
        let head = Head::of(line);
        if !(is_on_way(&head.uuid) || (is_on_way(&head.parent_uuid) && head.is_result(line))) {
            return Ok(());
        }
        if outline.prompt.as_ref().is_some_and(|(prompt, _)| *prompt == offset) {
            reading.at_prompt();
        }
        if head.subtype.as_deref() == Some("compact_boundary") {
            reading.at_compaction();
        }
        if head.r#type == "assistant" {
            reading.model.name = model_of(line).or(reading.model.name.take());
        }
        match head.r#type.as_str() {
            "user" | "assistant" if reading.skims => reading.add(Role::User, "…"),
            _ if reading.skims => {}
            _ => add_messages(&jsonl::parse(line).unwrap_or_default(), reading),
        }
        Ok(())
    })
}

fn add_messages(record: &Value, reading: &mut Reading<'_>) {
    let role = match record["type"].as_str() {
        Some("attachment") if record["attachment"]["type"] == "queued_command" => {
            return reading.add(Role::User, &text_of(&record["attachment"]["prompt"]));
        }
        Some("user") if record["isCompactSummary"] == true => Role::Summary,
        Some("user") if record["isMeta"] != true => Role::User,
        Some("assistant") => Role::Assistant,
        _ => return,
    };
    let content = &record["message"]["content"];
    reading.add(role, &text_of(content));
    for block in content.as_array().into_iter().flatten() {
        match block["type"].as_str() {
            Some("tool_use") => {
                reading.add(Role::Tool, &call_text(&block["name"], &block["input"]))
            }
            Some("tool_result") => reading.add(Role::Tool, &text_of(&block["content"])),
            _ => {}
        }
    }
}

pub(super) fn fork(path: &Path, session: &str, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
    let outline = Outline::of(path, point.key.as_deref())?;
    let (at, prompt) = outline
        .prompt
        .ok_or_else(|| unrecognised(path.display(), "the prompt has gone from it"))?;
    let new = Uuid::new_v4().to_string();
    let mut draft = Draft::new(
        path.with_file_name(format!("{new}.jsonl")),
        &["sessionId", "session_id"],
        session,
        new,
    )?;
    let added = Uuid::new_v4().to_string();
    let record = |parent: Option<&String>, fields: Value| {
        let mut record = json!({"uuid": added, "parentUuid": parent, "isSidechain": false, "timestamp": jsonl::now(), "sessionId": session});
        record
            .as_object_mut()
            .into_iter()
            .zip(fields.as_object())
            .for_each(|(record, fields)| record.extend(fields.clone()));
        record
    };
    let summary = |parent, text: &str| {
        record(
            parent,
            json!({"type": "user", "isCompactSummary": true, "message": {"role": "user", "content": framed(text)}}),
        )
    };

    let leaf = if let Cut::SummaryBefore(text) = cut {
        draft.add(&summary(None, text))?;
        each_line(path, outline.end, |offset, line| match offset.cmp(&at) {
            std::cmp::Ordering::Less => Ok(()),
            std::cmp::Ordering::Equal => {
                let mut prompt: Value = jsonl::parse(line).unwrap_or_default();
                prompt["parentUuid"] = added.as_str().into();
                draft.add(&prompt)
            }
            // The records of requests hold copies of the earlier messages.
            _ if Head::of(line).r#type.starts_with("api-request") => Ok(()),
            _ => draft.copy(line),
        })?;
        outline.leaf
    } else {
        // The queue's records come before the prompt's own, and hold its text.
        each_line(path, at, |_, line| {
            if Head::of(line).r#type == "queue-operation" { Ok(()) } else { draft.copy(line) }
        })?;
        match (cut, prompt.parent_uuid.as_ref()) {
            (Cut::SummaryAfter(text), parent) => {
                draft.add(&summary(parent, text)).map(|()| Some(added.clone()))?
            }
            (_, Some(parent)) => Some(parent.clone()),
            // A session needs a record to be resumed, and the model sees nothing of this one.
            (_, None) => {
                let note = json!({"type": "system", "subtype": "informational", "level": "info", "content": "Rewound to the start by backturn."});
                draft.add(&record(None, note)).map(|()| Some(added.clone()))?
            }
        }
    };
    // Without this, an abandoned branch may be taken for the conversation.
    draft.add(
        &json!({"type": "last-prompt", "leafUuid": leaf, "explicit": true, "sessionId": session}),
    )?;
    let forked = draft.finish()?;
    if let Some((from, to)) = backups(path).zip(forked.transcript.as_deref().and_then(backups)) {
        share_backups(&from, &to);
    }
    Ok(forked)
}

/// The folder of a session's files for Claude Code's own restore.
pub(super) fn backups(transcript: &Path) -> Option<PathBuf> {
    Some(transcript.ancestors().nth(3)?.join("file-history").join(transcript.file_stem()?))
}

/// Without them only that restore fails in the new session, which is no reason to refuse a rewind.
fn share_backups(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let copy = to.join(entry.file_name());
        let _ = fs::create_dir_all(to).and_then(|()| {
            fs::hard_link(entry.path(), &copy).or_else(|_| fs::copy(entry.path(), &copy).map(drop))
        });
    }
}
