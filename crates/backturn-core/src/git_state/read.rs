//! Reading a repository's files into a [`GitState`].

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use backturn_sys::{
    fs::{Details, if_found},
    path::RealPath,
};
use bstr::ByteSlice;
use gix_object::Kind;

use super::{Format, GitState, Link, RefName, Stash, StoredFile, Target, is_hex, staged};
use crate::{
    base::{
        environment::Environment,
        error::{Doing, Result},
        id::Id,
        path::RelPath,
    },
    git::{Config, Repository, Watch},
    store::{Batch, LockedStore, Objects},
};

/// The settings that all work trees share. Hooks are shared too.
const SHARED_FILES: [&str; 3] = ["config", "info/exclude", "info/attributes"];
const WORK_TREE_FILES: [&str; 2] = ["config.worktree", "info/sparse-checkout"];

/// While one of these exists, an operation is under way. Each comes with the name of that operation.
pub(super) const OPERATIONS: [(&str, &str); 8] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or `git am`"),
    ("MERGE_HEAD", "merge"),
    ("SQUASH_MSG", "squash merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
    ("BISECT_LOG", "bisection"),
];

/// The further files of an operation. Git leaves some behind, so they say nothing by themselves.
pub(super) const OPERATION_DETAILS: [&str; 12] = [
    "MERGE_MSG",
    "MERGE_MODE",
    "MERGE_RR",
    "MERGE_AUTOSTASH",
    "AUTO_MERGE",
    "ORIG_HEAD",
    "REBASE_HEAD",
    "BISECT_START",
    "BISECT_TERMS",
    "BISECT_NAMES",
    "BISECT_EXPECTED_REV",
    "BISECT_ANCESTORS_OK",
];

/// The folders in `.git` whose content no state holds.
pub(crate) const UNKEPT_FOLDERS: [&str; 3] = ["lfs/objects", "modules", "worktrees"];

/// A hook can be a whole program. Past this size it is left out.
const LARGEST_FILE: u64 = 16 << 20;

/// Whether every object id in the operation's file `name` is one that the operation needs. Messages
/// and patches may quote any id, and a file left by an earlier operation may name one that is gone.
pub(super) fn names_objects(name: &str) -> bool {
    let name = name.rsplit('/').next().unwrap_or(name);
    let heads = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "MERGE_AUTOSTASH"];
    heads.contains(&name) || ["onto", "orig-head", "head", "autostash", "amend"].contains(&name)
}

/// The repository at `root`, even one so damaged that git would not know it.
pub(super) fn locate(root: &Path) -> Option<Repository> {
    let dot_git = root.join(".git");
    Repository::at(root).or_else(|| {
        let is_in_use = fs::read_dir(&dot_git).ok()?.next().is_some();
        is_in_use.then(|| Repository::in_folder(root, dot_git))
    })
}

/// Where the file that a state calls `name` is.
pub(super) fn path_of_file(repo: &Repository, name: &str) -> PathBuf {
    let dir = if WORK_TREE_FILES.contains(&name) { &repo.git_dir } else { &repo.common_dir };
    dir.join(name)
}

/// Reads and stores the state of `repo`, with no help from the cache.
pub(crate) fn read_now(
    env: &Environment,
    repo: &Repository,
    store: &LockedStore<'_>,
) -> Result<GitState> {
    let batch = store.batch();
    let state = Reader { env, repo, batch: &batch, watch: &mut drop }.read(None)?;
    batch.finish()?;
    Ok(state)
}

pub(super) struct Reader<'a> {
    pub env: &'a Environment,
    pub repo: &'a Repository,
    pub batch: &'a Batch<'a>,
    pub watch: Watch<'a>,
}

