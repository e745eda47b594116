//! Making a whole `.git` again, and setting one aside.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use backturn_sys as sys;

use super::{GitState, GitWriter, Link, UNKEPT_FOLDERS, head_name, program::Git};
use crate::{
    base::{
        error::{Doing, Result},
        fault,
        path::RelPath,
    },
    git::Repository,
    store::{Store, layout},
};

/// The folders of `.git` that no state holds, and that are in the repository which was last set
/// aside. Each is given by its path in the workspace, with its place in the store.
pub(crate) fn set_aside_folders(store: &Store) -> Vec<(RelPath, PathBuf)> {
    let places = fs::read_dir(store.file(layout::GIT_SET_ASIDE)).into_iter().flatten().flatten();
    let places =
        places.filter_map(|place| Some((place.metadata().ok()?.modified().ok()?, place.path())));
    let Some((_, newest)) = places.max() else { return Vec::new() };
    let folders = UNKEPT_FOLDERS
        .map(|name| (RelPath::from_bytes(format!(".git/{name}")), newest.join("git").join(name)));
    folders.into_iter().filter(|(_, place)| place.is_dir()).collect()
}

impl GitWriter<'_> {
    /// Gives the workspace a repository in the state `wanted`, or none, in place of the one it has.
    pub(super) fn replace_repository(&self, has_one: bool, wanted: &GitState) -> Result<()> {
        let dot_git = self.root.join(".git");
        let surviving = wanted.link.as_ref().filter(|link| is_repository(link));
        if wanted.exists {
            match surviving {
                Some(link) => self.build_link(link, wanted)?,
                None => self.build(wanted)?,
            }
        }
        // A `.git` that is no repository is an empty folder, or a file that points nowhere.
        if has_one || (wanted.exists && dot_git.symlink_metadata().is_ok()) {
            self.set_aside()?;
        }
        if wanted.exists {
            let publish = || {
                fault::point("git-write")?;
                fs::rename(self.unfinished(), &dot_git)?;
                sys::fs::sync_path(self.root)
            };
            publish().doing("write", &dot_git)?;
        }
        Ok(())
    }

    /// Gives a rebuilt `.git` the folders that the state `wanted` had, that it still lacks, and
    /// that went into the store with the `.git` before it.
    pub(crate) fn return_set_aside_folders(&self, wanted: &GitState) -> Result<()> {
        for (path, place) in set_aside_folders(self.store) {
            let target = self.root.join(&path);
            let is_wanted = wanted.unkept.iter().any(|name| target.ends_with(name));
            if !is_wanted || wanted.link.is_some() || target.exists() {
                continue;
            }
            let put_back = || {
                target.parent().map_or(Ok(()), fs::create_dir_all)?;
                match fs::rename(&place, &target) {
                    Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
                        copy_all(&place, &self.unfinished())?;
                        fs::rename(self.unfinished(), &target)?;
                        sys::fs::remove_all(&place)
                    }
                    moved => moved,
                }
            };
            put_back().doing("put back", &path)?;
        }
        Ok(())
    }

    /// Where a new `.git` is until it is whole, so that a crash never leaves half of one.
    fn unfinished(&self) -> PathBuf {
        self.root.join(format!(".backturn-{:.10}-git", self.safety))
    }

    pub(super) fn remove_unfinished_repository(&self) -> Result<()> {
        for path in [self.unfinished(), self.leaving()] {
            sys::fs::remove_all(&path).doing("remove", &path)?;
        }
        Ok(())
    }

    /// Where a `.git` is while it is deleted, once the store has a copy.
    fn leaving(&self) -> PathBuf {
        self.root.join(format!(".backturn-{:.10}-old-git", self.safety))
    }

    fn build(&self, wanted: &GitState) -> Result<()> {
        let repo = self.init(wanted)?;
        self.write(&repo, self.read(&repo)?, wanted)
    }

    /// Makes an empty repository in the format of `wanted`, under a temporary name.
    pub(super) fn init(&self, wanted: &GitState) -> Result<Repository> {
        let dir = self.unfinished();
        let mut init = Git::new(self.env, &dir, "init --quiet --bare --template= --object-format")
            .arg(wanted.format.hash_name());
        // A git that has no reftable does not know the option either, so the default is a variable.
        let refs = if wanted.format.reftable { "reftable" } else { "files" };
        init = init.variable("GIT_DEFAULT_REF_FORMAT", refs);
        init.run(b"")?;
        Ok(Repository::in_folder(self.root, dir))
    }

    /// Joins the workspace again to the repository elsewhere that it was a work tree of. What the
    /// work trees share has lived on there, and stays as it is.
    fn build_link(&self, link: &Link, wanted: &GitState) -> Result<()> {
        let git_dir: PathBuf = PathBuf::from_iter([&link.git_dir]);
        let common_dir: PathBuf = PathBuf::from_iter([&link.common_dir]);
        let line = |start: &str, path: &PathBuf| {
            [start.as_bytes(), &sys::path::to_bytes(path), b"\n"].concat()
        };
        let own_pointer = line("", &self.root.join(".git"));
        let is_taken = |dir: &PathBuf| {
            fs::read(dir.join("gitdir")).is_ok_and(|pointer| {
                pointer != own_pointer
                    && dir.join(sys::path::from_bytes(pointer.trim_ascii())).exists()
            })
        };
        // Git gives the name of a removed work tree to the next one with the same folder name.
        let git_dir = if is_taken(&git_dir) {
            git_dir.with_extension(format!("{:.7}", self.safety))
        } else {
            git_dir
        };
        let repo = Repository { work_tree: self.root.to_owned(), git_dir, common_dir };
        if repo.is_linked_worktree() && !repo.git_dir.join("index").exists() {
            let dir = &repo.git_dir;
            let create = || {
                fs::create_dir_all(dir)?;
                fs::write(dir.join("commondir"), "../..\n")?;
                if wanted.format.reftable {
                    fs::create_dir_all(dir.join("reftable"))?;
                    sys::fs::touch(&dir.join("reftable/tables.list"))?;
                }
                fs::write(dir.join("gitdir"), &own_pointer)
            };
            create().doing("write to", dir)?;
            let current = self.read(&repo)?;
            let own = with_work_tree_of(current.clone(), wanted);
            self.write(&repo, current, &own)?;
        }
        fs::write(self.unfinished(), line("gitdir: ", &repo.git_dir))
            .doing("write", self.unfinished())
    }

    /// Moves `.git` into the store. It may hold more than any state does, so all of it is kept.
    fn set_aside(&self) -> Result<()> {
        let dot_git = self.root.join(".git");
        if fs::remove_dir(&dot_git).is_ok() {
            return Ok(());
        }
        let folder = self.store.file(layout::GIT_SET_ASIDE);
        let rename = || {
            fault::point("git-write")?;
            sys::fs::create_private_dir(&folder)?;
            let place = tempfile::Builder::new().prefix("git-").tempdir_in(&folder)?;
            let target = place.path().join("git");
            match fs::rename(&dot_git, &target) {
                Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
                    copy_all(&dot_git, &target)?;
                    fs::rename(&dot_git, self.leaving())?;
                }
                moved => moved?,
            }
            sys::fs::sync_path(&place.keep())?;
            sys::fs::remove_all(&self.leaving())
        };
        rename().doing("set aside", &dot_git)
    }
}

