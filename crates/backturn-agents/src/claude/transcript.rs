//! Claude Code's transcript: a tree of records among other lines. The conversation is the branch
//! from the root to the leaf, and the tool results that hang off it.

use std::{
    cmp::Ordering,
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

use super::session_folders;
use crate::{
    conversation::{Conversations, Source, fork_title, unrecognised},
    jsonl::{self, StagedTranscript, each_line},
    reading::{Reading, call_text, framed_summary, may_be_same_prompt, text_of},
    relocation::{Relocation, with_folder_named},
};

pub(super) struct Transcripts;

impl Conversations for Transcripts {
    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        read(&locate(source)?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        let path = locate(source)?;
        // The fork belongs to the folder that this workspace knew the session in.
        let neighbour = source.conversation.transcript.as_deref().unwrap_or(&path);
        fork(&path, neighbour, &source.conversation.session, point, cut)
    }

    fn place(&self, transcript: &Path, to: Relocation<'_>) -> std::io::Result<PathBuf> {
        Ok(with_folder_named(transcript, 1, &to.dashed_path()))
    }

    fn discard(&self, _: Source<'_>, forked: &Forked) {
        if let Some(transcript) = &forked.transcript {
            session_folders::remove(transcript);
        }
    }
}

/// The session's transcript. When a session enters or leaves a worktree, Claude Code moves that
/// file to the folder of another project.
fn locate(source: Source<'_>) -> Result<PathBuf> {
    let moved = || {
        let recorded = source.conversation.transcript.as_deref()?;
        let projects = fs::read_dir(recorded.parent()?.parent()?).ok()?;
        let name = recorded.file_name()?;
        projects.flatten().map(|project| project.path().join(name)).find(|path| path.is_file())
    };
    source.transcript().map(Path::to_owned).or_else(|cause| moved().ok_or(cause))
}

/// The small fields of a line, which can be parsed without keeping its message.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LineHeader {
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
    permission_mode: Option<String>,
}

impl LineHeader {
    fn of(line: &[u8]) -> Self {
        jsonl::parse(line).unwrap_or_default()
    }

    fn is_tool_result(&self, line: &[u8]) -> bool {
        self.r#type == "user" && line.contains_str("\"tool_result\"")
    }
}

/// The shape of the tree. Ids are kept as hashes, so that a long transcript takes little memory.
#[derive(Default)]
struct Tree {
    hasher: RandomState,
    parents: HashMap<u64, Option<u64>>,
    leaf: Option<String>,
    /// The prompt's offset, and its record.
    prompt: Option<(u64, LineHeader)>,
    /// The offset after which lines were not seen.
    end: u64,
}

impl Tree {
    fn of(path: &Path, point: Option<&RewindPoint>) -> Result<Self> {
        let key = point.and_then(|point| point.key.as_deref());
        let mut tree =
            Self { end: path.metadata().map_or(0, |file| file.len()), ..Self::default() };
        let mut found_by_prompt_id = None;
        each_line(path, tree.end, |offset, line| {
            let header = LineHeader::of(line);
            if header.r#type == "last-prompt" && header.explicit {
                tree.leaf.clone_from(&header.leaf_uuid);
            }
            let Some(uuid) = header.uuid.as_ref().filter(|_| !header.is_sidechain) else {
                return Ok(());
            };
            let parent = header.parent_uuid.as_ref().or(header.logical_parent_uuid.as_ref());
            tree.parents
                .insert(tree.hasher.hash_one(uuid), parent.map(|id| tree.hasher.hash_one(id)));
            tree.leaf = Some(uuid.clone());
            let Some(point) = point.filter(|_| header.r#type == "user") else { return Ok(()) };
            if key.is_none() {
                if tree.prompt.is_none() && is_prompt_without_key(point, path, offset, line) {
                    tree.prompt = Some((offset, header));
                }
                return Ok(());
            }
            // `--fork-session` overwrites `promptId`, so that counts only without a `turnPromptId`.
            if header.turn_prompt_id.as_deref() == key {
                tree.prompt.get_or_insert((offset, header));
            } else if header.turn_prompt_id.is_none()
                && header.prompt_id.as_deref() == key
                && !header.is_tool_result(line)
            {
                found_by_prompt_id.get_or_insert((offset, header));
            }
            Ok(())
        })?;
        tree.prompt = tree.prompt.or(found_by_prompt_id);
        if tree.parents.is_empty() {
            return Err(unrecognised(path.display(), "it has no messages"));
        }
        let parent = tree.prompt.as_ref().and_then(|(_, header)| header.parent_uuid.as_ref());
        if parent.is_some_and(|id| !tree.parents.contains_key(&tree.hasher.hash_one(id))) {
            return Err(unrecognised(path.display(), "the message before the prompt is missing"));
        }
        Ok(tree)
    }

