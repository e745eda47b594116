//! Finding the files at risk among those that the last checkpoint left out.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    fs::Metadata,
    io,
    path::Path,
    rc::Rc,
    time::{Instant, UNIX_EPOCH},
};

use backturn_sys::{
    self as sys,
    dir::Dir,
    fs::Details,
    path::RealPath,
    stamp::{FileKind, Stamp},
};

use super::{Content, Entry, FileVersion, Manifest, Risk, Unprotected};
use crate::{
    base::{database, path::RelPath, patterns::Patterns, text},
    git::Repository,
    git_state::UNKEPT_FOLDERS,
    scan::{self, IGNORE_FILE},
    snapshot::{Inventory, Reason},
};

const REPOSITORY_FOLDERS: [&[u8]; 3] = [b".git", b".jj", b".hg"];
const LARGEST_RULE_FILE: u64 = 100 << 20;

/// What to save.
pub(crate) struct Request<'a> {
    pub root: &'a Path,
    pub risk: &'a Risk,
    /// The data that the last checkpoint left out.
    pub uncaptured: &'a Inventory,
    pub forgotten: &'a BTreeSet<RelPath>,
    /// The data folder and the store, which may lie in an ignored folder.
    pub own_folders: [&'a Path; 2],
    pub deadline: Instant,
}

/// What an entry inherits from the folders above it.
#[derive(Clone)]
struct Context {
    reason: Reason,
    is_at_risk: bool,
    place: Place,
    /// The `.backturnignore` files above, each with its folder, the outermost first.
    rules: Vec<Rc<(RelPath, Patterns)>>,
}

/// How far names count as evidence that a tool has made an entry.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Git ignores all that is here.
    Data,
    /// A worktree or a clone, in which a folder called `build` may be tracked.
    Checkout,
    /// A repository or a database, which needs every one of its files.
    Indivisible,
}

struct Lister<'a> {
    request: &'a Request<'a>,
    root: &'a Dir,
    deadline: Instant,
    manifest: Manifest,
    unprotected: &'a mut Unprotected,
    /// Breadth first, so that the time limit cuts off the deepest folders.
    folders: VecDeque<(RelPath, Context)>,
}

/// Lists what is at risk, sorted by path. It leaves half of the time for linking.
pub(super) fn list(request: &Request<'_>, root: &Dir, unprotected: &mut Unprotected) -> Manifest {
    let now = Instant::now();
    let mut lister = Lister {
        request,
        root,
        deadline: now + request.deadline.saturating_duration_since(now) / 2,
        manifest: Manifest::default(),
        unprotected,
        folders: VecDeque::new(),
    };
    lister.add_uncaptured_paths();
    while let Some((folder, context)) = lister.folders.pop_front() {
        let is_at_risk = context.is_at_risk;
        if let Err(cause) = lister.enter(&folder, context)
            && (is_at_risk || cause.kind() == io::ErrorKind::TimedOut)
        {
            lister.miss(folder, &cause);
        }
    }

    let mut manifest = lister.manifest;
    manifest.entries.sort_by(|a, b| a.path.cmp(&b.path));
    manifest.entries.dedup_by(|a, b| a.path == b.path);
    number_files(&mut manifest.entries);
    manifest
}

/// Gives each file its name in the store, and counts the links that it is about to get.
fn number_files(entries: &mut [Entry]) {
    let mut new_links: HashMap<u64, u64> = HashMap::new();
    for version in entries.iter().filter_map(Entry::file) {
        *new_links.entry(version.inode).or_default() += 1;
    }
    for (number, entry) in entries.iter_mut().enumerate() {
        if let Content::File(version) = &mut entry.content {
            version.number = number;
            version.links += new_links[&version.inode];
        }
    }
}

