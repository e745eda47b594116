//! The objects of the project's git that the store keeps, so that `git gc` and `rm -rf .git` lose
//! nothing.
//!
//! Git never changes an object file, so a hard link is as good as a copy and takes no space. The
//! linked files are the user's: they are never written to, and their modes never change.

use std::{
    collections::{BTreeSet, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use backturn_sys::{self as sys, fs::if_found, path::RealPath};
use bstr::ByteSlice;
use tempfile::TempDir;

use super::{Format, GitState, is_hex, is_remote_tracking, program::Git, staged::Staged};
use crate::{
    base::{
        environment::Environment,
        error::{Doing, Result},
        fault,
        path::RelPath,
    },
    git::{Repository, read_file},
    store::{Objects, Store, layout},
};

/// Where links are impossible, up to this much is copied in one checkpoint.
const MOST_COPIED: u64 = 256 << 20;
/// This file says that only what no remote has is kept.
const PARTIAL: &str = "partial";
/// The packs that backturn has made start with this. The project has none of that name.
const OWN_PACK: &str = "kept";

/// A folder that is laid out like git's `objects`.
pub(crate) struct KeptObjects {
    dir: PathBuf,
    format: Format,
}

/// The files to delete once a prune has copied what is needed out of them.
pub(crate) struct Superseded(Vec<PathBuf>);

impl KeptObjects {
    pub(crate) fn of(store: &Store, format: Format) -> Self {
        Self { dir: store.file(layout::GIT_OBJECTS).join(format.hash_name()), format }
    }

    /// Whether the store lacks some of the objects that a remote has.
    pub(crate) fn is_partial(&self) -> bool {
        self.dir.join(PARTIAL).exists()
    }

    pub(crate) fn is_any_partial(store: &Store) -> bool {
        let formats = [false, true].map(|sha256| Format { sha256, reftable: false });
        formats.into_iter().any(|format| Self::of(store, format).is_partial())
    }

    pub(super) fn is_of_partial_clone(&self) -> bool {
        let packs = fs::read_dir(self.dir.join("pack")).into_iter().flatten().flatten();
        packs.map(|entry| entry.path()).any(|path| path.extension() == Some("promisor".as_ref()))
    }

    /// Keeps what `state`, which was just read from `repo`, needs. Returns whether this is the first
    /// time that only a part could be kept.
    pub(crate) fn update(
        &self,
        env: &Environment,
        repo: &Repository,
        state: &GitState,
        may_link: bool,
    ) -> Result<bool> {
        let packs = self.dir.join("pack");
        sys::fs::create_private_dir(&packs).doing("create", &packs)?;
        // Once only a part is kept, no file is copied. Links may have become possible since.
        let was_partial = self.is_partial();
        let budget = if was_partial { 0 } else { MOST_COPIED };
        let mut is_whole = true;
        for source in object_folders(repo) {
            let copy = Transfer { from: &source, to: &self.dir, may_link, budget };
            is_whole &= copy.run().doing("keep the objects in", &source)?;
        }
        if is_whole {
            let marker = self.dir.join(PARTIAL);
            return if_found(fs::remove_file(&marker)).map(|_| false).doing("remove", &marker);
        }
        self.pack_unpushed(env, repo, state)?;
        sys::fs::touch(&self.dir.join(PARTIAL)).doing("write to", &self.dir)?;
        Ok(!was_partial)
    }

    /// Copies the objects of `state` that are neither on a remote nor kept already.
    fn pack_unpushed(&self, env: &Environment, repo: &Repository, state: &GitState) -> Result<()> {
        let stashes = state.stash.iter().map(|stash| stash.commit.as_str());
        let roots = state.tips(|name| !is_remote_tracking(name)).into_iter().chain(stashes);
        let pushed = state.tips(is_remote_tracking);
        let list = "rev-list --objects --no-object-names --missing=allow-any --ignore-missing \
                    --indexed-objects --stdin";
        let listed = Git::new(env, &repo.git_dir, list).run(&revisions(roots, &pushed))?;

        let mut known = self.list_all(env, &repo.git_dir)?;
        known.extend(pushed_content(env, repo, state)?);

        let wanted = listed.lines_with_terminator().filter(|id| !known.contains(id.trim_ascii()));
        let objects = quoted(&repo.common_dir.join("objects"));
        let pack = Git::new(env, &repo.git_dir, PACK).variable(ALTERNATES, objects);
        self.write_pack(pack, &wanted.flatten().copied().collect::<Vec<u8>>()).map(drop)
    }

    /// The ids of all kept objects. `git_dir` is any repository with the same hash.
    fn list_all(&self, env: &Environment, git_dir: &Path) -> Result<HashSet<Vec<u8>>> {
        let list = "cat-file --batch-all-objects --unordered --batch-check=%(objectname)";
        let git = Git::new(env, git_dir, list).variable("GIT_OBJECT_DIRECTORY", &self.dir);
        Ok(git.run(b"")?.lines().map(<[u8]>::to_vec).collect())
    }

    /// Lets `git` pack the objects that `ids` lists. Returns the files of the pack, if there is one.
    fn write_pack(&self, git: Git, ids: &[u8]) -> Result<Vec<PathBuf>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let packs = self.dir.join("pack");
        // Git writes a pack in the objects' folder, and then renames it. That must not be the user's.
        let git = git.variable("GIT_OBJECT_DIRECTORY", &self.dir);
        let digests = git.arg(packs.join(OWN_PACK)).run(ids)?;
        let mut files = Vec::new();
        for digest in digests.lines() {
            for extension in ["pack", "idx"] {
                let file = packs.join(format!("{OWN_PACK}-{}.{extension}", digest.as_bstr()));
                sys::fs::sync_path(&file).doing("sync", &file)?;
                files.push(file);
            }
        }
        sys::fs::sync_path(&packs).doing("sync", &packs)?;
        Ok(files)
    }

    /// Gives `copy` the objects of `original`, by hard links where the disk allows them.
    pub(super) fn share(original: &Repository, copy: &Repository) -> Result<()> {
        let to = copy.common_dir.join("objects");
        for from in object_folders(original) {
            let transfer = Transfer { from: &from, to: &to, may_link: true, budget: u64::MAX };
            transfer.run().doing("copy the objects in", &from)?;
        }
        Ok(())
    }

    /// Gives `repo` every kept file that it lacks.
    pub(super) fn give_back(&self, repo: &Repository) -> Result<()> {
        let to = repo.common_dir.join("objects");
        let transfer = Transfer { from: &self.dir, to: &to, may_link: true, budget: u64::MAX };
        transfer.run().map(drop).doing("put objects back in", &to)
    }

    /// Copies what `states` need out of the files that the project's git no longer has, which
    /// `git gc` leaves to the store alone. `current` is the newest state, whose objects are kept.
    pub(crate) fn repack(
        &self,
        env: &Environment,
        store: &Store,
        repo: &Repository,
        current: &GitState,
        states: &[GitState],
    ) -> Result<Superseded> {
        let mut unshared = self.files_not_in(repo)?;
        if unshared.is_empty() {
            return Ok(Superseded(unshared));
        }
        let scratch = self.scratch_repository(env)?;
        let git_dir = scratch.path();
        // With another state's boundary, the walk would stop short. Without any, it fails safely.
        if let Some(shallow) = current.shallow
            && states.iter().all(|state| state.shallow == current.shallow)
        {
            let path = git_dir.join("shallow");
            fs::write(&path, store.objects.read(shallow.id)?).doing("write", &path)?;
        }

        let mut roots = BTreeSet::new();
        for state in states {
            roots.extend(state.roots(&store.objects)?);
        }
        let covered = current.tips(|name| !self.is_partial() || is_remote_tracking(name));
        let git = |line| {
            let git = Git::new(env, git_dir, line).variable("GIT_OBJECT_DIRECTORY", &self.dir);
            git.variable(ALTERNATES, quoted(&repo.common_dir.join("objects")))
        };
        let list =
            "rev-list --objects --no-object-names --missing=allow-any --ignore-missing --stdin";
        let listed = git(list).run(&revisions(roots.iter().map(String::as_str), &covered))?;

        // What the project still has stays in the files that are shared with it.
        let shared = if self.is_partial() {
            pushed_content(env, repo, current)?
        } else {
            let check = Git::new(env, &repo.git_dir, "cat-file --batch-check=%(objectname)");
            check.run(&listed)?.lines().map(<[u8]>::to_vec).collect()
        };
        let wanted = listed.lines_with_terminator().filter(|id| !shared.contains(id.trim_ascii()));
        let made = self.write_pack(git(PACK), &wanted.flatten().copied().collect::<Vec<u8>>())?;
        unshared.retain(|file| !made.contains(&self.dir.join(file)));
        Ok(Superseded(unshared))
    }

    /// An empty repository, in which git can be shown the kept objects.
    fn scratch_repository(&self, env: &Environment) -> Result<TempDir> {
        let scratch = tempfile::tempdir_in(&self.dir).doing("write to", &self.dir)?;
        let init = Git::new(env, scratch.path(), "init --quiet --bare --template= --object-format");
        init.arg(self.format.hash_name()).run(b"")?;
        Ok(scratch)
    }

    /// Whether one of `states` has `path` in its index or in its commits. In doubt, one has.
    pub(crate) fn may_hold(
        &self,
        env: &Environment,
        store: &Store,
        states: &[&GitState],
        path: &RelPath,
    ) -> Result<bool> {
        let indexes: HashSet<_> = states.iter().map(|state| state.index).collect();
        for index in indexes {
            if Staged::load(&store.objects, index)?.has(path) {
                return Ok(true);
            }
        }
        let mut tips = BTreeSet::new();
        for state in states {
            tips.extend(state.tips(|_| true));
            tips.extend(state.stash.iter().map(|stash| stash.commit.as_str()));
        }
        let search = || -> Result<Vec<u8>> {
            let scratch = self.scratch_repository(env)?;
            let walk = "rev-list --max-count=1 --full-history --ignore-missing --stdin --";
            let git =
                Git::new(env, scratch.path(), walk).variable("GIT_OBJECT_DIRECTORY", &self.dir);
            let git = git.variable("GIT_LITERAL_PATHSPECS", "1");
            git.arg(sys::path::from_bytes(path.as_bytes()))
                .run(&revisions(tips.iter().copied(), &[]))
        };
        Ok(!tips.is_empty() && !search().is_ok_and(|commit| commit.is_empty()))
    }

    /// Deletes the files that [`Self::repack`] has replaced. The caller holds the write lock.
    pub(crate) fn drop_superseded(&self, repo: &Repository, files: Superseded) -> Result<()> {
        // An undo may have given some back to the project meanwhile.
        let unshared: HashSet<PathBuf> = self.files_not_in(repo)?.into_iter().collect();
        // A pack's index goes first, so that no reader meets an index without its pack.
        for file in files.0.iter().rev().filter(|file| unshared.contains(*file)) {
            let path = self.dir.join(file);
            if_found(fs::remove_file(&path)).doing("remove", &path)?;
        }
        Ok(())
    }

    fn files_not_in(&self, repo: &Repository) -> Result<Vec<PathBuf>> {
        let folders = object_folders(repo);
        let mut files = object_files(&self.dir).doing("read", &self.dir)?;
        files.retain(|file| !folders.iter().any(|folder| folder.join(file).exists()));
        Ok(files)
    }

    /// The kept objects, for reading. Only those of a SHA-1 repository can be read.
    pub(crate) fn open_beside(objects: &Objects) -> Option<Objects> {
        let dir = layout::path(objects.store_dir(), layout::GIT_OBJECTS);
        Objects::open(dir.join(Format::default().hash_name())).ok()
    }
}

const PACK: &str = "pack-objects --quiet --threads=1 --window-memory=64m --delta-base-offset";
const ALTERNATES: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES";

/// A path as one entry of a list that git would split at each colon.
fn quoted(path: &Path) -> PathBuf {
    let escaped = sys::path::to_bytes(path).replace("\\", "\\\\").replace("\"", "\\\"");
    sys::path::from_bytes(&[b"\"", &escaped[..], b"\""].concat()).to_owned()
}

/// The ids of the files and folders in the newest pushed commit of the current branch, or of the
/// usual default ones. The index names them too, and git only leaves them out at the edge of a walk.
fn pushed_content(
    env: &Environment,
    repo: &Repository,
    state: &GitState,
) -> Result<HashSet<Vec<u8>>> {
    let names = [b"main".as_slice(), b"master"].into_iter();
    let names: Vec<&[u8]> = names.chain(state.branch().map(|branch| branch.name())).collect();
    let tips = state.tips(|name| is_remote_tracking(name) && names.contains(&name.name()));
    if tips.is_empty() {
        return Ok(HashSet::new());
    }
    let list = "rev-list --objects --no-object-names --missing=allow-any --no-walk --stdin";
    let ids = Git::new(env, &repo.git_dir, list).run(&revisions(tips, &[]))?;
    Ok(ids.lines().map(<[u8]>::to_vec).collect())
}

/// The input for `git rev-list --stdin`.
pub(super) fn revisions<'a>(
    roots: impl IntoIterator<Item = &'a str>,
    excluded: &[&str],
) -> Vec<u8> {
    let mut lines = String::new();
    for root in roots {
        lines += &format!("{root}\n");
    }
    for tip in excluded {
        lines += &format!("^{tip}\n");
    }
    lines.into_bytes()
}

