//! Moving the project's repository from one state to another, under git's own locks.
//!
//! No object is ever deleted. Every step can be repeated, so a crash is mended by going to either
//! state again.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use backturn_sys::{self as sys, fs::if_found};

use super::{
    GitState, KeptObjects, Merge, RefName, Stash, StoredFile, Target,
    changes::stashes_not_in,
    head_name,
    kept_objects::revisions,
    program::Git,
    read::{self, OPERATION_DETAILS, OPERATIONS},
    staged::Staged,
};
use crate::{
    base::{
        environment::Environment,
        error::{Doing, Error, ErrorKind, Result},
        fault,
        id::Id,
        merge::OnConflict,
        path::RelPath,
    },
    git::{Repository, refs::replace},
    store::LockedStore,
};

pub(crate) struct GitWriter<'a> {
    pub env: &'a Environment,
    pub root: &'a Path,
    pub store: &'a LockedStore<'a>,
    /// What the reflog entries say.
    pub reason: String,
    /// The plan's safety checkpoint, which makes the names of temporary folders unique.
    pub safety: Id,
}

impl GitWriter<'_> {
    /// Fails if git is not installed, or is at work in the repository at `root`.
    pub(crate) fn check(env: &Environment, root: &Path) -> Result<()> {
        Git::require(env)?;
        let Some(repo) = read::locate(root) else { return Ok(()) };
        let locks = [
            repo.git_dir.join("index.lock"),
            repo.git_dir.join("HEAD.lock"),
            repo.common_dir.join("config.lock"),
            repo.common_dir.join("packed-refs.lock"),
        ];
        let Some(lock) = locks.iter().find(|lock| lock.exists()) else { return Ok(()) };
        let message = format!("git is at work here, since {} exists", lock.display());
        Err(Error::new(ErrorKind::Refused, message).with_hint(
            "Nothing was changed. Let that git command end. If none is running, delete the file.",
        ))
    }

    /// Makes the change from the state `from` to the state `to`, as far as it is not made yet.
    /// Returns what someone else has changed meanwhile, which stays as it is.
    pub(crate) fn move_to(&self, from: Id, to: Id) -> Result<Vec<RelPath>> {
        let objects = &self.store.objects;
        let (from, to) = (GitState::load(objects, from)?, GitState::load(objects, to)?);
        self.remove_unfinished_repository()?;
        let repo = read::locate(self.root);
        let current = repo.as_ref().map_or(Ok(GitState::default()), |repo| self.read(repo))?;

        let batch = self.store.batch();
        let mut merge = Merge::new(objects, &batch, current.clone(), OnConflict::Keep);
        merge.take_back(&to, &from)?;
        let outcome = merge.finish()?;
        batch.finish()?;
        let mut wanted = outcome.state;
        if wanted.exists && from.exists && to.exists && from.stash != to.stash {
            // The stash is written anew entry by entry, so a crash may have left any of them out.
            let known = [&from.stash[..], &to.stash].concat();
            let others = stashes_not_in(&current.stash, &known).into_iter().cloned();
            wanted.stash = to.stash.iter().cloned().chain(others).collect();
        }

        match repo {
            Some(repo) if wanted.exists && is_same_repository(&current, &wanted) => {
                self.write(&repo, current, &wanted)?;
            }
            _ => self.replace_repository(repo.is_some(), &wanted)?,
        }
        Ok(outcome.conflicts.into_iter().collect())
    }

    pub(super) fn read(&self, repo: &Repository) -> Result<GitState> {
        read::read_now(self.env, repo, self.store)
    }

    /// Settings come first, since git cannot run with broken ones, and objects before what names them.
    pub(super) fn write(
        &self,
        repo: &Repository,
        current: GitState,
        wanted: &GitState,
    ) -> Result<()> {
        let names: BTreeSet<&String> = current.files.keys().chain(wanted.files.keys()).collect();
        for name in names {
            if current.files.get(name) != wanted.files.get(name) {
                self.write_file(&read::path_of_file(repo, name), wanted.files.get(name))?;
            }
        }
        let is_rest_unchanged = current.refs == wanted.refs
            && current.stash == wanted.stash
            && current.index == wanted.index
            && current.operation == wanted.operation
            && current.lacks_objects == wanted.lacks_objects;
        if is_rest_unchanged {
            return Ok(());
        }
        let current = if self.mend_layout(repo, &current)? { self.read(repo)? } else { current };
        self.provide_objects(repo, &current, wanted)?;
        self.write_refs(repo, &current.refs, &wanted.refs)?;
        self.write_stash(repo, &current.stash, &wanted.stash)?;
        if current.index != wanted.index {
            self.write_index(repo, wanted)?;
        }
        if current.operation != wanted.operation {
            self.write_operation(repo, &wanted.operation)?;
        }
        Ok(())
    }

    /// Makes what git needs to know a folder as a repository. Returns whether `HEAD` was made.
    fn mend_layout(&self, repo: &Repository, current: &GitState) -> Result<bool> {
        for name in ["objects/pack", "refs"] {
            let path = repo.common_dir.join(name);
            fs::create_dir_all(&path).doing("create", &path)?;
        }
        let head = repo.git_dir.join("HEAD");
        if current.head().is_some() && head.exists() {
            return Ok(false);
        }
        // With a reftable, the file must say just this. Otherwise the real value replaces it soon.
        let placeholder = if current.format.reftable { ".invalid" } else { "main" };
        replace(&head, || Ok(format!("ref: refs/heads/{placeholder}\n").into_bytes()))
            .doing("write", &head)?;
        Ok(true)
    }

    /// Puts the kept objects back if the repository lacks one that `wanted` needs.
    fn provide_objects(
        &self,
        repo: &Repository,
        current: &GitState,
        wanted: &GitState,
    ) -> Result<()> {
        let objects = &self.store.objects;
        let mut roots = wanted.roots(objects)?;
        let mut present = Vec::new();
        if !current.lacks_objects {
            roots = &roots - &current.roots(objects)?;
            present = current.tips(|_| true);
        }
        let input = revisions(roots.iter().map(String::as_str), &present);
        let check = |missing: &str| {
            let walk = Git::new(self.env, &repo.git_dir, "rev-list --objects --quiet --stdin");
            walk.arg(format!("--missing={missing}")).run(&input).map(drop)
        };
        if roots.is_empty() || check("error").is_ok() {
            return Ok(());
        }
        let kept = KeptObjects::of(self.store, wanted.format);
        kept.give_back(repo)?;
        if current.shallow.is_none() && wanted.shallow.is_some() {
            self.write_file(&repo.common_dir.join("shallow"), wanted.shallow.as_ref())?;
        }
        // A partial clone gets most of its content from its remote, when it needs it.
        check(if kept.is_of_partial_clone() { "allow-promisor" } else { "error" }).map_err(
            |cause| {
                let hint = if kept.is_partial() {
                    "The store keeps only what no remote has. Fetch the rest, with `git init` and \
                 `git fetch URL` if .git is gone, and run this again with --on-conflict revert."
                } else {
                    "Fetch them from a remote or another clone, or leave out --git."
                };
                Error::new(ErrorKind::Io, "git needs objects that neither it nor the store has")
                    .with_details([cause.to_string()])
                    .with_hint(hint)
            },
        )
    }

    fn write_refs(
        &self,
        repo: &Repository,
        current: &BTreeMap<RefName, Target>,
        wanted: &BTreeMap<RefName, Target>,
    ) -> Result<()> {
        // Each command names the value that it replaces, so git refuses if that has changed.
        let command = |verb: &str, name: &RefName, values: &[&str]| {
            let mut line = [verb.as_bytes(), b" ", name.as_bytes(), b"\0"].concat();
            for value in values {
                line.extend(value.bytes().chain([0]));
            }
            line
        };
        let old_value = |name| current.get(name).and_then(Target::object).unwrap_or_default();
        let mut deletions = Vec::new();
        for name in
            current.keys().filter(|name| !wanted.contains_key(name) && **name != head_name())
        {
            deletions.extend(command("delete", name, &[old_value(name)]));
        }
        let mut updates = Vec::new();
        let mut symbolic = Vec::new();
        let mut detached_head = Vec::new();
        for (name, target) in
            wanted.iter().filter(|(name, target)| current.get(name) != Some(target))
        {
            match target {
                Target::Ref(other) => symbolic.push((name, other)),
                Target::Object(id) if *name == head_name() => {
                    detached_head = command("update", name, &[id, old_value(name)]);
                }
                Target::Object(id) if current.contains_key(name) => {
                    updates.extend(command("update", name, &[id, old_value(name)]));
                }
                Target::Object(id) => updates.extend(command("create", name, &[id])),
            }
        }
        // One transaction cannot both delete `a/b` and create `a`, nor move HEAD and its branch.
        for commands in [deletions, detached_head, updates].iter().filter(|list| !list.is_empty()) {
            // Without the last line, as when backturn is killed, git changes nothing.
            let input = [b"start\0", &commands[..], b"commit\0"].concat();
            self.git(repo, "update-ref --no-deref --stdin -z -m")?.arg(&self.reason).run(&input)?;
        }
        for (name, other) in symbolic {
            let git = self.git(repo, "symbolic-ref -m")?.arg(&self.reason);
            let [name, other] = [name, other].map(|name| sys::path::from_bytes(name.as_bytes()));
            git.arg(name).arg(other).run(b"")?;
        }
        Ok(())
    }

    /// The stash is the reflog of one ref, to which git can only add.
    fn write_stash(&self, repo: &Repository, current: &[Stash], wanted: &[Stash]) -> Result<()> {
        let missing = match wanted.strip_prefix(current) {
            Some(missing) => missing,
            None => {
                let top = current.last().map_or("", |stash| &stash.commit);
                self.git(repo, "update-ref -d refs/stash")?.arg(top).run(b"")?;
                wanted
            }
        };
        for stash in missing {
            let mut git = self.git(repo, "update-ref --create-reflog")?;
            if !stash.date.is_empty() {
                git = git.variable("GIT_COMMITTER_DATE", format!("@{}", stash.date));
            }
            if !stash.message.is_empty() {
                git = git.arg("-m").arg(&stash.message);
            }
            git.arg("refs/stash").arg(&stash.commit).run(b"")?;
        }
        Ok(())
    }

    fn write_index(&self, repo: &Repository, wanted: &GitState) -> Result<()> {
        let staged = Staged::load(&self.store.objects, wanted.index)?;
        let path = repo.git_dir.join("index");
        let bytes = staged.to_index_file(&path, wanted.format.hash()).doing("write", &path)?;
        fault::point("git-write").and_then(|()| replace(&path, || Ok(bytes))).doing("write", &path)
    }

    fn write_operation(
        &self,
        repo: &Repository,
        files: &BTreeMap<String, StoredFile>,
    ) -> Result<()> {
        for name in OPERATIONS.map(|(marker, _)| marker).into_iter().chain(OPERATION_DETAILS) {
            let path = repo.git_dir.join(name);
            // It is of use outside an operation too.
            if name != "ORIG_HEAD" || !files.is_empty() {
                sys::fs::remove_all(&path).doing("remove", &path)?;
            }
        }
        for (name, file) in files {
            let path = repo.git_dir.join(name);
            let content = self.store.objects.read(file.id)?;
            let write = || {
                fs::create_dir_all(path.parent().unwrap_or(&repo.git_dir))?;
                fs::write(&path, content)?;
                sys::fs::set_mode_at(&path, file.mode)
            };
            write().doing("write", &path)?;
        }
        Ok(())
    }

    /// Replaces or, with `None`, deletes one of git's files.
    pub(super) fn write_file(&self, path: &Path, file: Option<&StoredFile>) -> Result<()> {
        fault::point("git-write").doing("write", path)?;
        let Some(file) = file else {
            return if_found(fs::remove_file(path)).map(drop).doing("remove", path);
        };
        let content = self.store.objects.read(file.id)?;
        let folder = path.parent().unwrap_or(path);
        // No state holds a symlink, or the files behind one.
        if path.is_symlink() || (folder.ends_with("hooks") && folder.is_symlink()) {
            return Ok(());
        }
        let write = || {
            fs::create_dir_all(folder)?;
            replace(path, || Ok(content))?;
            sys::fs::set_mode_at(path, file.mode)
        };
        write().doing("write", path)
    }

    fn git(&self, repo: &Repository, line: &'static str) -> Result<Git> {
        fault::point("git-write").doing("write to", &repo.git_dir)?;
        Ok(Git::new(self.env, &repo.git_dir, line))
    }
}

/// Whether `wanted` can be written into the repository that is at `current`. Without its settings,
/// a repository's format is not known.
fn is_same_repository(current: &GitState, wanted: &GitState) -> bool {
    current.format == wanted.format || !current.files.contains_key("config")
}
