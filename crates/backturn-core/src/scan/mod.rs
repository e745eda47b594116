//! Turning the workspace into a snapshot, in two passes on all cores.
//!
//! The walk only stats, and keeps just the folders that differ from the stat cache. The tree writer then
//! reads and stores what changed. So limits are enforced before a byte is read.

mod budget;
mod budgeted;
mod build_output;
mod cache;
mod census;
mod data;
mod databases;
mod evidence;
mod inventory;
mod item;
mod moves;
mod rules;
mod stand_ins;
mod totals;
mod tree_writer;
mod walk;

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use backturn_sys::{
    dir::Dir,
    stamp::{Clock, Stamp},
};

use self::{
    budget::{Allotment, Amount, Candidate},
    budgeted::{Context, Scanned},
    cache::StoredFolder,
    item::{Folder, Item, Visit},
    rules::GitView,
    tree_writer::TreeWriter,
};
use crate::{
    base::{
        environment::Environment,
        error::{Doing, Result},
        path::RelPath,
        path_tree::{PathTree, Pin},
        patterns::Patterns,
        progress::Running,
    },
    git::{Conversions, Head},
    settings::{Limits, Settings},
    snapshot::{Inventory, LeftOut, Reason, Snapshot},
    store::{Batch, Lender, LockedStore, Store},
};

pub(crate) use budget::Unit as DataUnit;
#[cfg(feature = "fuzzing")]
pub(crate) use cache::read_any_record;
pub(crate) use cache::{Cache, CacheUpdate};

pub(crate) use evidence::{
    is_dependency_folder, is_generated_file, is_generated_folder, is_generated_folder_name,
};
pub(crate) use moves::note_moves;
pub(crate) use rules::{GIT_IGNORE_FILE, IGNORE_FILE};
pub(crate) use stand_ins::{StandIn, StandIns};

/// Names a moment in one daemon's stream of file events.
pub(crate) type DaemonCursor = [u64; 2];

/// Below this, reading the files is about as quick as borrowing them, and leaves no link behind.
const WORTH_BORROWING: u64 = 4 << 20;

/// How much of the workspace a scan looks at. The rest is taken to be as the last scan saw it.
#[derive(Debug, Clone, Default)]
pub(crate) enum Focus {
    #[default]
    All,
    Only(PathTree),
    /// What the daemon says has changed; all, if it cannot say.
    Changed {
        ends_turn: bool,
    },
}

pub(crate) struct Request<'a> {
    pub env: &'a Environment,
    pub root: &'a Path,
    pub settings: &'a Settings,
    /// Paths to capture despite the rules.
    pub pins: &'a PathTree,
    pub focus: &'a Focus,
    /// Report every path that is left out, not just the surprising ones.
    pub list_all_left_out: bool,
    /// This is the first checkpoint, which may borrow from the project's git.
    pub first: bool,
}

/// What a scan saw.
#[derive(Default)]
pub(crate) struct ScanReport {
    pub files: u64,
    pub bytes: u64,
    pub left_out: Vec<LeftOut>,
    pub head: Option<Head>,
    pub inventory: Inventory,
    /// How much of the files and bytes is ignored data.
    pub data: Amount,
    /// The top of each tree of captured data, if everything that is left out was asked for.
    pub data_roots: Vec<RelPath>,
    /// The data that this scan is the first to leave out for lack of budget.
    pub newly_over_budget: Vec<DataUnit>,
}

/// What all threads of one scan share.
struct Scan<'a> {
    request: &'a Request<'a>,
    cache: &'a Cache,
    clock: Clock,
    limits: Limits,
    include: Patterns,
    /// The data folder and the store, with their inodes, to know them if the workspace holds them.
    own_folders: Vec<(u64, &'a Path)>,
    forgotten: BTreeSet<RelPath>,
    task: Running<'a>,
    files: AtomicU64,
    bytes: AtomicU64,
    pending_files: AtomicU64,
    pending_bytes: AtomicU64,
    left_out: Mutex<Vec<LeftOut>>,
    /// The paths that were left out and that no tool can make again.
    uncaptured_data: Mutex<Vec<LeftOut>>,
    /// The folders that hold a `.gitattributes`, on a first scan.
    attribute_dirs: Mutex<Vec<RelPath>>,
    allotment: &'a Allotment,
    /// With more ignored data than this, the walk is of no use.
    data_ceiling: Amount,
    /// The ignored data that the walk has found so far.
    data: Mutex<Amount>,
    data_roots: Mutex<Vec<RelPath>>,
    /// All ignored data, if this scan is to measure it.
    census: Option<Mutex<Vec<Candidate>>>,
}

