//! A workspace's folder, settings and store: finding them, opening them, and taking the lock.

mod binding;
mod caller;
pub(crate) mod daemon_client;
mod deleted;
mod folder;
mod follow;
mod likeness;
mod locate;
mod locked;
mod notices;
mod outside;
mod place;
mod reading;
mod rediscover;
mod registry;
mod scope;
mod settling;
mod spelling;

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, atomic::AtomicBool},
};

use backturn_sys::{fs::if_found, path::RealPath};
use folder::Folder;
use follow::{Presence, Sighting};

use crate::{
    base::{
        environment::Environment,
        error::{Doing, Error, ErrorKind, Result},
    },
    git::Repository,
    settings::Settings,
    store::Store,
};

pub(crate) use binding::expire_bindings;
pub use binding::{HookContext, HookEvent, SessionStart};
pub use binding::{root_of_process, root_of_session};
pub(crate) use caller::{Caller, HookCall};
pub(crate) use deleted::resolve_deleted_path;
pub(crate) use locate::find_root;
pub(crate) use locked::Locked;
pub(crate) use notices::Notice;
pub(crate) use outside::{OutsideReader, ToolReport, drop_copies_of, sweep_copies};
pub(crate) use registry::Registry;
pub(crate) use scope::ScanScope;

/// Completes or rolls back a plan that a crash has left half done.
type Recover = fn(&mut Locked<'_>) -> Result<()>;

/// A folder and its history. Any number of processes may use one workspace at once.
#[derive(Debug)]
pub(crate) struct Repo {
    pub(crate) env: Environment,
    pub(crate) folder: Folder,
    /// The file system that the folder was on when the workspace was opened.
    device: Option<u64>,
    presence: Presence,
    /// Where relative paths start.
    pub(crate) start: PathBuf,
    pub(crate) settings: Settings,
    store: OnceLock<Store>,
    /// A higher layer applies plans, so it supplies what [`Self::lock`] runs first.
    recover: Option<Recover>,
    notices: Mutex<Vec<Notice>>,
    /// A daemon answered for the last scan of the whole workspace.
    pub(crate) has_daemon: AtomicBool,
    /// This process has added enough to the store that its size is worth a look.
    pub(crate) has_grown: AtomicBool,
}

impl Repo {
    /// Opens the workspace that `dir` belongs to. Its store is made by the first checkpoint.
    pub(crate) fn open(env: &Environment, dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        Self::open_exactly(env, Self::folder_of(env, dir)?, dir)
    }

    /// The folder of the workspace that `dir` belongs to, which may be known only to its own store.
    fn folder_of(env: &Environment, dir: &Path) -> Result<Folder> {
        let start = if_found(dir.real_path())
            .doing("open", dir)?
            .ok_or_else(|| deleted::no_such_folder(env, dir))?;
        let folder = Folder::at(&find_root(env, dir)?)?;
        if Registry(env).knows(&folder) {
            return Ok(folder);
        }
        let unknown = Self::at(&env.clone().skipping_broken_settings(), folder)?;
        for above in start.ancestors().take_while(|above| locate::objection(env, above).is_none()) {
            let candidate = Folder::at(above)?;
            if unknown.rediscover_store(&candidate)? {
                return Ok(candidate);
            }
            if above == unknown.root() && Repository::at(above).is_some() {
                break;
            }
        }
        Ok(unknown.folder)
    }

    /// Opens the folder's store, if it has one.
    fn attach_store(&self) -> Result<()> {
        self.reattach_store()?;
        let registry = Registry(&self.env);
        let mut store = registry.find(&self.folder)?;
        if store.is_none() && self.rediscover_store(&self.folder)? {
            store = registry.find(&self.folder)?;
        }
        if let Some(store) = store {
            self.place_store(self.store.get_or_init(|| store))?;
        }
        Ok(())
    }

    /// Like [`Self::open`], but leaves the store unopened, since it may be of a newer format.
    pub(crate) fn open_without_store(env: &Environment, dir: &Path) -> Result<Self> {
        Self::at(env, Folder::at(&find_root(env, dir)?)?)
    }

    /// Makes exactly the folder `root` a workspace, without the history of any that was there before.
    pub(crate) fn at_new_folder(env: &Environment, root: &Path) -> Result<Self> {
        let workspace = Self::at(env, Folder::at(root)?)?;
        workspace.require_allowed()?;
        Ok(Self { store: Registry(env).start_afresh(&workspace.folder)?.into(), ..workspace })
    }

    fn at(env: &Environment, folder: Folder) -> Result<Self> {
        let Sighting { folder, device } = Sighting::of(folder);
        Ok(Self {
            env: env.clone(),
            device,
            presence: Presence::Present,
            start: folder.path().to_owned(),
            settings: Settings::load(env, folder.path())?,
            folder,
            store: OnceLock::new(),
            recover: None,
            notices: Mutex::default(),
            has_daemon: AtomicBool::new(false),
            has_grown: AtomicBool::new(false),
        })
    }

    pub(crate) fn recovering_with(self, recover: Recover) -> Self {
        Self { recover: Some(recover), ..self }
    }

    /// The folder.
    pub(crate) fn root(&self) -> &Path {
        self.folder.path()
    }

    /// The store's git repository, once there is one.
    pub(crate) fn store_path(&self) -> Option<&Path> {
        self.store.get().map(Store::dir)
    }

    pub(crate) fn store(&self) -> Result<&Store> {
        if self.store.get().is_none()
            && let Some(store) = Registry(&self.env).find(&self.folder)?
        {
            self.store.get_or_init(|| store);
        }
        self.store.get().ok_or_else(|| self.nothing_recorded())
    }

    pub(crate) fn store_if_open(&self) -> Option<&Store> {
        self.store.get()
    }

    pub(crate) fn store_or_create(&self) -> Result<&Store> {
        self.require_allowed()?;
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = Registry(&self.env).find_or_create(&self.folder)?;
        let store = self.store.get_or_init(|| store);
        self.place_store(store)?;
        Ok(store)
    }

    pub(crate) fn nothing_recorded(&self) -> Error {
        Error::new(
            ErrorKind::NotFound,
            format!("nothing is recorded for {} yet", self.root().display()),
        )
        .with_hint(self.hint_at_deleted_workspace().unwrap_or_else(|| {
            "Set up your agents with `backturn install`, or record by hand with `backturn save` \
                 or `backturn run -- CMD`."
                .to_owned()
        }))
    }
}
