//! What was destroyed where no checkpoint holds it, and so cannot be brought back.

use std::collections::{BTreeMap, HashSet};

use super::{ChangeKind, moves::Moves};
use crate::{
    base::{error::Result, path::RelPath, text::name_some},
    history::{Author, Checkpoint, History, Segment, Span},
    saved::Coverage,
    scan::{is_generated_file, is_generated_folder_name},
    snapshot::{Difference, Inventory, Listed, Lookup, Node, Reason, compare},
    store::Objects,
};

/// A change that cannot be taken back, since no checkpoint holds what was there before.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LostPath {
    /// Where. A folder stands for everything in it. A path outside the workspace is absolute.
    pub path: RelPath,
    /// Why no checkpoint holds it.
    pub reason: Reason,
    /// Whether it was deleted, modified or, outside the workspace, added.
    pub kind: ChangeKind,
}

impl LostPath {
    /// What happened to it, in words for people.
    pub fn describe(&self) -> &'static str {
        match self.kind {
            ChangeKind::Deleted => "deleted, and cannot be brought back",
            ChangeKind::Added => "created, and cannot be taken back",
            _ => "overwritten, and cannot be brought back",
        }
    }
}

/// One line for all of `lost`, such as `deleted, and cannot be brought back: data, notes.txt`.
pub fn summarize_losses(lost: &[LostPath]) -> String {
    let mut groups = Vec::new();
    for kind in [ChangeKind::Deleted, ChangeKind::Modified, ChangeKind::Added] {
        let group: Vec<&LostPath> = lost.iter().filter(|lost| lost.kind == kind).collect();
        if let Some(first) = group.first() {
            let paths: Vec<&RelPath> = group.iter().map(|lost| &lost.path).collect();
            groups.push(format!("{}: {}", first.describe(), name_some(&paths)));
        }
    }
    groups.join("; ")
}

/// What `new` no longer has of the data that `old` left out, apart from what is `saved`.
pub(crate) fn between(
    objects: &Objects,
    old: &Checkpoint,
    new: &Checkpoint,
    saved: &Coverage<'_>,
) -> Result<Vec<LostPath>> {
    let mut lost = match old.inventory.zip(new.inventory) {
        Some((before, after)) if before == after => Vec::new(),
        Some((before, after)) => {
            let mut present = Present {
                objects,
                inventory: Inventory::read(objects, after)?,
                snapshot: Lookup::new(objects, new.snapshot),
                saved,
            };
            present.losses_since(&Inventory::read(objects, before)?)?
        }
        None => deleted_by_name(objects, old, new)?,
    };
    if new.has_other_repository_than(old) {
        let path = RelPath::from_bytes(".git");
        lost.push(LostPath { path, reason: Reason::Repository, kind: ChangeKind::Modified });
    }
    super::git::narrow_loss_of_repository(objects, old, saved, &mut lost)?;
    Ok(lost)
}

/// What the agent destroyed in `span`, or may have. What it had made itself in that span is no loss.
pub(crate) fn of_span(history: &History, objects: &Objects, span: &Span) -> Result<Vec<LostPath>> {
    let mut lost: BTreeMap<RelPath, LostPath> = BTreeMap::new();
    let segments = history.segments_of(span);
    let checkpoint = |at| history.checkpoint(at).expect("a segment ends at checkpoints");
    for segment in &segments {
        let start = checkpoint(segments[0].from);
        let saved = Coverage::new(&history.saved_between(segment.from, segment.to), |_| true);
        let mut found = between(objects, checkpoint(segment.from), checkpoint(segment.to), &saved)?;
        found.retain(|lost| may_be_work_of(history, segment, span, lost));
        if found.is_empty() {
            continue;
        }
        Moves::between(history, objects, segment.from, segment.to)?.remove_from(&mut found);
        let inventory = start.inventory.map(|id| Inventory::read(objects, id)).transpose()?;
        let mut snapshot = Lookup::new(objects, start.snapshot);
        for each in found {
            let was_left_out = matches!(snapshot.get(&each.path)?, Some(Node::LeftOut(_)));
            if was_left_out && inventory.as_ref().is_none_or(|listed| !lacks(listed, &each.path)) {
                lost.insert(each.path.clone(), each);
            }
        }
    }
    let outside = super::outside::losses(&history.outside_edits_in(span));
    Ok(without_nested(lost.into_values().chain(outside).collect()))
}

/// The paths among `differences` that were left out and are gone, and that are no loss: a tool can
/// make them again.
pub(crate) fn regenerable(differences: &[Difference], lost: &[LostPath]) -> Vec<RelPath> {
    let is_removed = |difference: &&Difference| {
        difference.new.is_none()
            && matches!(difference.old, Some(Node::LeftOut(Reason::Ignored | Reason::Dependency)))
            && !lost.iter().any(|lost| lost.path.is_within(&difference.path))
    };
    differences.iter().filter(is_removed).map(|difference| difference.path.clone()).collect()
}

/// Drops each path that lies in a deleted folder which is listed too.
pub(crate) fn without_nested(mut lost: Vec<LostPath>) -> Vec<LostPath> {
    lost.sort_by(|a, b| a.path.cmp(&b.path));
    lost.dedup_by(|a, b| a.path == b.path);
    let paths: HashSet<RelPath> = lost.iter().map(|lost| lost.path.clone()).collect();
    lost.retain(|lost| !lost.path.ancestors().any(|folder| paths.contains(&folder)));
    lost
}

