//! Searching what the entries of the log changed: by a text, and by a pattern for paths.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use gix_ignore::glob::wildmatch;
use rayon::prelude::*;

use super::Query;
use crate::{
    base::{error::Result, id::Id, path::RelPath, threads::on_all_cores},
    diff::FileChange,
    history::{History, Segment},
    snapshot::compare,
    store::Objects,
};

/// Larger files are not searched.
const LARGEST_SEARCHED: u64 = 64 << 20;

/// Whether `change` adds or removes `text`. As in `git log -S`, a text that only moves within its
/// file does not count.
pub(super) fn adds_or_removes(objects: &Objects, change: &FileChange, text: &str) -> Result<bool> {
    let count = |blob: Option<Id>| -> Result<Option<usize>> {
        let Some(id) = blob else { return Ok(Some(0)) };
        let content = objects.read_up_to(id, LARGEST_SEARCHED)?;
        Ok(content.map(|content| content.find_iter(text).count()))
    };
    let (old, new) = change.blobs();
    Ok(old != new && count(old)?.zip(count(new)?).is_some_and(|(old, new)| old != new))
}

fn is_glob(path: &[u8]) -> bool {
    path.find_byteset("*?[").is_some()
}

/// As in git's pathspecs, `*` also matches a slash, and `**/` may match nothing.
pub(super) fn matches_glob(pattern: &[u8], path: &RelPath) -> bool {
    let modes = [wildmatch::Mode::empty(), wildmatch::Mode::NO_MATCH_SLASH_LITERAL];
    modes.into_iter().any(|mode| wildmatch(pattern.into(), path.as_bytes().into(), mode))
}

impl Query<'_> {
    /// `paths`, with each glob followed by the changed paths that it matches. A name that a changed
    /// path really has, such as `[id].tsx`, is no glob.
    pub(crate) fn expand_globs(&self, paths: &[RelPath]) -> Result<Vec<RelPath>> {
        let mut expanded = paths.to_vec();
        let mut globs: Vec<&RelPath> =
            paths.iter().filter(|path| is_glob(path.as_bytes())).collect();
        globs.retain(|glob| self.repo.root().join(glob).symlink_metadata().is_err());
        if globs.is_empty() || self.repo.store_path().is_none() {
            return Ok(expanded);
        }
        let objects = &self.repo.store()?.objects;
        let changed = self.repo.with_history(|history| {
            self.repo.try_to_extend_until_now(history);
            Ok(changed_paths(history, objects))
        })?;
        for glob in globs.into_iter().filter(|glob| !changed.contains(glob)) {
            let matching = changed.iter().filter(|path| matches_glob(glob.as_bytes(), path));
            expanded.extend(matching.cloned());
        }
        Ok(expanded)
    }
}

/// Every path that has changed between two checkpoints of `history`.
fn changed_paths(history: &History, objects: &Objects) -> BTreeSet<RelPath> {
    let changed_in = |segment: &Segment| {
        let (from, to) = (history.snapshot(segment.from), history.snapshot(segment.to));
        // The log names a damaged checkpoint, and still lists the others.
        let differences = compare(objects, from, to, &[]).unwrap_or_default();
        differences.into_iter().map(|difference| difference.path)
    };
    on_all_cores(|| history.segments().par_iter().flat_map_iter(changed_in).collect())
}