/// The repository's `objects` folder, and those that it borrows from.
fn object_folders(repo: &Repository) -> Vec<PathBuf> {
    /// As deep as git follows them.
    const MOST_ALTERNATES: usize = 6;
    let mut folders = vec![repo.common_dir.join("objects")];
    for next in 0..MOST_ALTERNATES {
        let Some(folder) = folders.get(next).cloned() else { break };
        let list = read_file(&folder.join("info/alternates")).unwrap_or_default();
        let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with(b"#"));
        folders.extend(lines.map(|line| folder.join(sys::path::from_bytes(line))));
    }
    folders
}

/// The object files in `dir`, relative to it. Loose ones come first, since git packs an object
/// before it deletes the loose file. Each pack comes before its index, which makes it count.
fn object_files(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let names_in = |folder: &Path| -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in if_found(fs::read_dir(folder))?.into_iter().flatten() {
            names.extend(entry?.file_name().into_string());
        }
        Ok(names)
    };
    let mut files = Vec::new();
    for folder in names_in(dir)?.iter().filter(|name| name.len() == 2 && is_hex(name.as_bytes())) {
        let loose = names_in(&dir.join(folder))?.into_iter().filter(|name| is_hex(name.as_bytes()));
        files.extend(loose.map(|name| Path::new(folder).join(name)));
    }
    let mut packs = names_in(&dir.join("pack"))?;
    packs.retain(|name| !name.starts_with(['.']) && !name.starts_with("tmp_"));
    for extension in [".pack", ".promisor", ".mtimes", ".idx"] {
        let matching = packs.iter().filter(|name| name.ends_with(extension));
        files.extend(matching.map(|name| Path::new("pack").join(name)));
    }
    Ok(files)
}