impl Reader<'_> {
    /// `known_index` spares reading an index file that is as it was.
    pub(super) fn read(&mut self, known_index: Option<Id>) -> Result<GitState> {
        let repo = self.repo;
        (self.watch)(repo.git_dir.clone());
        let mut state = GitState { exists: true, ..GitState::default() };
        self.read_settings(&mut state.files)?;
        state.format = Format {
            sha256: Config::load(self.env, Some(repo)).hash == gix_hash::Kind::Sha256,
            reftable: repo.uses_reftable(),
        };
        self.read_refs(&mut state)?;
        let index = repo.git_dir.join("index");
        (self.watch)(index.clone());
        state.index = match known_index {
            Some(known) => Some(known),
            None => staged::capture(&index, state.format.hash(), self.batch)?,
        };
        self.read_operation(&mut state.operation)?;
        state.shallow = self.read_file(repo.common_dir.join("shallow"))?;
        state.lacks_objects = self.lacks_objects(&state);

        let elsewhere = repo.branches_of_other_worktrees(self.watch);
        state.elsewhere = elsewhere.into_iter().map(RefName::from_bytes).collect();
        if repo.git_dir == repo.work_tree.join(".git") {
            let holds_anything = |name: &&str| {
                fs::read_dir(repo.git_dir.join(name)).is_ok_and(|mut list| list.next().is_some())
            };
            state.unkept =
                UNKEPT_FOLDERS.into_iter().filter(holds_anything).map(String::from).collect();
        } else {
            let absolute = |dir: &Path| dir.real_path().doing("open", dir);
            state.link = Some(Link {
                git_dir: RelPath::from_path(&absolute(&repo.git_dir)?),
                common_dir: RelPath::from_path(&absolute(&repo.common_dir)?),
            });
        }
        Ok(state)
    }

    fn read_refs(&mut self, state: &mut GitState) -> Result<()> {
        let dir = &self.repo.common_dir;
        for (name, value) in self.repo.all_refs(self.watch).doing("read the refs of", dir)? {
            let target = match value.strip_prefix(b"ref: ") {
                Some(other) => Target::Ref(RefName::from_bytes(other)),
                None if is_object_id(&value) => Target::Object(value.to_string()),
                // Git ignores a ref that is broken.
                None => continue,
            };
            let is_valid = gix_validate::reference::name(name.as_bstr()).is_ok();
            if is_valid && !name.starts_with(b"refs/backturn/") {
                state.refs.insert(RefName::from_bytes(name), target);
            }
        }
        let log = self.repo.stash_log(self.watch).doing("read the stash of", dir)?;
        if let Some(Target::Object(top)) = state.refs.remove(&RefName::from_bytes("refs/stash")) {
            state.stash = log.iter().filter_map(|line| parse_stash(line)).collect();
            // Expiring all reflogs empties the list, and leaves the ref.
            if state.stash.last().is_none_or(|last| last.commit != top) {
                state.stash.push(Stash {
                    commit: top,
                    message: String::new(),
                    date: String::new(),
                });
            }
        }
        Ok(())
    }

    fn read_settings(&mut self, files: &mut BTreeMap<String, StoredFile>) -> Result<()> {
        for name in SHARED_FILES.into_iter().chain(WORK_TREE_FILES) {
            if let Some(file) = self.read_file(path_of_file(self.repo, name))? {
                files.insert(name.to_owned(), file);
            }
        }
        self.read_below(&self.repo.common_dir, "hooks", files)
    }

    fn read_operation(&mut self, files: &mut BTreeMap<String, StoredFile>) -> Result<()> {
        let dir = &self.repo.git_dir;
        let markers = OPERATIONS.map(|(name, _)| name);
        if markers.iter().any(|name| dir.join(name).exists()) {
            for name in markers.into_iter().chain(OPERATION_DETAILS) {
                self.read_below(dir, name, files)?;
            }
        }
        Ok(())
    }

    /// Adds the file `name` in `dir`, or all files below the folder of that name.
    fn read_below(
        &mut self,
        dir: &Path,
        name: &str,
        files: &mut BTreeMap<String, StoredFile>,
    ) -> Result<()> {
        let path = dir.join(name);
        if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            if let Some(file) = self.read_file(path)? {
                files.insert(name.to_owned(), file);
            }
            return Ok(());
        }
        (self.watch)(path.clone());
        let Some(entries) = if_found(fs::read_dir(&path)).doing("read", &path)? else {
            return Ok(());
        };
        for entry in entries {
            if let Some(child) = entry.doing("read", &path)?.file_name().to_str()
                && !child.ends_with(".sample")
                && !child.ends_with(".lock")
            {
                self.read_below(dir, &format!("{name}/{child}"), files)?;
            }
        }
        Ok(())
    }

    /// Stores a regular file. A symlink leads to a file that is not git's, and is left out.
    fn read_file(&mut self, path: PathBuf) -> Result<Option<StoredFile>> {
        (self.watch)(path.clone());
        let Ok(metadata) = path.symlink_metadata() else { return Ok(None) };
        if !metadata.is_file() || metadata.len() > LARGEST_FILE {
            return Ok(None);
        }
        let Some(content) = if_found(fs::read(&path)).doing("read", &path)? else {
            return Ok(None);
        };
        let id = self.batch.add(Kind::Blob, &content)?;
        let details = if_found(Details::of_entry(&path)).doing("read", &path)?;
        Ok(details.map(|details| StoredFile { id, mode: details.mode }))
    }

    /// Notices `rm -rf .git/objects` and the like, which change no ref.
    fn lacks_objects(&mut self, state: &GitState) -> bool {
        let dir = self.repo.common_dir.join("objects");
        (self.watch)(dir.clone());
        (self.watch)(dir.join("pack"));
        let Some(commit) = state.head_commit() else { return false };
        if !dir.is_dir() {
            return true;
        }
        // Only SHA-1 packs can be read here, and only the repository's own.
        let Some(commit) = Id::from_hex(commit.as_bytes()) else { return false };
        let has_commit = || match Objects::open(dir.clone()) {
            Ok(objects) => objects.contains(commit),
            Err(_) => dir.join(format!("{commit:.2}")).join(&commit.to_string()[2..]).exists(),
        };
        !dir.join("info/alternates").exists() && !has_commit()
    }
}

fn is_object_id(value: &[u8]) -> bool {
    matches!(value.len(), 40 | 64) && is_hex(value) && value.iter().any(|&digit| digit != b'0')
}

/// Reads `OLD NEW NAME <EMAIL> TIME ZONE<tab>MESSAGE`.
fn parse_stash(line: &[u8]) -> Option<Stash> {
    let line = String::from_utf8_lossy(line);
    let (fields, message) = line.split_once('\t').unwrap_or((&line, ""));
    let commit = fields.split(' ').nth(1).filter(|id| is_object_id(id.as_bytes()))?;
    let (_, date) = fields.rsplit_once("> ")?;
    Some(Stash { commit: commit.to_owned(), message: message.to_owned(), date: date.to_owned() })
}
