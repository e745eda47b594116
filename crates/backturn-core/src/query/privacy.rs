//! Finding the files that may hold secrets, even under another name or since an ignore rule went.

use std::collections::{BTreeMap, BTreeSet};

use super::Query;
use crate::{
    base::{error::Result, path::RelPath, patterns::Patterns},
    diff::{FileChange, moves::Moves, renames},
    history::{Author, History, Segment},
    snapshot::{Lookup, compare},
    store::Objects,
};

impl Query<'_> {
    /// Those of `paths` that may hold secrets: git ignores them at `point` or at the last
    /// checkpoint, `capture.include` matches them, or their content was once ignored data.
    pub(crate) fn private_among(&self, point: &str, paths: &[RelPath]) -> Result<Vec<RelPath>> {
        let precious = Patterns::parse(self.repo.settings.include().join("\n").as_bytes());
        self.with_points(&[point], |history, session| {
            let then = history.snapshot(history.resolve(session, point)?.0);
            let last = history.ledger().last_checkpoint.iter().map(|last| last.snapshot);
            let objects = &self.repo.store()?.objects;
            let mut lookups: Vec<Lookup<'_>> =
                last.chain([then]).map(|snapshot| Lookup::new(objects, snapshot)).collect();
            let once_data = once_data(history, objects, paths)?;
            let mut private = Vec::new();
            for path in paths {
                let mut is_private = path.is_outside()
                    || once_data.contains(path)
                    || precious.includes(path.as_bytes(), false, false);
                for lookup in &mut lookups {
                    is_private |= lookup.is_ignored(path)?;
                }
                private.extend(is_private.then(|| path.clone()));
            }
            Ok(private)
        })
    }
}

/// Those of `paths` that were ignored data at some checkpoint, or were renamed from a file that was.
fn once_data(history: &History, objects: &Objects, paths: &[RelPath]) -> Result<BTreeSet<RelPath>> {
    // Each name that is being followed back, with the paths that it became.
    let mut names: BTreeMap<RelPath, Vec<RelPath>> =
        paths.iter().map(|path| (path.clone(), vec![path.clone()])).collect();
    let mut found = BTreeSet::new();
    for segment in history.segments().iter().rev() {
        if names.is_empty() {
            break;
        }
        for (old, new) in renames_to(history, objects, segment, &names)? {
            let later = names[&new].clone();
            names.entry(old).or_default().extend(later);
        }
        for file in Moves::between(history, objects, segment.from, segment.to)?.files {
            found.extend(names.get(&file.to).into_iter().flatten().cloned());
        }
        // Whatever stops being data changes the notes, which mark it.
        let earlier = history.snapshot(segment.from);
        if earlier.notes == history.snapshot(segment.to).notes {
            continue;
        }
        let mut earlier = Lookup::new(objects, earlier);
        for (name, later) in &names {
            if earlier.is_data(name)? {
                found.extend(later.iter().cloned());
            }
        }
    }
    Ok(found)
}

/// The old and the new name of each file that got one of `names` in `segment`.
fn renames_to(
    history: &History,
    objects: &Objects,
    segment: &Segment,
    names: &BTreeMap<RelPath, Vec<RelPath>>,
) -> Result<Vec<(RelPath, RelPath)>> {
    let (old, new) = (history.snapshot(segment.from), history.snapshot(segment.to));
    let filter: Vec<RelPath> = names.keys().cloned().collect();
    let mut arrivals = compare(objects, old, new, &filter)?;
    arrivals.retain(|change| names.contains_key(&change.path) && change.new.is_some());
    if arrivals.is_empty() {
        return Ok(Vec::new());
    }
    let mut changes = Vec::new();
    for mut difference in compare(objects, old, new, &[])? {
        // A file that was moved over another one shows as a change to that.
        if names.contains_key(&difference.path) && difference.new.is_some() {
            difference.old = None;
        }
        if !difference.is_unknown() {
            changes.extend(FileChange::split(difference, Author::Unclear));
        }
    }
    let paired = renames::pair(objects, changes)?.into_iter();
    let to_names = paired.filter(|change| names.contains_key(&change.path));
    Ok(to_names.filter_map(|change| Some((change.old_path?, change.path))).collect())
}
