//! The list of what was deleted and is still missing, across all sessions.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
};

use super::Query;
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    diff::LostPath,
    history::{Author, History},
    plan::{Removal, Removals},
};

/// A file, a folder or a whole workspace that was deleted.
#[derive(Debug, Clone)]
pub struct Deletion {
    /// The folder of the workspace whose history has it.
    pub workspace: PathBuf,
    /// Its place in that workspace. A folder stands for everything in it. The path of a file
    /// outside the workspace is absolute.
    pub path: RelPath,
    /// Whether it is known to be a folder.
    pub is_folder: bool,
    /// How many of its files are missing and can come back.
    pub files: usize,
    /// Whether anything of it can come back. An empty folder can, though it has no files.
    pub is_recoverable: bool,
    /// The parts of it that cannot come back.
    pub lost: Vec<LostPath>,
    /// The last checkpoint before it was deleted.
    pub checkpoint: Id,
    /// When that checkpoint was taken, in milliseconds since 1970.
    pub last_seen: i64,
    /// When a checkpoint first lacked it, unless none has been recorded since.
    pub time: Option<i64>,
    /// Who deleted it.
    pub by: Author,
    /// The start of the prompt, if an agent did.
    pub prompt: Option<String>,
    /// The command of the step that did, if that is known.
    pub command: Option<String>,
}

/// What one removal took away at and below one path.
#[derive(Default)]
struct Row {
    is_folder: bool,
    files: usize,
    is_recoverable: bool,
    lost: Vec<LostPath>,
    /// A path in it, by which to tell who deleted it.
    example: RelPath,
}

impl Query<'_> {
    /// What was deleted at or below `path` and is still missing, the newest first. The search ends
    /// with the checkpoint at which it has found `limit` deletions.
    pub(crate) fn deletions(&self, path: &RelPath, limit: usize) -> Result<Vec<Deletion>> {
        if self.repo.store_if_open().is_none() {
            return Ok(Vec::new());
        }
        self.repo.with_history(|history| {
            self.repo.try_to_extend_until_now(history);
            self.deletions_in(history, path, limit)
        })
    }

    fn deletions_in(
        &self,
        history: &History,
        path: &RelPath,
        limit: usize,
    ) -> Result<Vec<Deletion>> {
        let store = self.repo.store()?;
        let _lease = history.lease_now(store, Vec::new(), Vec::new());
        let exists = |path: &RelPath| self.repo.has_entry_at(path);
        let removals = Removals { history, objects: &store.objects, exists: &exists };

        let mut deletions = Vec::new();
        let mut seen = HashSet::new();
        for removal in removals.below(path) {
            let removal = removal?;
            let segment = removal.segment;
            for (path, row) in rows_of(&removal, &mut seen) {
                let is_recorded = history.now() != Some(segment.to);
                let mut by = removals.author(&removal, &row.example)?;
                // An agent that works in another folder may have deleted this one.
                if removal.is_whole_workspace && !is_recorded && by == Author::User {
                    by = Author::Unclear;
                }
                let (turn, step) = match &by {
                    Author::Agent { session, turn, step } => (history.turn(session, *turn), *step),
                    _ => (None, None),
                };
                let command =
                    turn.zip(step).and_then(|(turn, step)| turn.step(step)?.command.as_ref());
                deletions.push(Deletion {
                    workspace: self.repo.root().to_owned(),
                    path,
                    is_folder: row.is_folder,
                    files: row.files,
                    is_recoverable: row.is_recoverable,
                    lost: row.lost,
                    checkpoint: history.checkpoint(segment.from).map_or(Id::NULL, |last| last.id),
                    last_seen: history.record(segment.from).time,
                    time: is_recorded.then(|| history.record(segment.to).time),
                    prompt: turn.map(|turn| history.prompt(turn).text.clone()),
                    command: command.map(|command| command.read(&store.objects)).transpose()?,
                    by,
                });
            }
            if deletions.len() >= limit {
                break;
            }
        }
        Ok(deletions)
    }
}

/// Groups what is still missing of `removal` under the topmost paths that were deleted. `seen`
/// holds the paths of newer removals, which have a later version of them.
fn rows_of(removal: &Removal<'_>, seen: &mut HashSet<RelPath>) -> BTreeMap<RelPath, Row> {
    let deleted = || removal.held.iter().filter(|removed| !removed.was_renamed);
    let mut folders: HashSet<&RelPath> =
        deleted().filter(|removed| !removed.is_file()).map(|removed| &removed.path).collect();
    let saved_folders = removal.missing_saved().filter(|entry| entry.is_folder());
    folders.extend(saved_folders.map(|entry| &entry.path));
    let top_of = |path: &RelPath| {
        if removal.is_whole_workspace {
            return RelPath::default();
        }
        let top = path.ancestors().filter(|folder| folders.contains(folder)).last();
        top.unwrap_or_else(|| path.clone())
    };

    let mut rows: BTreeMap<RelPath, Row> = BTreeMap::new();
    for removed in &removal.held {
        let is_last_version = seen.insert(removed.path.clone());
        if is_last_version && removed.is_missing && !removed.was_renamed {
            let top = top_of(&removed.path);
            let is_folder = top != removed.path || !removed.is_file();
            let row = rows.entry(top).or_default();
            row.is_folder = is_folder;
            row.is_recoverable = true;
            row.files += usize::from(removed.is_file());
            row.example = removed.path.clone();
        }
    }
    let dot_git = RelPath::from_bytes(".git");
    if removal.has_repository
        && seen.insert(dot_git.clone())
        && !rows.contains_key(&top_of(&dot_git))
    {
        let row = Row {
            is_folder: true,
            is_recoverable: true,
            example: dot_git.clone(),
            ..Row::default()
        };
        rows.insert(dot_git, row);
    }
    for entry in removal.missing_saved().filter(|entry| seen.insert(entry.path.clone())) {
        let top = top_of(&entry.path);
        let is_folder = top != entry.path || entry.is_folder();
        let row = rows.entry(top).or_default();
        row.is_folder = is_folder;
        row.is_recoverable = true;
        row.files += usize::from(!entry.is_folder());
        row.example = entry.path.clone();
    }
    for lost in &removal.lost {
        if seen.insert(lost.path.clone()) {
            // Once the rest of its folder is back, it is listed by itself.
            let top = Some(top_of(&lost.path)).filter(|top| rows.contains_key(top));
            let row = rows.entry(top.unwrap_or_else(|| lost.path.clone())).or_default();
            row.lost.push(lost.clone());
            // Making the folders alone brings nothing back.
            if row.files == 0 && row.example.as_bytes() != b".git" {
                row.is_recoverable = false;
                row.example = lost.path.clone();
            }
        }
    }
    rows
}