/// Gives one folder of objects the files of another that it lacks.
struct Transfer<'a> {
    from: &'a Path,
    to: &'a Path,
    may_link: bool,
    /// The bytes that may be copied, where files cannot be linked.
    budget: u64,
}

impl Transfer<'_> {
    /// Returns false if the files that cannot be linked are over the budget. None is copied then.
    fn run(&self) -> io::Result<bool> {
        // A file vanishes when git repacks meanwhile. The next listing has the new pack.
        const ATTEMPTS: usize = 5;
        for _ in 1..ATTEMPTS {
            if let Some(is_whole) = if_found(self.attempt())? {
                return Ok(is_whole);
            }
        }
        self.attempt()
    }

    fn attempt(&self) -> io::Result<bool> {
        let present: HashSet<PathBuf> = object_files(self.to)?.into_iter().collect();
        let mut folders = HashSet::new();
        let mut unlinked = Vec::new();
        let mut bytes = 0;
        for file in object_files(self.from)?.into_iter().filter(|file| !present.contains(file)) {
            fault::point("git-object")?;
            let (mut from, to) = (self.from.join(&file), self.to.join(&file));
            let folder = to.parent().unwrap_or(self.to);
            if folders.insert(folder.to_owned()) {
                fs::create_dir_all(folder)?;
            }
            // A link to a symlink would still depend on the file that it points at.
            if from.is_symlink() {
                from = from.real_path()?;
            }
            if !self.may_link || fs::hard_link(&from, &to).is_err() {
                bytes += from.metadata()?.len();
                unlinked.push((from, to));
            }
            if bytes > self.budget {
                return Ok(false);
            }
        }
        // Git's own clean-up removes a file of this name if a crash leaves it.
        let temporary = self.to.join("tmp_obj_backturn");
        for (from, to) in unlinked {
            if_found(fs::remove_file(&temporary))?;
            // This clones where the file system can.
            let copied = fs::copy(&from, &temporary).and_then(|_| fs::rename(&temporary, &to));
            copied.inspect_err(|_| drop(fs::remove_file(&temporary)))?;
        }
        Ok(true)
    }
}
