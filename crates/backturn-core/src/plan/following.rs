//! Following files and folders through the renames that came after the change being taken back.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use super::Planner;
use crate::{
    base::{error::Result, path::RelPath},
    diff::{FileChange, renames},
    history::{Position, Segment},
    snapshot::Lookup,
};

/// The new path of each file that was renamed in one segment, by its old path.
type Renames = BTreeMap<RelPath, RelPath>;

#[derive(Default)]
pub(super) struct Follower {
    /// By the end of their segment, once they were needed.
    renames: HashMap<Position, Renames>,
    /// Where each folder that was asked about is now, by its path at some position.
    folders: HashMap<(RelPath, Position), RelPath>,
}

impl Follower {
    /// Where the file is that was at `path` at position `time`: there, unless it is gone from there.
    pub(super) fn file(
        &mut self,
        planner: &mut Planner<'_>,
        path: &RelPath,
        time: Position,
    ) -> Result<RelPath> {
        let (history, objects) = (planner.history, planner.objects);
        let mut followed = path.clone();
        if path.is_outside() {
            return Ok(followed);
        }
        for segment in history.segments_between(time, planner.now) {
            if planner.draft.get(&followed)?.is_some_and(|node| node.folder().is_none()) {
                break;
            }
            let only = std::slice::from_ref(&followed);
            if !self.renames.contains_key(&segment.to)
                && history.authored(objects, segment, only)?.is_empty()
            {
                continue;
            }
            if let Some(new_path) = self.renames_in(planner, segment)?.get(&followed) {
                followed = new_path.clone();
            }
        }
        Ok(followed)
    }

    /// Where something comes back that left `path` at position `time`: there, unless its folder has
    /// been renamed since.
    pub(super) fn place_to_return(
        &mut self,
        planner: &mut Planner<'_>,
        path: &RelPath,
        time: Position,
    ) -> Result<RelPath> {
        let folder = path.parent();
        if path.is_outside() || folder.is_root() || planner.draft.get(&folder)?.is_some() {
            return Ok(path.clone());
        }
        let key = (folder, time);
        if !self.folders.contains_key(&key) {
            let mut followed = key.0.clone();
            for segment in planner.history.segments_between(time, planner.now) {
                followed = self.folder_after(planner, followed, segment)?;
            }
            self.folders.insert(key.clone(), followed);
        }
        Ok(self.folders[&key].join(path.name()))
    }

    /// The path of `folder` after `segment`, in which it or a folder above it may have been renamed.
    fn folder_after(
        &mut self,
        planner: &Planner<'_>,
        folder: RelPath,
        segment: &Segment,
    ) -> Result<RelPath> {
        let ends = [segment.from, segment.to].map(|at| planner.history.snapshot(at));
        if ends[0] == ends[1] {
            return Ok(folder);
        }
        let [mut before, mut after] = ends.map(|snapshot| Lookup::new(planner.objects, snapshot));
        for moved in [folder.clone()].into_iter().chain(folder.ancestors()) {
            if after.get(&moved)?.is_some() {
                break;
            }
            // Files that went into a folder which was there already have only been moved.
            if before.get(&moved)?.is_some()
                && let Some(new_path) = destination(self.renames_in(planner, segment)?, &moved)
                && before.get(&new_path)?.is_none()
            {
                let rest = folder.below(&moved);
                return Ok(if rest.is_empty() { new_path } else { new_path.join(rest) });
            }
        }
        Ok(folder)
    }

    fn renames_in(&mut self, planner: &Planner<'_>, segment: &Segment) -> Result<&Renames> {
        let slot = match self.renames.entry(segment.to) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(slot) => slot,
        };
        let authored = planner.history.authored(planner.objects, segment, &[])?.into_iter();
        let changes = authored.flat_map(|change| FileChange::split(change.difference, change.by));
        let paired = renames::pair(planner.objects, changes.collect())?.into_iter();
        Ok(slot.insert(paired.filter_map(|it| Some((it.old_path?, it.path))).collect()))
    }
}

/// The folder in which most of the files that have left `folder` are at the same place as before.
fn destination(renames: &Renames, folder: &RelPath) -> Option<RelPath> {
    let inside = renames.range(folder.join(b"")..).take_while(|(old, _)| old.is_within(folder));
    let mut votes: HashMap<&[u8], usize> = HashMap::new();
    let mut total = 0;
    for (old, new) in inside {
        total += 1;
        let above = new.as_bytes().strip_suffix(old.below(folder));
        if let Some(new_folder) = above.and_then(|above| above.strip_suffix(b"/")) {
            *votes.entry(new_folder).or_default() += 1;
        }
    }
    let (winner, _) = votes.into_iter().find(|(_, count)| count * 2 > total)?;
    Some(RelPath::from_bytes(winner))
}
