//! The JSON of the engine's values. Programs depend on these fields: add, but never change.

use backturn_core::{
    Applied, Author, Diff, Entry, FileChange, GitChange, GitPlan, LeftOut, LostPath, Plan,
    Recorded, RelPath, Session, Shown, internal::Deletion,
};
use serde_json::{Value, json};

use super::{changes, timestamp};
use crate::go_back::{Completed, Proposal};

pub fn list<T>(items: &[T], each: impl Fn(&T) -> Value) -> Value {
    items.iter().map(each).collect()
}

pub fn time(milliseconds: i64) -> Value {
    timestamp(milliseconds).to_string().into()
}

/// `{name: text}`, and beside it `{name}_bytes` if the bytes are not UTF-8.
pub fn bytes(name: &str, bytes: &[u8]) -> Value {
    let mut fields = json!({name: String::from_utf8_lossy(bytes)});
    if str::from_utf8(bytes).is_err() {
        fields[format!("{name}_bytes")] = bytes.into();
    }
    fields
}

pub fn path(path: &RelPath) -> Value {
    bytes("path", path.as_bytes())
}

/// Returns one object with the fields of both. Where both have a field, the second's value wins.
pub fn join(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}

pub fn author(by: &Author) -> Value {
    match by {
        Author::Agent { session, turn, step, .. } => {
            json!({"by": by.as_str(), "session": session, "turn": turn, "step": step})
        }
        _ => json!({"by": by.as_str(), "session": null, "turn": null, "step": null}),
    }
}

pub fn change(change: &FileChange) -> Value {
    let (added, removed) = change.lines.unzip();
    let mut fields = join(
        path(&change.path),
        json!({"change": change.kind().as_str(), "added": added, "removed": removed}),
    );
    fields = join(fields, author(&change.by));
    if let Some(old) = &change.old_path {
        fields = join(fields, bytes("old_path", old.as_bytes()));
    }
    if let Some((old, new)) = change.mode_change() {
        fields = join(fields, json!({"old_mode": format!("{old:o}"), "mode": format!("{new:o}")}));
    }
    if change.is_folder() {
        fields["folder"] = true.into();
    }
    if change.path.is_outside() {
        fields["outside"] = true.into();
    }
    if !change.also_by.is_empty() {
        fields["also_by"] = list(&change.also_by, author);
    }
    fields
}

pub fn left_out(left: &LeftOut) -> Value {
    join(path(&left.path), json!({"reason": left.reason.as_str()}))
}

pub fn lost(lost: &LostPath) -> Value {
    let fields = json!({
        "reason": lost.reason.as_str(),
        "change": lost.kind.as_str(),
        "message": lost.describe(),
    });
    join(path(&lost.path), fields)
}

/// Those of `changes` that are to a ref.
fn refs(changes: &[GitChange]) -> Value {
    let to_refs = changes.iter().filter(|change| change.name.is_some());
    to_refs
        .map(|change| json!({"name": change.name, "old": change.old, "new": change.new}))
        .collect()
}

fn git_plan(git: &GitPlan) -> Value {
    json!({
        "included": git.is_included,
        "changes": list(&git.changes, |change| json!({"message": change.words, "loss": change.is_loss})),
        "refs": refs(&git.changes),
        "command": git.command,
    })
}

pub fn saved(saved: &backturn_core::SavedPath) -> Value {
    let fields = json!({
        "folder": saved.is_folder,
        "reason": saved.reason.as_str(),
        "file_count": saved.files,
        "bytes": saved.bytes,
        "session": saved.session,
        "turn": saved.turn,
        "step": saved.step,
    });
    join(path(&saved.path), fields)
}

pub fn deletion(deletion: &Deletion) -> Value {
    let is_whole_workspace = deletion.path.as_bytes().is_empty();
    let place = if is_whole_workspace { json!({"path": "."}) } else { path(&deletion.path) };
    let fields = json!({
        "workspace": deletion.workspace.to_string_lossy(),
        "folder": deletion.is_folder,
        "file_count": deletion.files,
        "recoverable": deletion.is_recoverable,
        "lost": list(&deletion.lost, lost),
        "checkpoint": deletion.checkpoint,
        "last_seen": time(deletion.last_seen),
        "time": deletion.time.map(time),
        "prompt": deletion.prompt,
        "command": deletion.command,
    });
    join(join(place, fields), author(&deletion.by))
}

pub fn diff(diff: &Diff) -> Value {
    let (added, removed) = changes::totals(&diff.files);
    json!({
        "lost": list(&diff.lost, lost),
        "saved": list(&diff.saved, saved),
        "regenerable": list(&diff.regenerable, path),
        "files": list(&diff.files, change),
        "added": added,
        "removed": removed,
        "data_file_count": diff.data.len(),
        "uncompared": list(&diff.uncompared, left_out),
        "git": diff.git,
        "refs": refs(&diff.git_changes),
    })
}

