//! Which saved sets belong to a turn or to a stretch of the history.

use super::{History, Position, Segment, Span};
use crate::{
    base::error::Result,
    saved::{Deleter, Entry, SavedSet, looks_like_deletion},
    snapshot::{Inventory, Listed},
    store::Objects,
};

/// One entry of a saved set.
#[derive(Clone, Copy)]
pub(crate) struct SavedEntry<'a> {
    pub set: &'a SavedSet,
    pub entry: &'a Entry,
}

impl Span {
    pub(crate) fn of_deleter(by: &Deleter) -> Self {
        Self { session: by.session.clone(), turn: by.turn, step: by.step }
    }
}

impl History {
    /// What deleting steps have left in the store, oldest first.
    pub(crate) fn saved_sets(&self) -> &[SavedSet] {
        self.saved.all()
    }

    /// The sets of what was deleted in `span`.
    pub(crate) fn saved_in(&self, span: &Span) -> Vec<&SavedSet> {
        let is_in_span = |set: &&SavedSet| {
            set.by.session == span.session
                && set.by.turn == span.turn
                && (span.step.is_none() || span.step == set.by.step)
        };
        self.saved_sets().iter().filter(is_in_span).collect()
    }

    /// The sets whose steps ran at some time between two positions.
    pub(crate) fn saved_between(&self, from: Position, to: Position) -> Vec<&SavedSet> {
        let ran_between = |set: &&SavedSet| {
            let bounds = self.bounds(&Span::of_deleter(&set.by));
            bounds.is_some_and(|(begin, end)| begin < to && end.is_none_or(|end| end > from))
        };
        self.saved_sets().iter().filter(ran_between).collect()
    }

    /// The sets whose steps ended with `segment`. A step that still runs ends with the last one.
    pub(crate) fn saved_by_end_of(&self, segment: &Segment) -> Vec<&SavedSet> {
        let is_last = self.segments().last().is_some_and(|last| last.to == segment.to);
        let mut sets = self.saved_between(segment.from, segment.to);
        sets.retain(|set| {
            let end = self.bounds(&Span::of_deleter(&set.by)).and_then(|(_, end)| end);
            is_last || end.is_some_and(|end| end <= segment.to)
        });
        sets
    }

    /// What `span` deleted and is saved, without what it had made itself.
    pub(crate) fn saved_deletions(
        &self,
        objects: &Objects,
        span: &Span,
    ) -> Result<Vec<SavedEntry<'_>>> {
        match self.bounds(span) {
            Some((begin, _)) => self.existing_at(objects, begin, &self.saved_in(span)),
            None => Ok(Vec::new()),
        }
    }

    /// What another session's step has saved while a command of `span` that looks as if it deletes
    /// ran too. Only one set keeps a deleted file, and either command may have deleted it.
    pub(crate) fn unclear_saved_deletions(
        &self,
        objects: &Objects,
        span: &Span,
    ) -> Result<Vec<SavedEntry<'_>>> {
        let Some(turn) = self.turn(&span.session, span.turn) else { return Ok(Vec::new()) };
        let mut sets: Vec<&SavedSet> = Vec::new();
        for step in &turn.steps {
            let Some(command) = &step.command else { continue };
            let mut rivals = self.saved_between(step.begin, step.end.unwrap_or(Position::END));
            rivals.retain(|set| set.by.session != span.session);
            if span.step.is_none_or(|number| number == step.number)
                && !rivals.is_empty()
                && looks_like_deletion(&command.read(objects)?)
            {
                sets.extend(rivals);
            }
        }
        self.existing_at(objects, turn.begin, &sets)
    }

    /// The entries of `sets` that already existed at the position `at`.
    pub(crate) fn existing_at<'a>(
        &self,
        objects: &Objects,
        at: Position,
        sets: &[&'a SavedSet],
    ) -> Result<Vec<SavedEntry<'a>>> {
        let mut entries = Vec::new();
        if sets.is_empty() {
            return Ok(entries);
        }
        let inventory = self.checkpoint(at).and_then(|checkpoint| checkpoint.inventory);
        let inventory = inventory.map(|id| Inventory::read(objects, id)).transpose()?;
        let inventory = inventory.unwrap_or_default();
        let time = self.record(at).time.saturating_add(1).saturating_mul(1_000_000);
        for &set in sets {
            for entry in &set.manifest().entries {
                // A file that was replaced since is still the nearest thing to what was there.
                let was_listed = inventory.get(&entry.path).is_some_and(|listed| {
                    matches!(listed, Listed::File { .. }) != entry.is_folder()
                });
                if entry.born < time || was_listed {
                    entries.push(SavedEntry { set, entry });
                }
            }
        }
        Ok(entries)
    }
}
