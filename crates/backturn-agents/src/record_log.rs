//! A transcript in which each record has an id, the id of its parent and a time. Copilot CLI, pi
//! and Qwen Code keep such files, and each describes its own with a [`Format`].
//!
//! Their records do not name a prompt as their hooks do. So a turn's key is the time of its hook,
//! and its prompt is the first that is no older. A fork keeps the times.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use backturn_core::{Cut, Result, RewindPoint};
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    conversation::{fork_title, unrecognised},
    jsonl::{self, StagedTranscript, each_line},
    reading::{Reading, framed_summary, may_be_same_prompt},
};

/// The time of a summary's record, which keeps it from being taken for a turn's prompt.
pub(crate) const BEFORE_ANY_PROMPT: &str = "1970-01-01T00:00:00.000Z";

/// What one agent's records look like.
pub(crate) struct Format {
    /// The field that has a record's id.
    pub id: &'static str,
    /// The field that has the id of its parent.
    pub parent: &'static str,
    /// Whether the file keeps the branches that the agent's own rewind has left.
    pub has_branches: bool,
    /// Whether the record can be the first of a file that backturn knows how to fork.
    pub is_start: fn(&Value) -> bool,
    /// The text of a prompt that the user sent.
    pub prompt: fn(&Value) -> Option<String>,
    /// Gives a reading what the record says.
    pub read: fn(&Value, &mut Reading<'_>),
    /// Whether the record sets the session up, and so stays where a summary replaces its part.
    pub is_setup: fn(&Value) -> bool,
    /// The record that gives the model a summary. It is made from the record of the prompt.
    pub summary: fn(prompt: &Value, text: &str) -> Value,
    /// The record that names the session, if the file holds the name.
    pub title: fn(prompt: &Value, text: &str) -> Option<Value>,
}

/// The shape of one file.
struct Outline {
    /// The offset of the line with each record's parent, by the offset of that record's line.
    parents: HashMap<u64, u64>,
    last: u64,
    /// The prompt's offset, and its record.
    prompt: Option<(u64, Value)>,
}

impl Outline {
    /// The offsets of the records from the first to the one at `leaf`.
    fn branch(&self, leaf: u64) -> HashSet<u64> {
        std::iter::successors(Some(leaf), |offset| self.parents.get(offset).copied()).collect()
    }
}

impl Format {
    fn outline(&self, path: &Path, point: Option<&RewindPoint>) -> Result<Outline> {
        if !jsonl::first_line(path).is_some_and(|first| (self.is_start)(&first)) {
            return Err(unrecognised(path.display(), "its first line is of an unknown kind"));
        }
        let hook_time = point.and_then(|point| point.key.as_ref()?.parse::<Timestamp>().ok());
        let mut outline = Outline { parents: HashMap::new(), last: 0, prompt: None };
        let mut offsets: HashMap<String, u64> = HashMap::new();
        each_line(path, u64::MAX, |offset, line| {
            let record: Value = jsonl::parse(line).unwrap_or_default();
            let Some(id) = record[self.id].as_str() else { return Ok(()) };
            // A record that repeats an id continues the earlier one.
            let parent = if self.has_branches {
                offsets.get(id).or_else(|| offsets.get(record[self.parent].as_str()?)).copied()
            } else {
                (offset > 0).then_some(outline.last)
            };
            outline.parents.extend(parent.map(|parent| (offset, parent)));
            offsets.insert(id.to_owned(), offset);
            outline.last = offset;

            let time = || record["timestamp"].as_str()?.parse::<Timestamp>().ok();
            if outline.prompt.is_none()
                && hook_time.is_some()
                && (self.prompt)(&record).is_some()
                && time() >= hook_time
            {
                outline.prompt = Some((offset, record));
            }
            Ok(())
        })?;
        // If another hook blocked the prompt, the first one after it belongs to a later turn.
        outline.prompt = outline.prompt.filter(|(_, record)| {
            let stored = (self.prompt)(record).unwrap_or_default();
            point.is_some_and(|point| may_be_same_prompt(&stored, &point.prompt))
        });
        Ok(outline)
    }

    pub(crate) fn read(&self, path: &Path, reading: &mut Reading<'_>) -> Result<()> {
        let outline = self.outline(path, reading.point)?;
        let prompt_offset = outline.prompt.as_ref().map(|(offset, _)| *offset);
        reading.found = prompt_offset.is_some();
        let branch = outline.branch(outline.last);
        each_line(path, u64::MAX, |offset, line| {
            if branch.contains(&offset) {
                if prompt_offset == Some(offset) {
                    reading.mark_prompt();
                }
                (self.read)(&jsonl::parse(line).unwrap_or_default(), reading);
            }
            Ok(())
        })
    }

    /// Adds the records of a fork to `staged`, as one chain.
    pub(crate) fn fork(
        &self,
        path: &Path,
        point: &RewindPoint,
        cut: &Cut,
        staged: &mut StagedTranscript,
    ) -> Result<()> {
        let outline = self.outline(path, Some(point))?;
        let end = point.is_end.then_some((u64::MAX, Value::Null));
        let Some((prompt_offset, prompt)) = end.as_ref().or(outline.prompt.as_ref()) else {
            return Err(unrecognised(path.display(), "the prompt has gone from it"));
        };
        let keeps_later_part = matches!(cut, Cut::SummaryBefore(_));
        let reaches_end = keeps_later_part || point.is_end;
        let branch = outline.branch(if reaches_end { outline.last } else { *prompt_offset });
        let mut chain = Chain { format: self, staged, last: None };
        each_line(path, u64::MAX, |offset, line| {
            if !branch.contains(&offset) {
                return Ok(());
            }
            if offset == *prompt_offset
                && let Cut::SummaryAfter(summary) | Cut::SummaryBefore(summary) = cut
            {
                chain.add((self.summary)(prompt, &framed_summary(summary)))?;
            }
            let record: Value = jsonl::parse(line).unwrap_or_default();
            let stays = match (offset < *prompt_offset, keeps_later_part) {
                (true, true) => (self.is_setup)(&record),
                (is_earlier, _) => is_earlier || keeps_later_part,
            };
            if stays { chain.add(record) } else { Ok(()) }
        })?;
        // A title's record is modelled on the prompt's.
        let title = (self.title)(prompt, &fork_title(point, cut)).filter(|_| !point.is_end);
        title.map_or(Ok(()), |title| chain.add(title))
    }
}

/// Makes each record the child of the one before it.
struct Chain<'a> {
    format: &'a Format,
    staged: &'a mut StagedTranscript,
    /// The last record's id, and that of its parent.
    last: Option<(Value, Value)>,
}

impl Chain<'_> {
    fn add(&mut self, mut record: Value) -> Result<()> {
        let id = record[self.format.id].clone();
        let parent = match self.last.take() {
            Some((last, parent)) if last == id => parent,
            Some((last, _)) => last,
            None => Value::Null,
        };
        record[self.format.parent] = parent.clone();
        self.last = Some((id, parent));
        self.staged.add(&record)
    }
}
