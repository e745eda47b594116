//! Ignored data in a restore, which deletes none unless an edit tool created it.

use std::collections::HashSet;

use super::{Plan, Planner, databases::Replacement, skipped::Cause};
use crate::{
    base::{error::Result, path::RelPath, text::name_some},
    history::Position,
    snapshot::{Difference, Lookup},
};

impl Planner<'_> {
    /// Takes out of a restore to `target` what would delete ignored data, and names what stays.
    pub(super) fn spare_new_data(
        &mut self,
        target: Position,
        differences: &mut Vec<Difference>,
        replacements: &mut Vec<Replacement>,
        plan: &mut Plan,
    ) -> Result<()> {
        self.spare_files_in_place_of_folders(differences, plan)?;
        let would_delete = |difference: &Difference| {
            difference.data && difference.new.is_none() && !difference.is_unknown()
        };
        let mut new_databases = Vec::new();
        for Replacement { database, target, .. } in replacements.iter() {
            if target.is_empty() && self.draft.is_data(&database.path)? {
                new_databases.push(database.path.clone());
            }
        }
        if new_databases.is_empty() && !differences.iter().any(would_delete) {
            return Ok(());
        }

        let created = self.created_by_edit_tools(target)?;
        new_databases.retain(|path| !created.contains(path));
        replacements.retain(|replacement| !new_databases.contains(&replacement.database.path));
        let spared = differences.extract_if(.., |difference| {
            would_delete(difference) && !created.contains(&difference.path)
        });
        let spared = spared.filter(|difference| !difference.on_the_way);
        let mut spared: Vec<RelPath> = spared.map(|difference| difference.path).collect();
        spared.extend(new_databases);

        // A file cannot come back where a folder has to stay.
        let folders: HashSet<RelPath> = spared.iter().flat_map(RelPath::ancestors).collect();
        let is_shut_out = |difference: &mut Difference| {
            folders.contains(&difference.path)
                && difference.new.is_some_and(|node| node.blob().is_some())
        };
        for Difference { path, .. } in differences.extract_if(.., is_shut_out) {
            plan.skip(std::slice::from_ref(&path), Cause::InTheWay(path.clone()));
        }

        let all: HashSet<&RelPath> = spared.iter().collect();
        let mut topmost: Vec<&RelPath> =
            spared.iter().filter(|path| !all.contains(&path.parent())).collect();
        topmost.sort();
        if !topmost.is_empty() {
            plan.warnings.push(format!(
                "ignored data that the checkpoint lacks is not deleted: {}",
                name_some(&topmost)
            ));
        }
        Ok(())
    }

    /// A folder cannot come back where a file of ignored data is now.
    fn spare_files_in_place_of_folders(
        &mut self,
        differences: &mut Vec<Difference>,
        plan: &mut Plan,
    ) -> Result<()> {
        let mut blockers = Vec::new();
        for Difference { path, old, new, .. } in differences.iter() {
            if old.is_some_and(|node| node.blob().is_some())
                && new.is_some_and(|node| node.folder().is_some())
                && self.draft.is_data(path)?
            {
                blockers.push(path.clone());
            }
        }
        for blocker in blockers {
            differences.retain(|difference| !difference.path.is_within(&blocker));
            plan.skip(std::slice::from_ref(&blocker), Cause::InTheWay(blocker.clone()));
        }
        Ok(())
    }

    /// The files that edit tools have created since `since`, with the folders above them.
    fn created_by_edit_tools(&self, since: Position) -> Result<HashSet<RelPath>> {
        let history = self.history;
        let mut created = HashSet::new();
        let steps = history.turns_active_since(since).flat_map(|turn| &turn.steps);
        for step in steps.filter(|step| step.begin >= since) {
            let Some(before) = history.checkpoint(step.begin) else { continue };
            let end = history.checkpoint(step.end.unwrap_or(self.now));
            let (Some(paths), Some(after)) = (&step.paths, end) else { continue };
            let mut before = Lookup::new(self.objects, before.snapshot);
            let mut after = Lookup::new(self.objects, after.snapshot);
            for path in paths {
                if before.get(path)?.is_none() && after.get(path)?.is_some() {
                    created.extend(path.ancestors().chain([path.clone()]));
                }
            }
        }
        Ok(created)
    }
}
