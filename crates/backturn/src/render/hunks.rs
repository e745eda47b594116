//! A plan's own diff, hunk by hunk.

use anstyle::Style;
use backturn_core::{FileChange, PatchLine, Plan, internal::PlannedHunk};
use serde_json::{Value, json};

use super::{changes, json};
use crate::ui::{Out, style};

/// The mark of [`PlannedHunk::may_be_users`].
pub const MAY_BE_YOURS: &str = "written while a shell command ran, so it may be your own edit";

pub fn style_of(kind: PatchLine) -> Style {
    match kind {
        PatchLine::Header => style::STRONG,
        PatchLine::Hunk => style::PLACE,
        PatchLine::Added => style::ADDED,
        PatchLine::Removed => style::REMOVED,
        PatchLine::Comment => style::NOTE,
        _ => style::PLAIN,
    }
}

/// Prints the lines of one hunk, after its mark if it has one.
pub fn hunk(out: &mut Out<'_>, hunk: &PlannedHunk) {
    if hunk.may_be_users {
        out.put(style::NOTE, format!("# {MAY_BE_YOURS}")).end();
    }
    for (kind, line) in &hunk.text {
        out.bytes(style_of(*kind), line.strip_suffix(b"\r").unwrap_or(line)).end();
    }
}

/// Prints what the plan does to each file. `hunks` are those of each of its changes.
pub fn diff(out: &mut Out<'_>, plan: &Plan, hunks: &[Vec<PlannedHunk>]) {
    for (change, hunks) in plan.changes.iter().zip(hunks) {
        out.end();
        changes::line(out, "", change).end();
        for each in hunks {
            hunk(out, each);
        }
    }
    out.end();
}

/// The hunks of the changes that `is_wanted` accepts, as one list.
pub fn to_json(
    plan: &Plan,
    hunks: &[Vec<PlannedHunk>],
    is_wanted: impl Fn(&FileChange) -> bool,
) -> Value {
    let mut list = Vec::new();
    for (change, hunks) in plan.changes.iter().zip(hunks).filter(|(change, _)| is_wanted(change)) {
        for hunk in hunks {
            let lines = hunk.text.iter().map(|(_, line)| String::from_utf8_lossy(line) + "\n");
            let fields = json!({
                "lines": hunk.lines.as_ref().map(|lines| json!({"start": lines.start, "count": lines.len()})),
                "may_be_users": hunk.may_be_users,
                "patch": lines.collect::<String>(),
            });
            list.push(json::join(json::path(&change.path), fields));
        }
    }
    list.into()
}