fn may_be_work_of(history: &History, segment: &Segment, span: &Span, lost: &LostPath) -> bool {
    let difference = Difference {
        path: lost.path.clone(),
        old: Some(Node::LeftOut(lost.reason)),
        new: None,
        ignored: true,
        data: false,
        on_the_way: false,
    };
    let author = history.author(segment, &difference);
    author.is_in(span) || author == Author::Unclear
}

/// Whether `inventory` shows that nothing was at `path`, in a folder that it lists.
pub(crate) fn lacks(inventory: &Inventory, path: &RelPath) -> bool {
    inventory.get(path).is_none()
        && path.ancestors().find_map(|folder| inventory.get(&folder)) == Some(Listed::Folder)
}

/// The later of two checkpoints.
struct Present<'a> {
    objects: &'a Objects,
    inventory: Inventory,
    snapshot: Lookup<'a>,
    saved: &'a Coverage<'a>,
}

impl Present<'_> {
    fn losses_since(&mut self, earlier: &Inventory) -> Result<Vec<LostPath>> {
        // A file that was only moved keeps its inode, size and time.
        let present_files: HashSet<Listed> =
            self.inventory.iter().map(|(.., listed)| listed).collect();
        let mut lost = Vec::new();
        let mut has_survivors = HashSet::new();
        for (path, reason, listed) in earlier.iter() {
            let kind = match listed {
                Listed::Folder | Listed::GeneratedFolder => continue,
                Listed::File { .. } if present_files.contains(&listed) => None,
                _ if self.saved.has_version(path, listed) => None,
                _ => self.change_to(path, listed)?,
            };
            match kind {
                Some(_) if listed == Listed::UnlistedFolder && self.saved.has(path) => {
                    has_survivors.extend(path.ancestors());
                    for missed in self.saved.missed_in(path) {
                        let kind = ChangeKind::Deleted;
                        lost.push(LostPath { path: missed.clone(), reason, kind });
                    }
                    has_survivors.insert(path.clone());
                }
                // A later version of the file is saved.
                Some(_) if self.saved.has(path) => {
                    has_survivors.extend(path.ancestors());
                    lost.push(LostPath { path: path.clone(), reason, kind: ChangeKind::Modified });
                }
                Some(kind) => lost.push(LostPath { path: path.clone(), reason, kind }),
                None => has_survivors.extend(path.ancestors()),
            }
        }
        // A folder that is gone with all its data is named in place of that data.
        for each in lost.iter_mut().filter(|lost| lost.kind == ChangeKind::Deleted) {
            for folder in each.path.clone().ancestors() {
                let is_whole = earlier.get(&folder).is_some() && !has_survivors.contains(&folder);
                if !is_whole || self.change_to(&folder, Listed::Folder)?.is_none() {
                    break;
                }
                each.path = folder;
            }
        }
        Ok(without_nested(lost))
    }

    /// What has become of a path that was `listed`. Returns `None` if it is as it was, or if that
    /// cannot be told.
    fn change_to(&mut self, path: &RelPath, listed: Listed) -> Result<Option<ChangeKind>> {
        if let Some(now) = self.inventory.get(path) {
            return Ok(now.was_written_since(listed).then_some(ChangeKind::Modified));
        }
        let is_replaced = match (self.snapshot.get(path)?, listed) {
            (None, _) => return Ok(Some(ChangeKind::Deleted)),
            (Some(Node::LeftOut(_)), _) => {
                return Ok(lacks(&self.inventory, path).then_some(ChangeKind::Deleted));
            }
            // It is captured now, and only its size can be compared.
            (Some(Node::File { id, .. } | Node::Link { id }), Listed::File { size, .. }) => {
                self.objects.size(id)? != size
            }
            (Some(Node::Dir { .. }), listed) => matches!(listed, Listed::File { .. }),
            (Some(_), _) => true,
        };
        Ok(is_replaced.then_some(ChangeKind::Modified))
    }
}

/// For checkpoints of store format 1, which have no inventory: the paths that were left out and
/// are gone, unless their names show that a tool made them.
fn deleted_by_name(objects: &Objects, old: &Checkpoint, new: &Checkpoint) -> Result<Vec<LostPath>> {
    if old.snapshot.notes == new.snapshot.notes {
        return Ok(Vec::new());
    }
    let mut earlier = Lookup::new(objects, old.snapshot);
    let mut lost = Vec::new();
    for Difference { path, old, new, .. } in compare(objects, old.snapshot, new.snapshot, &[])? {
        let (Some(Node::LeftOut(reason)), None) = (old, new) else { continue };
        let Some(Node::Dir { snapshot: folder, .. }) = earlier.get(&path.parent())? else {
            continue;
        };
        let siblings = earlier.entries(folder)?;
        let has_sibling = |name: &[u8]| siblings.iter().any(|entry| entry.name == name);
        if reason.may_hide_data()
            && !is_generated_folder_name(path.name(), has_sibling)
            && !is_generated_file(path.name(), has_sibling)
        {
            lost.push(LostPath { path, reason, kind: ChangeKind::Deleted });
        }
    }
    Ok(lost)
}
