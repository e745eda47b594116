//! The changes to the project's git between two moments of the history.

use super::{ChangeKind, Diff, LostPath};
use crate::{
    base::{error::Result, path::RelPath},
    git_state::{self, GitChange, GitState},
    history::{Checkpoint, History, Position, Segment, Turn},
    saved::Coverage,
    snapshot::Reason,
    store::Objects,
};

/// The changes from the checkpoint at `from` to the one at `to`, with the losses first.
pub(crate) fn changes(
    history: &History,
    objects: &Objects,
    from: Position,
    to: Position,
) -> Result<Vec<GitChange>> {
    let Some(transition) = history.git_transition(from, to) else { return Ok(Vec::new()) };
    let old = GitState::load(objects, transition.old)?;
    Ok(git_state::changes(objects, &old, &GitState::load(objects, transition.new)?))
}

impl Diff {
    /// Sets what happened in git over `segments`, which `changes` sum up.
    pub(super) fn set_git(
        &mut self,
        history: &History,
        segments: &[Segment],
        changes: Vec<GitChange>,
    ) {
        let head = |at| history.checkpoint(at)?.head.as_ref();
        let movement = |segment: &Segment| head(segment.to)?.movement_from(head(segment.from)?);
        let movements: Vec<String> = segments.iter().filter_map(movement).collect();
        let branch = segments.last().and_then(|last| head(last.to)?.branch.as_ref());
        let moved_refs =
            ["HEAD".to_owned(), format!("refs/heads/{}", branch.map_or("", String::as_str))];
        let is_told_by_movements = |change: &GitChange| {
            !movements.is_empty()
                && change.name.as_ref().is_some_and(|name| moved_refs.contains(name))
        };
        let (losses, others): (Vec<&GitChange>, Vec<_>) =
            changes.iter().partition(|change| change.is_loss);
        self.git = losses.iter().map(|loss| loss.words.clone()).collect();
        self.git.extend(movements.iter().cloned());
        let others = others.iter().filter(|change| !is_told_by_movements(change));
        self.git.extend(others.map(|change| change.words.clone()));
        self.git_changes = changes;
    }

    /// Leaves out what a person does to git all day, such as staging a file.
    pub(crate) fn drop_routine_git_changes(&mut self) {
        let is_routine = |change: &mut GitChange| change.name.is_none() && !change.is_loss;
        for routine in self.git_changes.extract_if(.., is_routine) {
            self.git.retain(|words| *words != routine.words);
        }
    }
}

/// Whether `turn` has changed a ref or dropped something, and git is not as it was before.
pub(crate) fn has_standing_change(
    history: &History,
    objects: &Objects,
    turn: &Turn,
) -> Result<bool> {
    let span = turn.span(None);
    let Some(newest) = history.newest_checkpoint() else { return Ok(false) };
    for segment in history.segments_of(&span) {
        if history.git_transition(segment.from, segment.to).is_none()
            || !history.git_author(segment).is_in(&span)
            || history.is_git_taken_back(segment)
        {
            continue;
        }
        let own = changes(history, objects, segment.from, segment.to)?;
        let since = changes(history, objects, turn.begin, newest)?;
        let stands = |change: &GitChange| match &change.name {
            Some(_) => since.iter().any(|other| other.name == change.name),
            None => change.is_loss && since.contains(change),
        };
        if own.iter().any(stands) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// If `.git` is among `lost`, and `old` knows its state: replaces it with the parts that no state
/// keeps and that were not `saved`. The rest can come back.
pub(super) fn narrow_loss_of_repository(
    objects: &Objects,
    old: &Checkpoint,
    saved: &Coverage<'_>,
    lost: &mut Vec<LostPath>,
) -> Result<()> {
    let dot_git = RelPath::from_bytes(".git");
    let Some(state) = old.git_tree().filter(|_| lost.iter().any(|lost| lost.path == dot_git))
    else {
        return Ok(());
    };
    lost.retain(|lost| lost.path != dot_git);
    for folder in GitState::load(objects, state)?.unkept {
        let folder = dot_git.join(folder.as_bytes());
        let paths: Vec<RelPath> = if saved.has_any_in(&folder) {
            saved.missed_in(&folder).cloned().collect()
        } else {
            vec![folder]
        };
        for path in paths {
            lost.push(LostPath { path, reason: Reason::Repository, kind: ChangeKind::Deleted });
        }
    }
    Ok(())
}
