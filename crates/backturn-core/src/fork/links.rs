//! Giving a fork's symlinks back their own targets when its changes are adopted.

use std::collections::HashMap;

use backturn_sys as sys;
use gix_object::Kind;

use crate::{
    base::{error::Result, id::Id},
    history::Origin,
    repo::Repo,
    snapshot::{Difference, Lookup, Node, Snapshot, compare},
};

/// Rewrites the symlinks in `differences`, which are changes of `fork` since its first
/// checkpoint `baseline`, to what they mean here. Otherwise a link that was changed or removed
/// there would conflict, and one that was added would lead into the fork.
pub(crate) fn translate_links(
    repo: &Repo,
    fork: &Repo,
    origin: &Origin,
    baseline: Snapshot,
    differences: &mut [Difference],
) -> Result<()> {
    let is_link = |node: &Option<Node>| matches!(node, Some(Node::Link { .. }));
    if !differences.iter().any(|change| is_link(&change.old) || is_link(&change.new)) {
        return Ok(());
    }
    let theirs = &fork.store()?.objects;
    let mut at_fork = Lookup::new(theirs, baseline);
    let mut here = Lookup::new(&repo.store()?.objects, snapshot_at_fork(repo, origin)?);

    // A link that was moved in the fork is known by its target.
    let mut own_targets: HashMap<Id, Id> = HashMap::new();
    for held in compare(theirs, Snapshot::EMPTY, baseline, &[])? {
        if let Some(Node::Link { id: rewritten }) = held.new
            && let Some(Node::Link { id: own }) = here.get(&held.path)?
            && own != rewritten
        {
            own_targets.insert(rewritten, own);
        }
    }

    let locked = repo.lock()?;
    let batch = locked.store.batch();
    for change in differences {
        for node in [&mut change.old, &mut change.new] {
            let Some(Node::Link { id }) = node else { continue };
            if at_fork.get(&change.path)? == Some(Node::Link { id: *id })
                && let Some(Node::Link { id: own }) = here.get(&change.path)?
            {
                *id = own;
                continue;
            }
            let target = theirs.read(*id)?;
            if let Ok(inside) = sys::path::from_bytes(&target).strip_prefix(fork.root()) {
                // The original's own target may be relative, and mean another place from here.
                let target = repo.root().join(inside);
                *id = batch.add(Kind::Blob, &sys::path::to_bytes(&target))?;
            } else if let Some(own) = own_targets.get(id) {
                *id = *own;
            }
        }
    }
    batch.finish().map(drop)
}

/// This workspace at the checkpoint that a fork began from, or else nothing.
fn snapshot_at_fork(repo: &Repo, origin: &Origin) -> Result<Snapshot> {
    repo.with_history(|history| {
        let as_sibling = history.origin().filter(|(_, own)| own.checkpoint == origin.checkpoint);
        let at = history.position_of(origin.checkpoint).or(as_sibling.map(|(at, _)| at));
        Ok(at.map_or(Snapshot::EMPTY, |at| history.snapshot(at)))
    })
}
