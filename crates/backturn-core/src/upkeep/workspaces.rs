//! Every workspace that has a store, and dropping one of those stores for good.

use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

use backturn_sys::path::RealPath;

use crate::{
    base::{
        environment::Environment,
        error::{Error, ErrorKind, Result},
    },
    history::{Ledger, Runner},
    repo::{Registry, resolve_deleted_path},
    store::{Lock, Store, layout},
};

/// A protected folder and its store.
#[derive(Debug, Clone, Default)]
pub struct KnownWorkspace {
    /// The folder that the store last served, unless that note is damaged or out of reach.
    pub root: Option<PathBuf>,
    /// That folder no longer exists.
    pub is_gone: bool,
    /// Where it is now, if it was only renamed.
    pub moved_to: Option<PathBuf>,
    /// The store's path in the data folder.
    pub store: PathBuf,
    /// The bytes that the store takes on disk.
    pub size: u64,
    /// How many sessions it has recorded.
    pub sessions: usize,
    /// When one of them was last used, in milliseconds since 1970.
    pub last_used: Option<i64>,
    /// Why the store cannot be read, if it cannot.
    pub problem: Option<Error>,
}

/// Every workspace, the last used first. This takes no lock and changes nothing.
pub fn known_workspaces(env: &Environment) -> Vec<KnownWorkspace> {
    let registry = Registry(env);
    let mut known = Vec::new();
    for dir in registry.entries() {
        let root = Registry::owner_of(&dir);
        let is_gone = root.as_ref().is_some_and(|root| !root.is_dir() || root.is_symlink());
        let mut workspace = KnownWorkspace {
            root,
            is_gone,
            moved_to: if is_gone { registry.new_place_of(&dir) } else { None },
            size: Store::size_of(&dir),
            ..KnownWorkspace::default()
        };
        match open(&dir).and_then(|store| Ledger::load(&store)) {
            Ok(ledger) => {
                workspace.sessions = ledger.unexpired_sessions();
                workspace.last_used =
                    ledger.sessions.iter().map(|(_, state)| state.last_used).max();
            }
            Err(cause) => workspace.problem = Some(cause),
        }
        workspace.store = dir;
        known.push(workspace);
    }
    known.sort_by_key(|workspace| Reverse(workspace.last_used));
    known
}

fn open(dir: &Path) -> Result<Store> {
    if let Ok(target) = dir.read_link()
        && !dir.exists()
    {
        let message = format!("the store {} cannot be reached", target.display());
        return Err(Error::new(ErrorKind::Io, message).with_hint(format!(
            "Mount its disk. If the store is gone for good, remove the link {}.",
            dir.display()
        )));
    }
    Store::open(dir)
}

/// The workspace whose own folder or store is at `path`. A folder inside one does not name it.
pub fn find_known_workspace(env: &Environment, path: &Path) -> Result<KnownWorkspace> {
    let typed = resolve_deleted_path(path)?;
    let known = known_workspaces(env);
    // A symlink may have taken the place of a deleted project, so it is followed only second.
    for path in [Some(typed.clone()), typed.real_path().ok()].into_iter().flatten() {
        let is_named = |workspace: &&KnownWorkspace| {
            workspace.root.as_ref() == Some(&path)
                || workspace.moved_to.as_ref() == Some(&path)
                || resolve_deleted_path(&workspace.store).is_ok_and(|store| store == path)
                || workspace.store.real_path().is_ok_and(|store| store == path)
        };
        match &known.iter().filter(is_named).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok((*only).clone()),
            several => {
                let message = format!("{} has more than one store", path.display());
                return Err(Error::new(ErrorKind::Ambiguous, message)
                    .with_details(several.iter().map(|each| each.store.display().to_string()))
                    .with_hint("Name the store that you mean by its path."));
            }
        }
    }
    Err(Error::new(ErrorKind::NotFound, format!("{} is not a workspace", typed.display()))
        .with_hint("`backturn workspaces` lists them. Name one by its own folder."))
}

impl KnownWorkspace {
    /// Fails if the store cannot be dropped now.
    pub fn check_drop(&self) -> Result<()> {
        self.lock_for_drop().map(drop)
    }

    /// Deletes the store and the registry's links to it. The workspace's folder is not touched.
    pub fn drop_store(&self, env: &Environment) -> Result<()> {
        let registry = Registry(env);
        let registry_lock = registry.lock()?;
        let _store_locks = self.lock_for_drop()?;
        if Registry::owner_of(&self.store) != self.root {
            return Err(Error::new(ErrorKind::Stale, "the store serves another folder by now")
                .with_hint("Nothing was changed. Look at `backturn workspaces` again."));
        }
        registry.delete_store(&self.store, &registry_lock)
    }

    /// Takes every lock of the store, and refuses if anything or anyone is using it.
    fn lock_for_drop(&self) -> Result<Vec<Lock>> {
        let store = open(&self.store)?;
        let in_use = |why: &str, next_step: &str| {
            Error::new(ErrorKind::Refused, format!("the store is in use: {why}"))
                .with_hint(format!("Nothing was changed. {next_step}"))
        };
        let wait = "Wait for it, then try again.";
        let mut locks = Vec::new();
        for (name, why, next_step) in [
            (
                layout::DAEMON_LOCK,
                "its daemon is running",
                "Run `backturn daemon stop` in that folder.",
            ),
            (layout::BISECT_LOCK, "a bisect is running", wait),
            (layout::UPKEEP_LOCK, "it is being pruned or checked", wait),
            (layout::HOOKS_LOCK, "an agent's hook is recording", wait),
            (layout::WRITE_LOCK, "another backturn is writing to it", wait),
        ] {
            locks
                .push(Lock::try_acquire(&store.file(name))?.ok_or_else(|| in_use(why, next_step))?);
        }
        let ledger = Ledger::load(&store)?;
        if let Some(session) = ledger.sessions.live(&store).next() {
            let why = format!("session {session} is live");
            return Err(in_use(&why, "End its turn and quit its agent, then try again."));
        }
        if !store.leased_objects().is_empty() || Runner::is_any_alive(&store) {
            return Err(in_use(
                "another backturn has it open",
                "End that command, then try again.",
            ));
        }
        // Only this store can put such a workspace's files in order again.
        if !self.is_gone && (store.has_journal() || store.has_bisect_under_way()) {
            return Err(in_use(
                "a change to the workspace was interrupted",
                "Run `backturn status` in that folder, which completes it or rolls it back.",
            ));
        }
        Ok(locks)
    }
}