/// An entry of the log, without its changes.
pub fn outline(entry: &Entry) -> Value {
    let steps = list(&entry.steps, |step| {
        let paths = list(&step.paths, |path| String::from_utf8_lossy(path.as_bytes()).into());
        json!({"step": step.number, "tool": step.tool, "command": step.command, "paths": paths})
    });
    let is_turn = entry.kind == backturn_core::EntryKind::Turn;
    json!({
        "kind": entry.kind.as_str(),
        "session": entry.session,
        "turn": entry.turn,
        "name": entry.name,
        "left_conversation": entry.left_conversation,
        "cancelled": entry.cancelled,
        if is_turn { "prompt" } else { "text" }: entry.text,
        "time": time(entry.time),
        "id": entry.id,
        "labels": entry.labels,
        "interjections": entry.interjections,
        "reply": entry.reply,
        "exit": entry.exit,
        "open": entry.open,
        "interrupted": entry.interrupted,
        "taken_back": entry.taken_back,
        "partly_taken_back": entry.partly_taken_back,
        "failure": entry.failure,
        "expired": entry.expired,
        "steps": steps,
    })
}

pub fn entry(entry: &Entry) -> Value {
    join(outline(entry), diff(&entry.diff))
}

pub fn shown(shown: &Shown) -> Value {
    let turn = shown.turn.as_ref().map_or(json!({}), outline);
    let heading = json!({"title": shown.title, "id": shown.id, "time": time(shown.time)});
    join(join(turn, heading), diff(&shown.diff))
}

pub fn recorded(recorded: &Recorded) -> Value {
    json!({
        "id": recorded.id,
        "session": recorded.session,
        "turn": recorded.turn,
        "step": recorded.step,
        "file_count": recorded.files,
        "left_out": list(&recorded.left_out, left_out),
        "went_back": list(&recorded.went_back, path),
    })
}

pub fn session(session: &Session) -> Value {
    let describe = |parent: &backturn_core::Parent| {
        let link = parent.link.as_str();
        json!({"session": parent.session, "link": link, "turns": parent.turns})
    };
    let parent = session.parent.as_ref().map(describe);
    json!({
        "session": session.id,
        "agent": session.agent,
        "parent": parent,
        "started": time(session.started),
        "last_used": time(session.last_used),
        "turns": session.turns,
        "live": session.live,
        "first_prompt": session.first_prompt,
        "short_id": backturn_core::internal::short_session_id(&session.id),
        "title": super::session_title(session, 200),
    })
}

/// A proposal's plan, and for a rewind the turn and the prompt that it goes back to.
pub fn proposal(proposal: &Proposal) -> Value {
    let mut fields = plan(proposal.plan(), None);
    if let Some(rewind) = proposal.rewind() {
        fields["turn"] = rewind.point.turn.into();
        fields["prompt"] = rewind.point.prompt.as_str().into();
        if let Some(destination) = rewind.summary_destination() {
            fields["summary_destination"] = destination.into();
        }
    }
    fields
}

/// A plan that was carried out, and where the conversation goes on.
pub fn completed(completed: &Completed) -> Value {
    let mut fields = plan(&completed.plan, completed.applied.as_ref());
    if let Some(summary) = &completed.summary {
        fields["summarized"] = json!({
            "text": summary.text,
            "characters_before": summary.before,
            "characters_after": summary.after,
        });
    }
    if let Some(continuation) = &completed.continuation {
        fields["session"] = continuation.session.as_str().into();
        fields["resume"] = continuation.resume_command().into();
    }
    fields
}

/// A plan, and whether it was carried out.
fn plan(plan: &Plan, applied: Option<&Applied>) -> Value {
    let conflicts = list(&plan.conflicts, |conflict| {
        let lines =
            list(&conflict.lines, |lines| json!({"start": lines.start, "count": lines.len()}));
        join(path(&conflict.path), json!({"kind": conflict.kind.as_str(), "lines": lines}))
    });
    let kept =
        list(&plan.kept, |kept| join(path(&kept.path), json!({"authors": list(&kept.by, author)})));
    let skipped = list(&plan.skipped, |skipped| {
        join(
            path(&skipped.path),
            json!({"reason": skipped.reason(), "message": skipped.describe()}),
        )
    });
    json!({
        "lost": list(&plan.lost, lost),
        "regenerable": list(&plan.regenerable, path),
        "skipped": skipped,
        "applied": applied.is_some(),
        "safety": applied.map(|applied| applied.safety),
        "summary": plan.summary,
        "files": list(&plan.changes, change),
        "outside": list(changes::split_outside(&plan.changes).1, change),
        "git": plan.git.as_ref().map(git_plan),
        "kept": kept,
        "unclear": list(&plan.unclear, path),
        "conflicts": conflicts,
        "left": list(&plan.left, left_out),
        "warnings": plan.warnings,
    })
}
