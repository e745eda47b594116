//! The words for what a plan does, or leaves undone, in the project's git.

use backturn_core::{GitChange, Plan};

use super::{SHORT_LIST, list};
use crate::ui::{Out, style};

/// The question whose yes is the same as `--git`.
pub const QUESTION: &str = "Take back these changes to git too?";

/// Prints the changes to git that go back, or those that stay and the command that takes them back.
pub fn plan(out: &mut Out<'_>, plan: &Plan, limit: usize) {
    let Some(git) = plan.git.as_ref().filter(|git| !git.changes.is_empty()) else { return };
    if git.is_included {
        out.text("In git, these changes are taken back:").end();
    } else {
        out.put(style::NOTE, "Git stays as it is, with these changes:").end();
    }
    list(out, &git.changes, limit, |out, change| {
        if change.is_loss && !git.is_included {
            out.text("  ").put(style::BAD, &change.words).end();
        } else {
            out.text("  ").text(&change.words).end();
        }
    });
    if !git.is_included {
        out.text("  `").put(style::STRONG, &git.command).text("` takes them back.").end();
    }
}

/// Whether the user can be asked [`QUESTION`].
pub fn can_be_included(plan: &Plan) -> bool {
    plan.git.as_ref().is_some_and(|git| !git.is_included && !git.changes.is_empty())
        || leaves_saved_git_data(plan)
}

/// Whether a saved `.git` folder of a nested repository or a worktree only waits for `--git`.
pub fn leaves_saved_git_data(plan: &Plan) -> bool {
    plan.skipped.iter().any(|skipped| skipped.reason() == "needs-git")
}

/// The first few of `changes`, on one line.
pub fn in_one_line<'a>(changes: impl IntoIterator<Item = &'a GitChange>) -> String {
    let words: Vec<&str> = changes.into_iter().map(|change| change.words.as_str()).collect();
    let mut line = words[..words.len().min(SHORT_LIST)].join(", ");
    if words.len() > SHORT_LIST {
        line += &format!(" and {} more", words.len() - SHORT_LIST);
    }
    line
}
