//! Planning a recovery: the last version of what was deleted comes back, and nothing else changes.

use std::collections::HashSet;

use super::{
    Plan, Planner,
    removals::{Exists, Removal, Removals, Removed},
    skipped::Cause,
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
        path_tree::Pin,
    },
    diff::losses,
    history::{Author, Effect, Position},
    snapshot::{Difference, Lookup, Node, Snapshot},
};

/// The removals that one recovery takes back.
#[derive(Default)]
struct Choice<'a> {
    /// The newest first.
    removals: Vec<Removal<'a>>,
    /// The position of the checkpoint that the recovery is named after.
    source: Option<Position>,
    /// Other files below the path were deleted earlier, and stay deleted.
    has_earlier_deletions: bool,
}

impl Planner<'_> {
    /// Plans to bring back the last version of `path`. If that is a folder which is still there,
    /// what was last deleted in it comes back. The plan is empty if nothing is missing.
    pub(crate) fn recover(&mut self, path: &RelPath, exists: Exists<'_>) -> Result<Plan> {
        let history = self.history;
        let name = if path.is_root() { self.root.display().to_string() } else { path.to_string() };
        let is_folder_now = exists(path) && matches!(self.draft.get(path)?, Some(Node::Dir { .. }));
        let removals = Removals { history, objects: self.objects, exists };
        let choice = choose(removals, path, is_folder_now)?;
        let git_removal = self.git_removal_at(path);
        let Some(source) = choice.source.or(git_removal.map(|segment| segment.from)) else {
            if exists(path) {
                return Ok(Plan::new(format!("recovery of {name}"), Effect::ConversationOnly {}));
            }
            return Err(Error::new(ErrorKind::NotFound, format!("no checkpoint holds {name}"))
                .with_hint(
                    "`backturn recover` lists what was deleted, and `backturn status` what \
                     checkpoints leave out.",
                ));
        };

        let what = if is_folder_now { format!("what was deleted in {name}") } else { name.clone() };
        let mut plan = Plan::new(
            format!("recovery of {what}, from {}", history.describe(source)),
            Effect::Recover { from: self.checkpoint_id(source), path: path.clone() },
        );
        // Where the path is there, a file that was renamed in it is not missing from it.
        let with_renamed = !is_folder_now;
        for removal in &choice.removals {
            self.bring_back(removal, with_renamed, exists, &mut plan)?;
            plan.bring_back(removal.saved.iter().map(|each| each.saved));
            plan.lost.extend(removal.lost.iter().cloned());
            plan.regenerable.extend(removal.regenerable.iter().cloned());
        }
        plan.lost = losses::without_nested(plan.lost);
        if let Some(segment) = git_removal {
            self.draft_git_recovery(segment, &mut plan)?;
        }

        if !exists(&RelPath::default()) {
            plan.warnings.push(format!("the folder {} is made again", self.root.display()));
        } else if choice.removals.iter().any(|removal| removal.is_whole_workspace)
            && history.snapshot(self.now) != Snapshot::EMPTY
        {
            plan.warnings.push(format!(
                "{} was made anew since then, and may hold a different project",
                self.root.display()
            ));
        }
        if choice.has_earlier_deletions {
            plan.warnings.push(format!(
                "other files in {name} were deleted earlier, and stay so; \
                 `backturn recover` lists them"
            ));
        }
        Ok(plan)
    }

    fn checkpoint_id(&self, at: Position) -> Id {
        self.history.checkpoint(at).expect("a segment ends at checkpoints").id
    }

    fn bring_back(
        &mut self,
        removal: &Removal<'_>,
        with_renamed: bool,
        exists: Exists<'_>,
        plan: &mut Plan,
    ) -> Result<()> {
        let source = self.history.snapshot(removal.segment.from);
        let checkpoint = self.checkpoint_id(removal.segment.from);
        let mut missing = Vec::new();
        for Removed { path, node, is_missing, was_renamed } in &removal.held {
            // A newer removal has the path's last version.
            if (*was_renamed && !with_renamed) || self.draft.is_edited(path) {
                continue;
            }
            if *is_missing {
                missing.push(Difference {
                    path: path.clone(),
                    old: None,
                    new: Some(*node),
                    ignored: false,
                    data: false,
                    on_the_way: false,
                });
                continue;
            }
            let is_back = match self.draft.get(path)? {
                Some(Node::LeftOut(_)) => node.folder().is_some(),
                Some(present) => present.blob() == node.blob(),
                None => false,
            };
            if !is_back && !plan.exceptions.contains(path) {
                plan.skip(std::slice::from_ref(path), Cause::Replaced { checkpoint });
            }
        }

        let replacements = self.split_off_databases_to_restore(&mut missing, source, &[], plan)?;
        for replacement in &replacements {
            self.clear_database(replacement);
        }
        let mut model = Lookup::new(self.objects, source);
        for difference in &missing {
            if !plan.exceptions.contains(&difference.path) {
                self.put_back(difference, &mut model, exists, plan)?;
            }
        }
        for replacement in &replacements {
            self.fill_database(replacement, plan)?;
        }
        Ok(())
    }

    /// Puts a missing path back, unless something else is where its folder must be.
    fn put_back(
        &mut self,
        missing: &Difference,
        model: &mut Lookup<'_>,
        exists: Exists<'_>,
        plan: &mut Plan,
    ) -> Result<()> {
        let path = &missing.path;
        let paths = std::slice::from_ref(path);
        match self.draft.get(path)? {
            // The scan must look into the folder that it left out before a file can go there.
            Some(Node::LeftOut(reason)) => {
                if !self.draft.want(path, reason, Pin::Forced) {
                    plan.skip(paths, Cause::NotStorable(reason));
                }
            }
            // It was there a moment ago, when the workspace was scanned.
            Some(_) if !exists(path) => plan.skip(paths, Cause::InTheWay(path.clone())),
            Some(_) => {}
            None => match self.draft.make_way(path, model, false)? {
                Some(blocker) => plan.skip(paths, Cause::InTheWay(blocker)),
                None => self.draft.set(path, missing.new),
            },
        }
        Ok(())
    }
}

