//! The part of a plan that moves saved data between the store and the workspace.
//!
//! No snapshot has that data, so a planner only chooses the entries. `planning/saved.rs` then
//! looks at the folder to see which of them can move.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Plan, Planner, selection::Selection, skipped::Cause};
use crate::{
    base::{error::Result, path::RelPath, text::name_some},
    diff::{ChangeKind, FileChange, LostPath, losses},
    history::{Author, Position, SavedEntry},
    saved::{self, Content, Coverage, Deleter, Entry, SavedPath, SavedSet},
    snapshot::{Difference, Lookup, Node, Snapshot},
};

/// More paths than this that cannot move for one cause are named by the folder that they share.
const MOST_NAMED_SINGLY: usize = 20;

/// The saved entries that a plan moves. This is part of the journal.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Transfers {
    /// They go back into the store, as in a redo. Otherwise they go into the workspace.
    pub is_withdrawal: bool,
    /// Sorted by path, once the plan is complete.
    pub items: Vec<Transfer>,
    /// Git's own data, which joins the items if the user asks for git to go back.
    #[serde(skip)]
    git_items: Vec<Transfer>,
    /// The step that each set is from, by the set's name.
    pub deleters: BTreeMap<String, Deleter>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Transfer {
    /// The name of its set.
    pub set: String,
    pub entry: Entry,
    /// The workspace has it already, or other actions of the plan make it.
    pub is_in_place: bool,
}

/// Why a saved entry does not move.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SavedObstacle {
    /// Something else has its path, or that of a folder above it.
    Occupied,
    /// It is a repository's own data.
    NeedsGit,
    /// It has been written to, or is open for writing, since it came back.
    Changed,
}

impl Transfers {
    /// The items that change the workspace.
    pub(crate) fn moving(&self) -> impl DoubleEndedIterator<Item = &Transfer> {
        self.items.iter().filter(|item| !item.is_in_place)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.moving().next().is_none()
    }

    fn add(&mut self, saved: SavedEntry<'_>) {
        let set = saved.set.folder.name.clone();
        self.deleters.entry(set.clone()).or_insert_with(|| saved.set.by.clone());
        self.items.push(Transfer { set, entry: saved.entry.clone(), is_in_place: false });
    }

    /// The outermost paths that move.
    fn summary(&self) -> Vec<SavedPath> {
        saved::summarize(self.moving().map(|item| (&self.deleters[&item.set], &item.entry)))
    }

    /// Takes out what lies at or below `path`.
    pub(super) fn postpone(&mut self, path: &RelPath) {
        self.items.retain(|item| !item.entry.path.is_within(path));
        self.git_items.retain(|item| !item.entry.path.is_within(path));
    }
}

impl Plan {
    /// Adds those of `entries` that the store still has. Of several with one path, the one that
    /// was added first comes back.
    pub(crate) fn bring_back<'a>(&mut self, entries: impl IntoIterator<Item = SavedEntry<'a>>) {
        for saved in entries.into_iter().filter(|saved| saved.entry.is_held()) {
            self.transfers.add(saved);
        }
    }

    /// Names the saved paths that stay where they are. They are sorted.
    pub(crate) fn skip_saved(&mut self, paths: &[RelPath], obstacle: SavedObstacle) {
        let all: HashSet<&RelPath> = paths.iter().collect();
        let mut outermost = paths.to_vec();
        outermost.retain(|path| !path.ancestors().any(|folder| all.contains(&folder)));
        let by_top_folder = outermost.chunk_by(|a, b| a.names().next() == b.names().next());
        for group in by_top_folder {
            let is_shared = |folder: &RelPath| group.iter().all(|path| path.is_within(folder));
            let shared_folder = group[0].ancestors().find(is_shared);
            match shared_folder.filter(|_| group.len() > MOST_NAMED_SINGLY) {
                Some(folder) => self.skip(&[folder], Cause::Saved(obstacle)),
                None => {
                    for path in group {
                        self.skip(std::slice::from_ref(path), Cause::Saved(obstacle));
                    }
                }
            }
        }
    }

    /// Names a saved file whose content is not what it was before the command.
    pub(crate) fn add_saved_loss(&mut self, entry: &Entry, kind: ChangeKind) {
        self.lost.push(LostPath { path: entry.path.clone(), reason: entry.reason, kind });
    }

    /// Gives the plan the items that can move, sorted by path, and shows them among its changes.
    pub(crate) fn set_transfers(&mut self, mut items: Vec<Transfer>) {
        self.lost = losses::without_nested(std::mem::take(&mut self.lost));
        // A redo only takes away again what the user asked for.
        if !self.transfers.is_withdrawal {
            let git_items: Vec<Transfer> =
                items.extract_if(.., |item| item.entry.is_git_data()).collect();
            let paths: Vec<RelPath> =
                git_items.iter().map(|item| item.entry.path.clone()).collect();
            self.skip_saved(&paths, SavedObstacle::NeedsGit);
            self.transfers.git_items = git_items;
        }
        self.transfers.items = items;
        let summary = self.transfers.summary();
        if summary.is_empty() {
            return;
        }
        self.show_as_changes(&summary);
        let names = name_some(&summary.iter().map(SavedPath::describe).collect::<Vec<_>>());
        self.warnings.push(if self.transfers.is_withdrawal {
            format!("moved into the store again, from where it can come back: {names}")
        } else {
            format!(
                "saved by hard link just before it was deleted: {names}. A link does not guard \
                 against a write in place, so each file comes back as it was last written"
            )
        });
    }

    /// Lets the saved `.git` folders of nested repositories and worktrees come back too.
    pub(super) fn include_saved_git_data(&mut self) {
        // A worktree's folder is of no use in a `.git` that is not there, and is not rebuilt.
        let is_own_git = |item: &Transfer| item.entry.path.as_bytes() == b".git";
        let lacks_repository =
            self.transfers.git_items.iter().any(is_own_git) && !self.changes_git();
        if self.transfers.git_items.is_empty() || lacks_repository {
            return;
        }
        self.unskip_saved_git_data();
        let shown: HashSet<RelPath> =
            self.changes.iter().map(|change| change.path.clone()).collect();
        let transfers = &mut self.transfers;
        transfers.items.append(&mut transfers.git_items);
        transfers.items.sort_by(|a, b| a.entry.path.cmp(&b.entry.path));
        let mut summary = transfers.summary();
        summary.retain(|saved| !shown.contains(&saved.path) && saved.path.as_bytes() != b".git");
        self.show_as_changes(&summary);
    }

    fn show_as_changes(&mut self, summary: &[SavedPath]) {
        let acted_on: HashSet<&RelPath> = self.actions.iter().map(|action| &action.path).collect();
        let is_withdrawal = self.transfers.is_withdrawal;
        for saved in summary {
            if is_withdrawal && acted_on.contains(&saved.path) {
                continue;
            }
            let node = if saved.is_folder {
                Node::Dir { snapshot: Snapshot::EMPTY, mode: 0o755 }
            } else {
                Node::LeftOut(saved.reason)
            };
            let difference = Difference {
                path: saved.path.clone(),
                old: is_withdrawal.then_some(node),
                new: (!is_withdrawal).then_some(node),
                ignored: true,
                data: false,
                on_the_way: false,
            };
            self.changes.extend(FileChange::split(difference, Author::Backturn));
        }
        self.changes.sort_by_cached_key(|change| (change.path.is_outside(), change.path.clone()));
        let moved: HashSet<&RelPath> = summary.iter().map(|saved| &saved.path).collect();
        self.left.retain(|left| !moved.contains(&left.path));
    }
}