/// Copies a file or a folder to another disk, and waits until it is there. A socket holds no data.
fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_symlink() {
        return sys::fs::symlink(fs::read_link(from)?, to);
    }
    if kind.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_all(&from.join(&name), &to.join(&name))?;
        }
    } else if kind.is_file() {
        fs::copy(from, to)?;
    } else {
        return Ok(());
    }
    sys::fs::sync_path(to)
}

fn is_repository(link: &Link) -> bool {
    PathBuf::from_iter([&link.common_dir]).join("objects").is_dir()
}

/// `shared`, with the parts of `wanted` that are a work tree's own.
fn with_work_tree_of(mut shared: GitState, wanted: &GitState) -> GitState {
    let mut head = wanted.head().cloned();
    if let Some(branch) = wanted.branch() {
        let target = wanted.refs.get(branch);
        // No two work trees may be on one branch, and the index belongs to the commit of that time.
        let has_moved = shared.refs.get(branch).is_some_and(|now| Some(now) != target);
        if has_moved || shared.elsewhere.contains(branch) {
            head = target.cloned().or(head);
        } else if let Some(target) = target {
            shared.refs.insert(branch.clone(), target.clone());
        }
    }
    shared.refs.extend(head.map(|head| (head_name(), head)));
    shared.index = wanted.index;
    shared.operation = wanted.operation.clone();
    shared
}