impl Lister<'_> {
    /// Whether the command may delete the whole project, or a folder above it.
    fn is_root_at_risk(&self) -> bool {
        let mut names = self.request.root.ancestors().filter_map(Path::file_name);
        names.any(|name| self.request.risk.covers(name.as_encoded_bytes()))
    }

    fn is_git_at_risk(&self) -> bool {
        self.is_root_at_risk() || self.request.risk.covers(b".git")
    }

    fn add_uncaptured_paths(&mut self) {
        let Request { risk, uncaptured, .. } = *self.request;
        let is_root_at_risk = self.is_root_at_risk();
        if self.is_git_at_risk() {
            self.add_unkept_parts_of_git();
        }
        let mut outermost: Vec<(&RelPath, Reason)> = Vec::new();
        for (path, reason, _) in uncaptured.iter() {
            let is_never_saved = matches!(reason, Reason::Excluded | Reason::Forgotten);
            // Each checkpoint keeps the project's own repository.
            let is_own_git = path.as_bytes() == b".git";
            if uncaptured.get(&path.parent()).is_none() && !is_never_saved && !is_own_git {
                outermost.push((path, reason));
            }
        }
        for siblings in outermost.chunk_by(|a, b| a.0.parent() == b.0.parent()) {
            let folder = siblings[0].0.parent();
            let Ok(dir) = self.root.descend(&folder) else { continue };
            let is_at_risk = is_root_at_risk || folder.names().any(|name| risk.covers(name));
            let rules = self.rules_down_to(&folder);
            for &(path, reason) in siblings {
                let context =
                    Context { reason, is_at_risk, place: Place::Data, rules: rules.clone() };
                self.add(&dir, path.clone(), &context, false);
                // The inventory does not list a database's side files.
                for suffix in database::SIDE_FILE_SUFFIXES {
                    self.add(&dir, database::side_file(path, suffix), &context, false);
                }
            }
        }
    }

    /// Adds what no state of the project's git holds: each submodule's repository, each other
    /// worktree's `HEAD` and index, and the files of Git LFS.
    fn add_unkept_parts_of_git(&mut self) {
        let context = Context {
            reason: Reason::Repository,
            is_at_risk: true,
            place: Place::Data,
            rules: Vec::new(),
        };
        for name in UNKEPT_FOLDERS {
            let folder = RelPath::from_bytes(format!(".git/{name}"));
            let Ok(dir) = self.root.descend(&folder) else { continue };
            for (name, _) in dir.list().unwrap_or_default() {
                self.add(&dir, folder.join(&name), &context, false);
            }
        }
    }

    fn rules_down_to(&self, folder: &RelPath) -> Vec<Rc<(RelPath, Patterns)>> {
        let mut folders = vec![RelPath::default()];
        for name in folder.names() {
            folders.push(folders[folders.len() - 1].join(name));
        }
        let read = |folder: RelPath| read_rules(&self.root.descend(&folder).ok()?, folder);
        folders.into_iter().filter_map(read).collect()
    }

    fn is_excluded(&self, path: &RelPath, is_folder: bool, context: &Context) -> bool {
        let decide = |rules: &Rc<(RelPath, Patterns)>| {
            let (folder, patterns) = &**rules;
            patterns.decide(path.below(folder), is_folder, false)
        };
        context.rules.iter().rev().find_map(decide) == Some(true)
            || self.request.forgotten.iter().any(|forgotten| path.is_within(forgotten))
    }

    /// Adds the entry at `path`, which lies in `dir`. A folder waits to be entered.
    fn add(&mut self, dir: &Dir, path: RelPath, context: &Context, is_generated: bool) {
        let Ok(stamp) = dir.stat(path.name()) else { return };
        let is_at_risk = context.is_at_risk || self.request.risk.covers(path.name());
        if self.is_excluded(&path, stamp.kind() == FileKind::Dir, context) {
            self.manifest.missed.push(path);
        } else if stamp.kind() == FileKind::Dir {
            self.folders.push_back((path, Context { is_at_risk, ..context.clone() }));
        } else if is_at_risk {
            match self.describe(dir, &path, &stamp, is_generated) {
                Ok(Some((content, born))) => self.push(path, context.reason, content, born),
                Ok(None) => {}
                Err(cause) => self.miss(path, &cause),
            }
        }
    }

    /// The content of a file or a symlink, and when it was made.
    fn describe(
        &self,
        dir: &Dir,
        path: &RelPath,
        stamp: &Stamp,
        is_generated: bool,
    ) -> io::Result<Option<(Content, i64)>> {
        let metadata = self.request.root.join(path).symlink_metadata()?;
        let content = match stamp.kind() {
            FileKind::File => Content::File(FileVersion {
                number: 0,
                size: stamp.size,
                mtime: stamp.mtime,
                inode: stamp.inode,
                mode: stamp.permissions(),
                links: Details::of_entry(&self.request.root.join(path))?.links,
                is_generated,
                was_overwritten: false,
            }),
            FileKind::Link => {
                Content::Link { target: RelPath::from_bytes(dir.read_link(path.name())?) }
            }
            FileKind::Dir | FileKind::Special => return Ok(None),
        };
        Ok(Some((content, birth_time(&metadata))))
    }

    fn push(&mut self, path: RelPath, reason: Reason, content: Content, born: i64) {
        self.manifest.entries.push(Entry { path, reason, content, born, returned_by: None });
    }

    fn miss(&mut self, path: RelPath, cause: &io::Error) {
        if !sys::errno::is_path_replaced(cause) {
            self.unprotected.add(&path, cause);
            self.manifest.missed.push(path);
        }
    }

    fn check_time(&self) -> io::Result<()> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) }
    }

    fn enter(&mut self, folder: &RelPath, mut context: Context) -> io::Result<()> {
        let is_repository = REPOSITORY_FOLDERS.contains(&folder.name());
        if is_repository && !context.is_at_risk {
            return Ok(());
        }
        self.check_time()?;
        let dir = self.root.descend(folder)?;
        if self.request.own_folders.iter().any(|own| dir.is(own)) {
            return Ok(());
        }
        let entries = dir.list()?;
        let has = |name: &[u8]| entries.binary_search_by(|(other, _)| other[..].cmp(name)).is_ok();
        let is_indivisible = context.place != Place::Indivisible
            && (is_repository
                || context.reason == Reason::Repository
                || database::is_data_folder(has));
        if is_indivisible {
            context.place = Place::Indivisible;
        } else if context.place == Place::Data && has(b".git") {
            context.place = Place::Checkout;
        }
        if context.is_at_risk {
            let born = birth_time(&self.request.root.join(folder).symlink_metadata()?);
            let content = Content::Folder { mode: dir.stamp()?.permissions(), is_indivisible };
            self.push(folder.clone(), context.reason, content, born);
            if has(b".git") {
                self.add_git_folder_of_worktree(folder);
            }
        }
        if has(IGNORE_FILE) {
            context.rules.extend(read_rules(&dir, folder.clone()));
        }

        for (name, kind) in &entries {
            self.check_time()?;
            if *kind == FileKind::Dir {
                if !is_regenerable_folder(&dir, name, has, context.place) {
                    self.add(&dir, folder.join(name), &context, false);
                }
            } else if context.is_at_risk || self.request.risk.covers(name) {
                let is_generated =
                    context.place == Place::Data && scan::is_generated_file(name, has);
                self.add(&dir, folder.join(name), &context, is_generated);
            }
        }
        Ok(())
    }

    /// A worktree's `HEAD` and index are in its repository, under `.git/worktrees`.
    fn add_git_folder_of_worktree(&mut self, folder: &RelPath) {
        let root = self.request.root;
        if let Some(repository) = Repository::at(&root.join(folder))
            && repository.is_linked_worktree()
            && let Ok(git_dir) = repository.git_dir.real_path()
            && let Ok(path) = git_dir.strip_prefix(root)
        {
            let context = Context {
                reason: Reason::Repository,
                is_at_risk: true,
                place: Place::Data,
                rules: Vec::new(),
            };
            let path = RelPath::from_path(path);
            if !self.is_git_at_risk() {
                self.folders.push_back((path, context));
            }
        }
    }
}

fn is_regenerable_folder(
    parent: &Dir,
    name: &[u8],
    has_sibling: impl Fn(&[u8]) -> bool,
    place: Place,
) -> bool {
    match place {
        Place::Data => scan::is_generated_folder(parent, name, has_sibling),
        Place::Checkout => scan::is_dependency_folder(parent, name),
        Place::Indivisible => false,
    }
}

fn read_rules(dir: &Dir, folder: RelPath) -> Option<Rc<(RelPath, Patterns)>> {
    let bytes = dir.read(IGNORE_FILE, LARGEST_RULE_FILE).ok()?;
    Some(Rc::new((folder, Patterns::parse(&text::without_bom(&bytes)))))
}

/// In nanoseconds since 1970. Where the file system has no such time, the last write stands in.
fn birth_time(metadata: &Metadata) -> i64 {
    let time = metadata.created().or_else(|_| metadata.modified()).unwrap_or(UNIX_EPOCH);
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}
