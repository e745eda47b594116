//! Which commits one ref has and another lacks, read from the kept objects without git.

use std::collections::{BinaryHeap, HashMap};

use gix_object::CommitRef;

use super::KeptObjects;
use crate::{
    base::id::{HASH, Id},
    store::Objects,
};

/// A walk gives up after this many commits, so that no `log` waits for one.
const MOST_COMMITS: usize = 20_000;

pub(crate) struct Ancestry {
    objects: Option<Objects>,
}

struct Commit {
    parents: Vec<Id>,
    time: i64,
    is_excluded: bool,
    /// Its object is not kept, so its parents are not known.
    is_missing: bool,
}

struct Walk<'a> {
    objects: &'a Objects,
    commits: HashMap<Id, Commit>,
    /// The commits whose parents are still to be visited, the newest on top.
    queue: BinaryHeap<(i64, Id)>,
}

impl Ancestry {
    /// `objects` are those of the store that keeps the project's commits.
    pub(crate) fn new(objects: &Objects) -> Self {
        Self { objects: KeptObjects::open_beside(objects) }
    }

    /// How many commits `tip` reaches and none of `others` does, if that can be told.
    pub(crate) fn count_only_in(&self, tip: &str, others: &[&str]) -> Option<usize> {
        if others.contains(&tip) {
            return Some(0);
        }
        let objects = self.objects.as_ref()?;
        let mut walk = Walk { objects, commits: HashMap::new(), queue: BinaryHeap::new() };
        walk.visit(Id::from_hex(tip.as_bytes())?, false);
        for other in others {
            walk.visit(Id::from_hex(other.as_bytes())?, true);
        }
        let mut oldest_included = i64::MAX;
        while let Some(&(time, id)) = walk.queue.peek() {
            // An older commit cannot have a counted one as its ancestor.
            if time < oldest_included
                && walk.queue.iter().all(|(_, id)| walk.commits[id].is_excluded)
            {
                break;
            }
            if walk.commits.len() > MOST_COMMITS {
                return None;
            }
            walk.queue.pop();
            let Commit { parents, is_excluded, .. } = &walk.commits[&id];
            let is_excluded = *is_excluded;
            if !is_excluded {
                oldest_included = oldest_included.min(time);
            }
            for parent in parents.clone() {
                walk.visit(parent, is_excluded);
            }
        }
        let included: Vec<&Commit> =
            walk.commits.values().filter(|commit| !commit.is_excluded).collect();
        included.iter().all(|commit| !commit.is_missing).then_some(included.len())
    }
}

impl Walk<'_> {
    fn visit(&mut self, id: Id, is_excluded: bool) {
        if let Some(known) = self.commits.get_mut(&id) {
            // It is queued again, so that its ancestors are excluded too.
            if is_excluded && !known.is_excluded {
                known.is_excluded = true;
                self.queue.push((known.time, id));
            }
            return;
        }
        let read = || {
            let bytes = self.objects.read(id).ok()?;
            let commit = CommitRef::from_bytes(&bytes, HASH).ok()?;
            let parents = commit.parents().filter_map(|parent| Id::from_oid(&parent)).collect();
            let time = commit.committer().ok()?.seconds();
            Some(Commit { parents, time, is_excluded, is_missing: false })
        };
        let missing = Commit { parents: Vec::new(), time: 0, is_excluded, is_missing: true };
        let commit = read().unwrap_or(missing);
        self.queue.push((commit.time, id));
        self.commits.insert(id, commit);
    }
}