/// Whether `entry` is at or below one of the paths `only`, or is a folder that leads to one.
pub(super) fn is_asked_for(entry: &Entry, only: &[RelPath]) -> bool {
    entry.path.passes(only) || only.iter().any(|named| named.is_within(&entry.path))
}

impl<'a> Planner<'a> {
    /// Adds to `plan` what existed at the checkpoint `at`, and was saved when a later step deleted it.
    pub(super) fn restore_saved(
        &self,
        at: Position,
        only: &[RelPath],
        plan: &mut Plan,
    ) -> Result<()> {
        // A bisect only visits old states, and could not take the data away again.
        if self.leaves_data_alone {
            return Ok(());
        }
        let sets = self.history.saved_between(at, self.now);
        let entries = self.history.existing_at(self.objects, at, &sets)?;
        plan.bring_back(entries.into_iter().filter(|saved| is_asked_for(saved.entry, only)));
        Ok(())
    }

    /// Adds to `plan` the saved deletions of `selection` at or below `only`. Returns all that the
    /// selected turns have saved, which is neither lost nor regenerable.
    pub(super) fn take_back_saved(
        &self,
        selection: &mut Selection,
        only: &[RelPath],
        plan: &mut Plan,
    ) -> Coverage<'a> {
        let history = self.history;
        // The oldest version of a path is the one from before all the selected turns.
        selection.saved.sort_by_key(|saved| saved.set);
        let asked_for = selection.saved.iter().filter(|saved| is_asked_for(&saved.entry, only));
        plan.bring_back(asked_for.map(|saved| SavedEntry {
            set: &history.saved_sets()[saved.set],
            entry: &saved.entry,
        }));
        let sets: Vec<&SavedSet> =
            selection.spans.iter().flat_map(|span| history.saved_in(span)).collect();
        Coverage::new(&sets, |_| true)
    }

    /// Makes `plan` put into the store again what the operation at `at` has brought back from there.
    pub(super) fn withdraw_saved(&self, at: Position, plan: &mut Plan) -> Result<()> {
        let history = self.history;
        let safety = history.record(at).operation().map(|operation| operation.safety);
        let Some(before) = safety.and_then(|id| history.position_of(id)) else { return Ok(()) };
        // `forget` gives a checkpoint a new id.
        let ids: Vec<_> = history.record(before).formerly.iter().copied().chain(safety).collect();
        plan.transfers.is_withdrawal = true;
        for set in history.saved_sets() {
            for entry in &set.manifest().entries {
                if entry.returned_by.is_some_and(|id| ids.contains(&id)) {
                    plan.transfers.add(SavedEntry { set, entry });
                }
            }
        }

        // The folders that the operation made can only go once the saved files have left them.
        let mut earlier = Lookup::new(self.objects, history.snapshot(before));
        let items = &mut plan.transfers.items;
        let mut known: HashSet<RelPath> =
            items.iter().map(|item| item.entry.path.clone()).collect();
        let mut folders = Vec::new();
        for item in &*items {
            for folder in item.entry.path.ancestors() {
                if !known.insert(folder.clone()) || earlier.get(&folder)?.is_some() {
                    break;
                }
                folders.push(Transfer::folder_above(item, folder, 0o755));
            }
        }
        items.extend(folders);
        Ok(())
    }
}

impl Transfer {
    /// A folder that `item` needs, and that is in no set since checkpoints hold it.
    pub(crate) fn folder_above(item: &Self, path: RelPath, mode: u32) -> Self {
        let content = Content::Folder { mode, is_indivisible: false };
        let entry = Entry { path, content, ..item.entry.clone() };
        Self { set: item.set.clone(), entry, is_in_place: false }
    }
}
