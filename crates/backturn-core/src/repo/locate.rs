//! Finding the workspace that a folder belongs to, and the place of a path in it.

use std::path::{Component, Path, PathBuf};

use backturn_sys::{path::RealPath, stamp::Stamp};

use super::{Repo, folder::Folder, registry::Registry};
use crate::{
    base::{
        environment::Environment,
        error::{Doing, Error, ErrorKind, Result},
        path::RelPath,
    },
    git::Repository,
};

/// The nearest known workspace or git work tree from `start` up, or else `start`.
pub(crate) fn find_root(env: &Environment, start: &Path) -> Result<PathBuf> {
    let start = start.real_path().doing("open", start)?;
    if !start.is_dir() {
        return Err(Error::new(
            ErrorKind::BadInput,
            format!("{} is not a folder", start.display()),
        )
        .with_hint("Name the project's folder, or one inside it."));
    }
    let is_root = |dir: &&Path| {
        let is_own_repository = |repo: Repository| {
            let parent = dir.ancestors().skip(1).find(|above| Repository::at(above).is_some());
            !parent.is_some_and(|parent| repo.is_submodule(dir, parent))
        };
        Folder::at(dir).is_ok_and(|folder| Registry(env).knows(&folder))
            || Repository::at(dir).is_some_and(is_own_repository)
    };
    // A repository of dotfiles in the home folder must not swallow every project below it.
    let root = start.ancestors().filter(is_root).find(|dir| objection(env, dir).is_none());
    Ok(root.unwrap_or(&start).to_owned())
}

/// What `dir` is, if it cannot be a workspace.
pub(crate) fn objection(env: &Environment, dir: &Path) -> Option<&'static str> {
    // Every command asks this twice, and resolving a path takes calls for each of its names.
    let is_at = |path: &Path, folder: &Path| {
        let inode = |path| Stamp::at(path).map(|stamp| stamp.inode);
        inode(path) == inode(folder) && path.real_path().is_ok_and(|real| real == folder)
    };
    let is_stores = |above: &Path| {
        above.ends_with("stores") && above.parent().is_some_and(|data| is_at(&env.data_dir, data))
    };
    if dir.parent().is_none() {
        Some("the root folder")
    } else if env.home.as_deref().is_some_and(|home| is_at(home, dir)) {
        Some("your home folder")
    } else {
        (is_at(&env.data_dir, dir) || dir.ancestors().any(is_stores))
            .then_some("backturn's own data")
    }
}

impl Repo {
    /// Fails for a folder that cannot be a workspace, such as the home folder.
    pub(crate) fn require_allowed(&self) -> Result<()> {
        let Some(what) = objection(&self.env, self.root()) else { return Ok(()) };
        let message = format!("{} is {what}, which cannot be a workspace", self.root().display());
        Err(Error::new(ErrorKind::Refused, message)
            .with_hint("Go to a project's folder, or name one with -C DIR."))
    }

    /// The place in the workspace of `path`, which need not exist. A relative path starts at the
    /// folder that the workspace was opened from. A symlink at its end is not followed.
    pub(crate) fn locate(&self, path: impl AsRef<Path>) -> Result<RelPath> {
        self.respell(&self.locate_as_typed(path)?)
    }

    fn locate_as_typed(&self, path: impl AsRef<Path>) -> Result<RelPath> {
        let whole = self.start.join(&path);
        let mut resolved = PathBuf::new();
        let mut components = whole.components().peekable();
        while let Some(component) = components.next() {
            match component {
                Component::ParentDir => drop(resolved.pop()),
                name => resolved.push(name),
            }
            // Inside the workspace a name means what a checkpoint holds there, link or not.
            if resolved.is_absolute()
                && !resolved.starts_with(self.root())
                && let Ok(real) = resolved.real_path()
                && (components.peek().is_some() || real.starts_with(self.root()))
            {
                resolved = real;
            }
        }
        self.locate_resolved(&resolved).ok_or_else(|| {
            let (path, root) = (path.as_ref().display(), self.root().display());
            Error::new(ErrorKind::BadInput, format!("{path} is outside the workspace {root}"))
                .with_hint("Name a path inside it, or choose another workspace with -C DIR.")
        })
    }

    /// The place in the workspace of an absolute path that leads through no symlink.
    pub(crate) fn locate_resolved(&self, path: &Path) -> Option<RelPath> {
        path.strip_prefix(self.root()).ok().map(RelPath::from_path)
    }

    /// The places that a write to `path` may change: its own, and where its symlinks lead. Each is
    /// spelled as the disk has it, and also with its name as typed, which a tool that replaces the
    /// file gives it.
    pub(crate) fn written_through(&self, path: &Path) -> Vec<RelPath> {
        let whole = self.start.join(path);
        let real = whole
            .ancestors()
            .find_map(|above| Some(above.real_path().ok()?.join(whole.strip_prefix(above).ok()?)));
        let mut places = Vec::new();
        for typed in [Some(whole), real].into_iter().filter_map(|it| self.locate_as_typed(it?).ok())
        {
            let on_disk = typed.as_on_disk(self.root());
            let with_typed_name = on_disk.parent().join(typed.name());
            for place in [with_typed_name, on_disk] {
                if !places.contains(&place) {
                    places.push(place);
                }
            }
        }
        places
    }
}
