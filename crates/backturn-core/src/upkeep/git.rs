//! Letting go of what the store keeps of the project's git, once no checkpoint needs it.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use backturn_sys::stamp::Stamp;

use crate::{
    base::{error::Result, id::Id, path::RelPath, time::now_ms},
    git::Repository,
    git_state::{self, GitState, KeptObjects},
    history::{History, Rewrite, Writer},
    repo::Repo,
    store::{self, LockedStore, Store, layout},
};

fn state_ids(history: &History) -> HashSet<Id> {
    // A repair may bring a lost checkpoint back.
    let records = history.records();
    let checkpoints =
        records.filter_map(|record| record.checkpoint.as_ref().or(record.lost.as_deref()));
    checkpoints.filter_map(|checkpoint| checkpoint.git_tree()).collect()
}

fn load_states(store: &Store, ids: &HashSet<Id>) -> Result<Vec<GitState>> {
    let present = ids.iter().filter(|&&id| store.objects.contains(id));
    present.map(|&id| GitState::load(&store.objects, id)).collect()
}

/// The states of which a part cannot be read.
pub(super) fn damaged_states(store: &Store, history: &History) -> HashSet<Id> {
    let checkpoints = history.records().filter_map(|record| {
        record.checkpoint.as_ref().or(record.lost.as_deref().filter(|_| !record.given_up))
    });
    let mut ids: HashSet<Id> = checkpoints.filter_map(|checkpoint| checkpoint.git_tree()).collect();
    let mut soundness = HashMap::new();
    ids.retain(|&id| {
        let Ok(state) = GitState::load(&store.objects, id) else { return true };
        let mut is_sound =
            |blob| *soundness.entry(blob).or_insert_with(|| store.objects.is_sound(blob));
        !state.blobs().into_iter().all(&mut is_sound)
    });
    ids
}

/// Frees the objects that neither the project at `root` nor a checkpoint needs. The caller is the
/// only one doing upkeep.
pub(super) fn prune(repo: &Repo, store: &Store, root: &Path) -> Result<()> {
    let (env, may_link) = (&repo.env, repo.settings.borrow_packs());
    for entry in fs::read_dir(store.file(layout::GIT_SET_ASIDE)).into_iter().flatten().flatten() {
        let set_aside = Stamp::at(&entry.path()).map_or(now_ms(), |stamp| stamp.mtime / 1_000_000);
        if repo.settings.retention().has_passed(set_aside, now_ms()) {
            store::remove(&entry.path())?;
        }
    }

    let mut writer = Writer::open(store, &env.progress)?;
    let ids = state_ids(&History::read_locked(&mut writer)?);
    if ids.is_empty() {
        return store::remove(&store.file(layout::GIT_OBJECTS));
    }
    let Some(project) = Repository::at(root) else { return Ok(()) };
    let current = git_state::read_now(env, &project, &writer.store)?;
    let mut states = load_states(store, &ids)?;
    states.retain(|state| state.format.sha256 == current.format.sha256);
    let kept = KeptObjects::of(store, current.format);
    kept.update(env, &project, &current, may_link)?;
    drop(writer);
    if current.lacks_objects {
        return Ok(());
    }
    let superseded = match kept.repack(env, store, &project, &current, &states) {
        Ok(superseded) => superseded,
        // As when git is not installed. Keeping all only takes space.
        Err(cause) => {
            log::debug!("git's objects were not repacked: {cause}");
            return Ok(());
        }
    };

    let mut writer = Writer::open(store, &env.progress)?;
    // A newer state may need what was just left out. The next prune tries again.
    if state_ids(&History::read_locked(&mut writer)?).is_subset(&ids) {
        kept.update(env, &project, &current, may_link)?;
        kept.drop_superseded(&project, superseded)?;
    }
    Ok(())
}

/// Whether `path` is staged in one of git's states, or is in a commit that one of them reaches.
pub(super) fn holds(repo: &Repo, store: &Store, history: &History, path: &RelPath) -> Result<bool> {
    if path.is_outside() {
        return Ok(false);
    }
    let states = load_states(store, &state_ids(history))?;
    for sha256 in [false, true] {
        let states: Vec<&GitState> =
            states.iter().filter(|state| state.format.sha256 == sha256).collect();
        if let Some(first) = states.first()
            && KeptObjects::of(store, first.format).may_hold(&repo.env, store, &states, path)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A commit cannot lose one file and keep its id, so forgetting a committed path takes every state.
pub(super) fn forget_states(rewrite: &mut Rewrite) {
    for checkpoint in rewrite.records().filter_map(|record| record.checkpoint.as_mut()) {
        checkpoint.git = None;
    }
}

/// Deletes what the forgotten states needed.
pub(super) fn forget_objects(store: &LockedStore<'_>) -> Result<()> {
    let names = [layout::GIT_CACHE, layout::GIT_OBJECTS, layout::GIT_SET_ASIDE];
    names.into_iter().try_for_each(|name| store::remove(&store.file(name)))
}
