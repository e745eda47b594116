//! Capturing git's state for a checkpoint. If git has not changed, that costs a few `stat` calls.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use backturn_sys::stamp::{Clock, Stamp};
use serde::{Deserialize, Serialize};

use super::{KeptObjects, NO_REPOSITORY, read};
use crate::{
    base::{environment::Environment, error::Result, id::Id, path::RelPath},
    settings::Settings,
    store::{Batch, LockedStore, Sync, layout},
};

pub(crate) struct Capture {
    pub state: Id,
    /// From this state on, the store keeps only the objects that no remote has.
    pub became_partial: bool,
}

/// The last state that was read, and how to tell that it still holds.
#[derive(Serialize, Deserialize)]
struct Cache {
    state: Id,
    /// The blobs of that state. A prune or a crash may have taken any.
    blobs: Vec<Id>,
    watched: Vec<RelPath>,
    /// The digest of the watched paths' stamps, unless one was too new to be trusted.
    digest: Option<u64>,
    /// The digest of the index file's stamp, and the blob that lists its entries.
    index: Option<(u64, Id)>,
}

/// Stores the state of the repository at `root`, and keeps the objects that it needs.
pub(crate) fn capture(
    env: &Environment,
    settings: &Settings,
    root: &Path,
    store: &LockedStore<'_>,
    batch: &Batch<'_>,
) -> Result<Capture> {
    let dot_git = root.join(".git");
    if dot_git.symlink_metadata().is_err() {
        return Ok(Capture { state: NO_REPOSITORY, became_partial: false });
    }
    let cache = Cache::load(store, &dot_git);
    if let Some(cache) = cache.as_ref().filter(|cache| cache.is_current()) {
        return Ok(Capture { state: cache.state, became_partial: false });
    }
    let Some(repo) = read::locate(root) else {
        return Ok(Capture { state: NO_REPOSITORY, became_partial: false });
    };

    let clock = Clock::now();
    let mut stamps = vec![(dot_git.clone(), Stamp::at(&dot_git))];
    let index_stamp = Stamp::at(&repo.git_dir.join("index")).filter(|stamp| clock.trusts(stamp));
    let index_digest = index_stamp.map(digest_of);
    let known_index = cache.as_ref().and_then(|cache| cache.index);
    let known_index = known_index.filter(|(digest, _)| Some(*digest) == index_digest);
    let mut watch = |path: PathBuf| {
        let stamp = Stamp::at(&path);
        stamps.push((path, stamp));
    };
    let mut reader = read::Reader { env, repo: &repo, batch, watch: &mut watch };
    let state = reader.read(known_index.map(|(_, blob)| blob))?;
    let id = state.store(batch)?;

    // Git writes objects before the refs that name them, so listing them afterwards misses none.
    let mut became_partial = false;
    if cache.is_none_or(|cache| cache.state != id) {
        let kept = KeptObjects::of(store, state.format);
        became_partial = kept.update(env, &repo, &state, settings.borrow_packs())?;
    }

    let is_settled =
        stamps.iter().filter_map(|(_, stamp)| *stamp).all(|stamp| clock.trusts(&stamp));
    let (paths, stamps): (Vec<PathBuf>, Vec<Option<Stamp>>) = stamps.into_iter().unzip();
    let cache = Cache {
        state: id,
        blobs: state.blobs().into_iter().collect(),
        watched: paths.iter().map(|path| RelPath::from_path(path)).collect(),
        digest: is_settled.then(|| digest_of(stamps)),
        index: index_digest.zip(state.index),
    };
    let json = serde_json::to_vec(&cache).expect("plain data");
    // Without the cache, the next capture only takes longer.
    let _ = store.replace(&store.file(layout::GIT_CACHE), &json, Sync::Skip);
    Ok(Capture { state: id, became_partial })
}

impl Cache {
    /// Returns `None` if there is none, if it is about another folder, or if the store has lost
    /// something that it names.
    fn load(store: &LockedStore<'_>, dot_git: &Path) -> Option<Self> {
        let cache: Self =
            serde_json::from_slice(&fs::read(store.file(layout::GIT_CACHE)).ok()?).ok()?;
        let is_whole =
            cache.blobs.iter().chain([&cache.state]).all(|&id| store.objects.contains(id))
                && store.file(layout::GIT_OBJECTS).exists();
        (is_whole && cache.watched.first() == Some(&RelPath::from_path(dot_git))).then_some(cache)
    }

    fn is_current(&self) -> bool {
        let stamps =
            || self.watched.iter().map(|path| Stamp::at(path.as_ref())).collect::<Vec<_>>();
        self.digest.is_some_and(|digest| digest == digest_of(stamps()))
    }
}

/// If a new compiler changes the algorithm, the state is just read again.
fn digest_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