impl<'a> Scan<'a> {
    fn new(context: Context<'a>, allotment: &'a Allotment) -> Result<Self> {
        let Context { request, store, cache, .. } = context;
        let limits = request.settings.limits();
        let own_folders = [&*request.env.data_dir].into_iter().chain(store.map(Store::dir));
        Ok(Self {
            request,
            cache,
            clock: Clock::now(),
            limits,
            include: Patterns::parse(request.settings.include().join("\n").as_bytes()),
            own_folders: own_folders.filter_map(|dir| Some((Stamp::at(dir)?.inode, dir))).collect(),
            forgotten: match store {
                Some(store) => store.forgotten_spellings(request.root)?,
                None => BTreeSet::new(),
            },
            task: request.env.progress.begin("Looking at files", None),
            files: 0.into(),
            bytes: 0.into(),
            pending_files: 0.into(),
            pending_bytes: 0.into(),
            left_out: Mutex::default(),
            uncaptured_data: Mutex::default(),
            attribute_dirs: Mutex::default(),
            allotment,
            data_ceiling: budget_of(&limits),
            data: Mutex::default(),
            data_roots: Mutex::default(),
            census: None,
        })
    }

    fn leave_out(&self, folder: &RelPath, item: &Item<'_>, reason: Reason) {
        // No one expects all that git ignores to be captured.
        let is_surprising = reason.is_surprising() && !item.role.is_data();
        if is_surprising || (self.request.list_all_left_out && reason != Reason::Repository) {
            lock(&self.left_out).push(LeftOut { path: folder.join(&item.name), reason });
        }
    }

    fn add_uncaptured_data(&self, path: RelPath, reason: Reason) {
        lock(&self.uncaptured_data).push(LeftOut { path, reason });
    }

    /// Whether `dir`, which has this stamp, is the data folder or the store.
    fn is_own_folder(&self, dir: &Dir, stamp: &Stamp) -> bool {
        self.own_folders.iter().any(|(inode, own)| *inode == stamp.inode && dir.is(own))
    }

    fn budget(&self) -> Amount {
        budget_of(&self.limits)
    }

    fn add_to_data(&self, amount: Amount) {
        if amount.files > 0 {
            *lock(&self.data) += amount;
        }
    }

    fn has_too_much_data(&self) -> bool {
        !lock(&self.data).fits_in(self.data_ceiling)
    }

    fn into_survey(self, root: &Dir, git: &GitView) -> ScanReport {
        let data = into_inner(self.data);
        let mut uncaptured = into_inner(self.uncaptured_data);
        uncaptured.sort_by(|a, b| a.path.cmp(&b.path));
        let inventory = inventory::take(root, &uncaptured);
        let mut left_out = into_inner(self.left_out);
        left_out.sort();
        let head = git.repo.as_ref().and_then(Head::read);
        ScanReport {
            files: self.files.into_inner() + data.real_files(),
            bytes: self.bytes.into_inner() + data.bytes,
            left_out,
            head,
            inventory,
            data,
            data_roots: into_inner(self.data_roots),
            newly_over_budget: Vec::new(),
        }
    }
}

fn budget_of(limits: &Limits) -> Amount {
    limits.data.map_or(Amount::UNLIMITED, |data| Amount::new(data.files, data.size))
}

/// The lists and sums of a scan are only ever added to, so a panic leaves them sound.
fn lock<T>(list: &Mutex<T>) -> MutexGuard<'_, T> {
    list.lock().unwrap_or_else(PoisonError::into_inner)
}