/// Picks the removals that make up the last version of `path`.
///
/// That is the newest removal. A folder is often emptied first and removed later, so the search
/// goes on until it has found a file. In a folder that is still there, all that the same turn
/// deleted comes back, since an agent may delete file by file.
fn choose<'a>(removals: Removals<'a>, path: &RelPath, is_folder_now: bool) -> Result<Choice<'a>> {
    let mut choice = Choice::default();
    let mut deleter_of_files: Option<Author> = None;
    for removal in removals.below(path) {
        let mut removal = match removal {
            Ok(removal) => removal,
            // Damage further back must not keep the user from what was found.
            Err(_) if deleter_of_files.is_some() => break,
            Err(cause) => return Err(cause),
        };
        let is_about_one_file = !is_folder_now
            && (removal.held.iter().any(|removed| removed.path == *path && removed.is_file())
                || removal
                    .saved
                    .iter()
                    .any(|each| each.saved.entry.path == *path && !each.saved.entry.is_folder())
                || removal.lost.iter().any(|lost| path.is_within(&lost.path)));
        if is_about_one_file && choice.removals.is_empty() {
            choice.source = Some(removal.segment.from);
            choice.removals.push(removal);
            break;
        }

        let is_wanted =
            |removed: &&Removed| removed.is_missing && !(removed.was_renamed && is_folder_now);
        let mut wanted = removal.held.iter().filter(is_wanted).peekable();
        let has_saved = removal.missing_saved().next().is_some();
        if wanted.peek().is_none() && !has_saved && removal.lost.is_empty() {
            continue;
        }
        let file = wanted.find(|removed| removed.is_file()).map(|file| &file.path);
        let file = file.or_else(|| missing_saved_files(&removal).next());
        let deleter = file.map(|file| removals.author(&removal, file)).transpose()?;
        match (&deleter_of_files, deleter) {
            (None, None) => {
                choice.source.get_or_insert(removal.segment.from);
            }
            (None, Some(deleter)) => {
                choice.source = Some(removal.segment.from);
                deleter_of_files = Some(deleter);
            }
            (Some(first @ Author::Agent { .. }), Some(deleter))
                if is_folder_now && first.shares_turn_with(&deleter) =>
            {
                choice.source = Some(removal.segment.from);
            }
            // A redo gives saved data back to the step that deleted it, so the rest is found there.
            (Some(_), _)
                if has_saved
                    && matches!(&choice.removals[..], [only] if removals.is_redo(only)) =>
            {
                removal.held.clear();
            }
            (Some(_), _) if has_other_missing_file(&removal, &choice) => {
                choice.has_earlier_deletions = true;
                break;
            }
            (Some(_), _) => continue,
        }
        choice.removals.push(removal);
    }
    Ok(choice)
}

/// Whether `removal` deleted a file that is still missing, and that `choice` does not bring back.
fn has_other_missing_file(removal: &Removal<'_>, choice: &Choice<'_>) -> bool {
    let held = choice.removals.iter().flat_map(|chosen| &chosen.held);
    let mut chosen: HashSet<&RelPath> = held.map(|removed| &removed.path).collect();
    chosen.extend(choice.removals.iter().flat_map(missing_saved_files));
    let is_missing_file =
        |removed: &&Removed| removed.is_file() && removed.is_missing && !removed.was_renamed;
    let files = removal.held.iter().filter(is_missing_file).map(|removed| &removed.path);
    files.chain(missing_saved_files(removal)).any(|path| !chosen.contains(path))
}

fn missing_saved_files<'a>(removal: &'a Removal<'_>) -> impl Iterator<Item = &'a RelPath> {
    removal.missing_saved().filter(|entry| !entry.is_folder()).map(|entry| &entry.path)
}
