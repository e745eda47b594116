//! Measuring all ignored data, which is only done when the budget must be shared out anew.

use std::sync::OnceLock;

use backturn_sys::stamp::FileKind;

use super::{
    Scan,
    budget::{Amount, Candidate, Unit},
    data::{Role, Surroundings},
    evidence,
    item::{Item, list, search},
    rules::{IGNORE_FILE, Rules, Scope},
    walk::DEEPEST,
};
use crate::{git::Repository, snapshot::Reason};

/// A folder with more large folders than this below it is one data set, and stands or falls whole.
/// This also bounds the time that measuring takes.
const MOST_LARGE_FOLDERS: usize = 32;

impl<'c> Scan<'c> {
    /// If this scan is a census, measures the data among the `items` of a project's folder.
    pub(super) fn add_to_census(&self, items: &[Item<'c>], rules: &Rules<'_>) {
        let Some(census) = &self.census else { return };
        let mut candidates = Vec::new();
        let mut loose_files = Candidate::group(Unit::LooseFiles(rules.path.clone()));
        for item in items.iter().filter(|item| item.role == Role::Data) {
            match self.measure(item, rules, Surroundings::Data) {
                Some(folder) if item.kind == FileKind::Dir => candidates.push(folder),
                Some(file) => loose_files.add(file, self.budget()),
                None => {}
            }
        }
        if loose_files.amount.files > 0 {
            candidates.push(loose_files);
        }
        super::lock(census).extend(candidates);
    }

    /// Returns `None` for an item that would not be captured under any budget.
    fn measure(
        &self,
        item: &Item<'c>,
        rules: &Rules<'_>,
        surroundings: Surroundings,
    ) -> Option<Candidate> {
        if item.kind == FileKind::Dir {
            return self.measure_folder(item, rules, surroundings);
        }
        let stamp = rules.dir.stat(&item.name).ok()?;
        if stamp.kind() == FileKind::Special
            || stamp.size > self.limits.file_size
            || evidence::is_program(rules.dir, &item.name, &stamp)
        {
            return None;
        }
        let was_captured = item.cached.is_some_and(|old| old.entry.blob().is_some());
        Some(Candidate::file(rules.path.join(&item.name), stamp.size, was_captured))
    }

    fn measure_folder(
        &self,
        item: &Item<'c>,
        above: &Rules<'_>,
        surroundings: Surroundings,
    ) -> Option<Candidate> {
        let path = above.path.join(&item.name);
        let dir = above.dir.child(&item.name).ok()?;
        let stamp = dir.stamp().ok()?;
        let cached = item.cached.and_then(|old| self.cache.record(old.entry.folder()?));
        let mut items = list(&dir, &stamp, cached).ok()?;
        let is_worktree = search(&items, b".git").is_ok()
            && Repository::at(&self.request.root.join(&path))
                .is_some_and(|repo| repo.is_linked_worktree());
        if is_worktree || self.is_own_folder(&dir, &stamp) || path.names().count() > DEEPEST {
            return None;
        }
        let rules = Rules {
            parent: Some(above),
            dir: &dir,
            path: &path,
            git: above.git,
            scope: Scope::Out(Reason::Ignored),
            git_file: None,
            own_file: search(&items, IGNORE_FILE).ok().map(|_| OnceLock::new()),
        };
        let surroundings = surroundings.with_entries(&items);
        if surroundings == Surroundings::Generated {
            return None;
        }

        let mut folder = Candidate::group(Unit::Path(path.clone()));
        for index in 0..items.len() {
            items[index].verdict = self.verdict_of(&items[index], &rules);
            let entry = &items[index];
            if self.may_be_data(entry, &rules)
                && self.role_by_evidence(&items, entry, &rules, surroundings) == Role::Data
                && let Some(measured) = self.measure(entry, &rules, surroundings)
            {
                folder.add(measured, self.budget());
            }
            if !folder.small_part.fits_in(self.budget())
                || folder.large_folders > MOST_LARGE_FOLDERS
            {
                return Some(folder.into_immeasurable());
            }
        }
        if folder.amount.files == 0 {
            folder.amount = Amount::EMPTY_FOLDER;
        }
        Some(folder)
    }
}
