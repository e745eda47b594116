use std::path::PathBuf;

use backturn_core::{ErrorKind, Shown, Workspace, internal::ReviewExt};

use crate::{
    context::Context,
    failure::{Failure, Result},
    render::{changes, json},
    ui::Out,
};

/// Show what one turn changed, or what differs between two points
///
/// A turn runs from its start to its end, so edits between turns are not in it. Any other single
/// point is compared with now. Piped, the output is a patch that `git apply` accepts.
#[derive(clap::Args)]
pub struct Diff {
    /// A turn, a step, or two points [default: the last turn]; then paths or globs
    #[arg(value_name = "POINT|PATH")]
    words: Vec<PathBuf>,
    /// Only list the files, with their lines and authors
    #[arg(long)]
    stat: bool,
    /// Only changes at or below these paths, even if one is named like a point
    #[arg(value_name = "PATH", last = true)]
    paths: Vec<PathBuf>,
}

impl Diff {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        // Before `--`, all words are points.
        let is_point = |word: &&str| !self.paths.is_empty() || workspace.is_point(word);
        let texts = self.words.iter().take(2).map_while(|word| word.to_str());
        let points: Vec<&str> = texts.take_while(is_point).collect();
        let other_words = &self.words[points.len()..];
        let paths = context.locate(&[other_words, &self.paths].concat())?;
        let shown = match &points[..] {
            [from, to] => workspace.diff_between(from, to, &paths)?,
            points => workspace.diff(points.first().copied(), &paths)?,
        };
        let diff = &shown.diff;
        let is_empty = diff.files.is_empty() && diff.lost.is_empty() && diff.uncompared.is_empty();
        let has_remarks = !diff.regenerable.is_empty() || !diff.saved.is_empty();
        let is_unknown = |word: &&PathBuf| {
            context.path(word).symlink_metadata().is_err()
                && !word.to_string_lossy().contains(['*', '?'])
        };
        if let Some(word) = other_words.iter().find(is_unknown).filter(|_| is_empty && !has_remarks)
        {
            let word = word.display();
            let message = format!("there is no point `{word}`, and no such path has changed there");
            let hint = "`backturn log` lists the points, and `backturn log PATH` a path's changes.";
            return Err(Failure::of_kind(ErrorKind::NotFound, message, Some(hint)));
        }
        if is_empty && !has_remarks && context.ui.is_for_people() && !self.stat {
            let note = if diff.data.is_empty() {
                format!("No changes: {}", shown.title)
            } else {
                format!("Only ignored data changed, which `-- PATH` shows: {}", shown.title)
            };
            context.ui.err().text(note).end();
        }
        print(context, workspace, shown, self.stat, |_, _| {})
    }
}

/// Prints changes as JSON, or after `heading` as a list or a patch.
pub(super) fn print(
    context: &Context<'_>,
    workspace: &Workspace,
    mut shown: Shown,
    stat: bool,
    heading: impl Fn(&mut Out<'_>, &Shown),
) -> Result {
    let ui = context.ui;
    if stat || ui.is_json {
        workspace.count_lines(&mut shown.diff.files)?;
    }
    if ui.is_json {
        ui.json(&with_patch(workspace, &shown, stat)?);
        return Ok(());
    }
    let mut out = ui.paged();
    changes::lost_remarks(&mut out, &shown.diff);
    heading(&mut out, &shown);
    if !stat {
        return changes::patch(&mut out, workspace, &shown.diff, ui.is_for_people());
    }
    changes::stat(&mut out, "", &shown.diff.files);
    changes::remarks(&mut out, &shown.diff);
    out.text(changes::summary_of(&shown.diff)).end();
    Ok(())
}

/// The JSON of `shown`, with the text of its patch unless `stat` asks for the list alone.
pub(super) fn with_patch(
    workspace: &Workspace,
    shown: &Shown,
    stat: bool,
) -> Result<serde_json::Value> {
    let mut fields = json::shown(shown);
    if !stat {
        fields["patch"] = changes::patch_text(workspace, &shown.diff)?.into();
    }
    Ok(fields)
}