fn into_inner<T>(list: Mutex<T>) -> T {
    list.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Says what a checkpoint would hold, without reading or writing any content.
pub(crate) fn survey(request: &Request<'_>, store: Option<&Store>) -> Result<ScanReport> {
    let cache = store.map(Cache::open).unwrap_or_default();
    let root = Dir::open(request.root).doing("open", request.root)?;
    let git = GitView::of_root(request.env, request.root);
    let context = Context { request, store, cache: &cache, root: &root, git: &git };
    let scanned = context.scan_within_budget(|scan| {
        scan.walk_root(&root, &git, None)?;
        Ok((!scan.has_too_much_data()).then(|| ((), scan.into_survey(&root, &git))))
    })?;
    Ok(scanned.report)
}

/// The folders that differ from the cache, if any do. This takes no lock and reads no content.
pub(crate) fn changed_folders(request: &Request<'_>, store: &Store) -> Result<Option<PathTree>> {
    let (cache, git) = (Cache::open(store), GitView::of_root(request.env, request.root));
    let root = Dir::open(request.root).doing("open", request.root)?;
    let context = Context { request, store: Some(store), cache: &cache, root: &root, git: &git };
    let allotment = context.stored_allotment();
    let scan = Scan::new(context, &allotment)?;
    let Visit::Changed(folder) = scan.walk_root(&root, &git, None)? else {
        return Ok(None);
    };
    let mut focus = PathTree::default();
    folder.add_to(&mut focus);
    Ok(Some(focus))
}

/// Stores the workspace in `batch`. The caller applies the cache update once the batch is finished.
pub(crate) fn capture(
    request: &Request<'_>,
    store: &LockedStore<'_>,
    batch: &Batch<'_>,
    ask_daemon: impl FnOnce(&Dir, DaemonCursor, bool) -> Option<(DaemonCursor, Option<PathTree>)>,
) -> Result<(Snapshot, ScanReport, CacheUpdate)> {
    let cache = Cache::open(store);
    let root = Dir::open(request.root).doing("open", request.root)?;
    let (cursor, changed) = match *request.focus {
        Focus::Changed { ends_turn } => ask_daemon(&root, cache.cursor(), ends_turn).unzip(),
        _ => (None, None),
    };
    let changed = changed.flatten();
    let focus = if let Focus::Only(paths) = request.focus { Some(paths) } else { changed.as_ref() };
    let git = GitView::of_root(request.env, request.root);
    let focus = focus.filter(|focus| focus.here() != Pin::Whole);
    let context = Context { request, store: Some(store), cache: &cache, root: &root, git: &git };
    let scanned = context.scan_within_budget(|scan| {
        let visit = scan.walk_root(&root, &git, focus)?;
        if scan.has_too_much_data() {
            return Ok(None);
        }
        let written = match visit {
            Visit::Changed(folder) => write_changes(&scan, *folder, (&root, &git), store, batch)?,
            _ => (visit.stored().expect("the root is never left out"), Vec::new()),
        };
        Ok(Some((written, scan.into_survey(&root, &git))))
    })?;
    let Scanned { result: (stored, records), report, new_allotment } = scanned;
    if let Some(allotment) = new_allotment {
        // Without the file, the next scan takes another census.
        let _ = allotment.save(store);
    }
    Ok((stored.snapshot(), report, cache.into_update(stored, records, cursor)))
}

/// Stores what the walk has found changed. Returns the root's summary, and the new cache records.
fn write_changes(
    scan: &Scan<'_>,
    changed: Folder<'_>,
    (root, git): (&Dir, &GitView),
    store: &LockedStore<'_>,
    batch: &Batch<'_>,
) -> Result<(StoredFolder, Vec<u8>)> {
    let lender = lender(scan, git, store)?;
    let pending = scan.pending_files.load(Relaxed);
    let task = scan.request.env.progress.begin("Storing files", Some(pending));
    let stand_ins = stand_ins(scan.request, git, store)?;
    let tree_writer = TreeWriter::new(scan, root, batch, lender.as_ref(), stand_ins, task);
    let stored = tree_writer.write_tree(changed)?;
    let records = tree_writer.into_records();
    lender.map(|lender| lender.finish(store)).transpose()?;
    Ok((stored, records))
}

fn stand_ins(request: &Request<'_>, git: &GitView, store: &LockedStore<'_>) -> Result<StandIns> {
    let starts_from_git = request.first && !backturn_sys::fs::HAS_MODES;
    match starts_from_git.then(|| git.index()).flatten().map(StandIns::from_index) {
        Some(stand_ins) => stand_ins.save(store).map(|()| stand_ins),
        None => Ok(StandIns::load(store)),
    }
}

fn lender<'a>(scan: &Scan<'_>, git: &'a GitView, store: &Store) -> Result<Option<Lender<'a>>> {
    let wanted = scan.pending_bytes.load(Relaxed);
    let worthwhile = scan.request.first
        && scan.request.settings.borrow_packs()
        && wanted >= WORTH_BORROWING
        && git.config.hash == crate::base::id::HASH;
    let parts = || {
        let (repo, index) = (git.repo.as_ref().filter(|_| worthwhile)?, git.index()?);
        let dirs = lock(&scan.attribute_dirs).clone();
        Some((repo, index, Conversions::find(repo, &git.config, index, dirs)?))
    };
    let lend = |(repo, index, conversions)| Lender::new(store, repo, index, conversions, wanted);
    parts().map(lend).transpose()
}

/// A quick, stable digest for noticing changed rules. Not for hostile input.
fn fingerprint(value: impl std::hash::Hash) -> u64 {
    use std::hash::Hasher;
    // If a new compiler changes the algorithm, the cached verdicts are just made again.
    let mut hasher = std::hash::DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Stands for a file's content. It matches nothing else while the file may still change unseen.
fn stamp_fingerprint(clock: Clock, stamp: Option<Stamp>) -> u64 {
    match stamp {
        Some(stamp) if !clock.trusts(&stamp) => fastrand::u64(..),
        stamp => fingerprint(stamp),
    }
}