    /// The hashed ids of the records from the root to the leaf.
    fn active_branch(&self) -> HashSet<u64> {
        let mut branch = HashSet::new();
        let mut next = self.leaf.as_ref().map(|id| self.hasher.hash_one(id));
        // A damaged transcript may have a cycle, which ends at the first id that comes twice.
        while let Some(id) = next
            && branch.insert(id)
        {
            next = self.parents.get(&id).copied().flatten();
        }
        branch
    }
}

/// Older versions give their hooks no id of the prompt. It is then the first message with that text
/// which was written after the hook, and so is found only in the file of that time.
fn is_prompt_without_key(point: &RewindPoint, path: &Path, offset: u64, line: &[u8]) -> bool {
    let is_later = point.transcript.as_ref().is_some_and(|then| {
        Path::new(&then.path).file_name() == path.file_name() && offset >= then.length
    });
    is_later && {
        let record: Value = jsonl::parse(line).unwrap_or_default();
        let text = text_of(&record["message"]["content"]);
        record["isMeta"] != true && !text.is_empty() && may_be_same_prompt(&text, &point.prompt)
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

fn read(path: &Path, reading: &mut Reading<'_>) -> Result<()> {
    let tree = Tree::of(path, reading.point)?;
    let branch = tree.active_branch();
    let is_on_branch = |id: &Option<String>| {
        id.as_ref().is_some_and(|id| branch.contains(&tree.hasher.hash_one(id)))
    };
    reading.found = tree.prompt.is_some();
    each_line(path, tree.end, |offset, line| {
        let header = LineHeader::of(line);
        if !(is_on_branch(&header.uuid)
            || (is_on_branch(&header.parent_uuid) && header.is_tool_result(line)))
        {
            return Ok(());
        }
        if tree.prompt.as_ref().is_some_and(|(prompt, _)| *prompt == offset) {
            reading.mark_prompt();
        }
        if header.subtype.as_deref() == Some("compact_boundary") {
            reading.mark_compaction();
        }
        if header.r#type == "assistant"
            && let Some(model) = model_of(line)
        {
            reading.model.name = Some(model);
        }
        match header.r#type.as_str() {
            "user" | "assistant" if reading.skip_text => reading.add(Role::User, "…"),
            _ if reading.skip_text => {}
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

/// Forks the transcript at `path` into a new file beside `neighbour`.
fn fork(
    path: &Path,
    neighbour: &Path,
    session: &str,
    point: &RewindPoint,
    cut: &Cut,
) -> Result<Forked> {
    let tree = Tree::of(path, Some(point))?;
    let after_leaf = LineHeader { parent_uuid: tree.leaf.clone(), ..LineHeader::default() };
    let cut_at = if point.is_end { Some((tree.end, after_leaf)) } else { tree.prompt };
    let Some((prompt_offset, prompt)) = cut_at else {
        return Err(unrecognised(path.display(), "the prompt has gone from it"));
    };
    let new_session = Uuid::new_v4().to_string();
    let new_path = neighbour.with_file_name(format!("{new_session}.jsonl"));
    let mut staged = StagedTranscript::new(
        new_path.clone(),
        &["sessionId", "session_id"],
        session,
        new_session,
    )?;
    staged.redirect_paths(session, session_folders::TOOL_RESULTS);
    let mut writer = ForkWriter { source: path, staged };

    let leaf = if let Cut::SummaryBefore(summary) = cut {
        let root = writer.add_summary(None, summary)?;
        writer.copy_from_prompt(prompt_offset, tree.end, &root)?;
        tree.leaf
    } else {
        writer.copy_before_prompt(prompt_offset)?;
        // The prompt goes back into the box, and must be sent again in the mode that it had.
        if let Some(mode) = prompt.permission_mode {
            writer.add_setting(json!({"type": "permission-mode", "permissionMode": mode}))?;
        }
        Some(match (cut, prompt.parent_uuid) {
            (Cut::SummaryAfter(summary), parent) => writer.add_summary(parent, summary)?,
            (_, Some(parent)) => parent,
            (_, None) => writer.add_placeholder()?,
        })
    };
    writer.add_setting(json!({"type": "custom-title", "customTitle": fork_title(point, cut)}))?;
    let forked = writer.finish(leaf)?;
    session_folders::carry_over(path, &new_path);
    Ok(forked)
}

/// Writes a fork's transcript. Each method that adds a record returns that record's id.
struct ForkWriter<'a> {
    source: &'a Path,
    staged: StagedTranscript,
}

impl ForkWriter<'_> {
    fn copy_before_prompt(&mut self, prompt_offset: u64) -> Result<()> {
        each_line(self.source, prompt_offset, |_, line| {
            // The queue's records come before the prompt's own, and hold the prompt's text.
            if LineHeader::of(line).r#type == "queue-operation" {
                return Ok(());
            }
            self.staged.copy(line)
        })
    }

    /// Copies the prompt, with `parent` as its new parent, and the lines after it up to `end`.
    fn copy_from_prompt(&mut self, prompt_offset: u64, end: u64, parent: &str) -> Result<()> {
        each_line(self.source, end, |offset, line| match offset.cmp(&prompt_offset) {
            Ordering::Less => Ok(()),
            Ordering::Equal => {
                let mut prompt: Value = jsonl::parse(line).unwrap_or_default();
                prompt["parentUuid"] = parent.into();
                self.staged.add(&prompt)
            }
            // The records of requests hold copies of the earlier messages.
            Ordering::Greater if LineHeader::of(line).r#type.starts_with("api-request") => Ok(()),
            Ordering::Greater => self.staged.copy(line),
        })
    }

    fn add_summary(&mut self, parent: Option<String>, summary: &str) -> Result<String> {
        let message = json!({"role": "user", "content": framed_summary(summary)});
        let fields = json!({"type": "user", "isCompactSummary": true, "message": message});
        self.add_record(parent, fields)
    }

    /// A session needs a record to be resumed, and the model sees nothing of this one.
    fn add_placeholder(&mut self) -> Result<String> {
        let fields = json!({
            "type": "system",
            "subtype": "informational",
            "level": "info",
            "content": "Rewound to the start by backturn.",
        });
        self.add_record(None, fields)
    }

    fn add_record(&mut self, parent: Option<String>, fields: Value) -> Result<String> {
        let id = Uuid::new_v4().to_string();
        let mut record = json!({
            "uuid": id,
            "parentUuid": parent,
            "isSidechain": false,
            "timestamp": jsonl::now(),
            "sessionId": self.staged.session,
        });
        if let (Value::Object(record), Value::Object(fields)) = (&mut record, fields) {
            record.extend(fields);
        }
        self.staged.add(&record)?;
        Ok(id)
    }

    /// Adds a line that is no part of the tree. Of each type, the last line counts.
    fn add_setting(&mut self, mut line: Value) -> Result<()> {
        line["sessionId"] = self.staged.session.as_str().into();
        self.staged.add(&line)
    }

    /// Names the leaf, without which an abandoned branch may be taken for the conversation.
    fn finish(mut self, leaf: Option<String>) -> Result<Forked> {
        self.add_setting(json!({"type": "last-prompt", "leafUuid": leaf, "explicit": true}))?;
        self.staged.finish()
    }
}
