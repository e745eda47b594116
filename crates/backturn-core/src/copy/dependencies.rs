//! Bringing along what a project needs and no checkpoint holds, such as `node_modules` or `.venv`.
//!
//! They are copied, never linked, so that nothing run in the copy can write to the user's.

use std::{fs, io, path::Path};

use backturn_sys::{
    self as sys,
    dir::Dir,
    fs::{remove_all, symlink},
};
use bstr::ByteSlice;
use rayon::prelude::*;

use super::{Checkout, Relinker};
use crate::{
    base::{
        database,
        error::{Doing, Result},
        path::RelPath,
        progress::Running,
        threads::on_all_cores,
    },
    repo::ScanScope,
    snapshot::Reason,
};

/// Scripts and path files are small. Anything larger is not searched for the workspace's path.
const LARGEST_REWRITTEN: u64 = 1 << 20;

struct Copier<'a, 'repo> {
    from: &'a Path,
    to: &'a Path,
    data: &'a Path,
    relinker: &'a Relinker<'repo>,
    task: Running<'a>,
}

impl<'repo> Checkout<'repo> {
    fn copier(&self) -> Copier<'_, 'repo> {
        Copier {
            from: self.repo.root(),
            to: &self.dir,
            data: &self.repo.env.data_dir,
            relinker: &self.relinker,
            task: self.repo.env.progress.begin("Copying ignored files", None),
        }
    }

    /// Copies each tree of the workspace's ignored data of which the snapshot has nothing. It may
    /// be older than that data or have left it out, and the project may not run without it.
    pub(crate) fn bring_missing_data(&mut self) -> Result<()> {
        if !self.takes_data {
            return Ok(());
        }
        if self.data_roots.is_none() {
            self.data_roots = Some(self.repo.survey(&ScanScope::default())?.data_roots);
        }
        let root = Dir::open(&self.dir).doing("open", &self.dir)?;
        let is_missing = |path: &RelPath| {
            root.descend(&path.parent()).is_ok_and(|parent| parent.stat(path.name()).is_err())
        };
        let mut missing = Vec::new();
        for path in self.data_roots.iter().flatten() {
            // Today's side file would corrupt the snapshot's database.
            let main_file = database::main_file_of(path.as_bytes()).map(RelPath::from_bytes);
            if is_missing(path) && main_file.as_ref().is_none_or(is_missing) {
                missing.push(path.clone());
            }
        }
        let copier = self.copier();
        on_all_cores(|| missing.par_iter().try_for_each(|path| copier.copy(path.as_ref(), false)))?;
        drop(copier);
        self.borrowed_data = missing;
        Ok(())
    }

    /// Removes what [`Self::bring_missing_data`] copied, so that it never mixes with a snapshot's.
    pub(super) fn remove_borrowed_data(&mut self) -> Result<()> {
        let root = Dir::open(&self.dir).doing("open", &self.dir)?;
        for path in self.borrowed_data.drain(..) {
            // A command may have put a link where a folder was.
            if root.descend(&path.parent()).is_ok() {
                let place = self.dir.join(&path);
                remove_all(&place).doing("remove", &place)?;
            }
        }
        Ok(())
    }

    /// Copies what the workspace's checkpoints leave out, except caches, wherever the copy has the
    /// folder for it.
    pub(crate) fn bring_dependencies(&self) -> Result<()> {
        let left_out = self.repo.survey(&ScanScope::default())?.left_out;
        let copier = self.copier();
        let root = Dir::open(&self.dir).doing("open", &self.dir)?;
        let wanted = left_out.iter().filter(|entry| {
            matches!(
                entry.reason,
                Reason::Ignored
                    | Reason::Dependency
                    | Reason::Excluded
                    | Reason::TooLarge
                    | Reason::OverBudget
            ) && root.descend(&entry.path.parent()).is_ok()
        });
        let wanted: Vec<&Path> = wanted.map(|entry| entry.path.as_ref()).collect();
        on_all_cores(|| wanted.par_iter().try_for_each(|path| copier.copy(path, false)))
    }
}

impl Copier<'_, '_> {
    fn copy(&self, path: &Path, in_virtualenv: bool) -> Result<()> {
        let (from, to) = (self.from.join(path), self.to.join(path));
        // What has vanished is not needed, and what the checkpoint has comes first.
        let Ok(found) = fs::symlink_metadata(&from) else { return Ok(()) };
        let present = fs::symlink_metadata(&to).ok();
        if present.as_ref().is_some_and(|present| !(present.is_dir() && found.is_dir())) {
            return Ok(());
        }
        self.task.advance(1);
        if !found.is_dir() {
            return match self.copy_file(&from, &to, &found, in_virtualenv) {
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound
                    ) =>
                {
                    Ok(())
                }
                copied => copied.doing("copy", &from),
            };
        }
        let is_virtualenv = from.join("pyvenv.cfg").exists();
        // A build cache holds the workspace's paths and times, and would mislead the build here.
        let is_cache =
            !is_virtualenv && (from.join("CACHEDIR.TAG").exists() || from.ends_with("__pycache__"));
        let Some(entries) = fs::read_dir(&from).ok().filter(|_| !is_cache && from != self.data)
        else {
            return Ok(());
        };
        let names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
        if present.is_none() {
            sys::fs::create_private_dir(&to).doing("create", &to)?;
        }
        names
            .par_iter()
            .try_for_each(|name| self.copy(&path.join(name), in_virtualenv || is_virtualenv))?;
        copy_mode(&from, &to).doing("change the mode of", &to)
    }

    fn copy_file(
        &self,
        from: &Path,
        to: &Path,
        found: &fs::Metadata,
        in_virtualenv: bool,
    ) -> io::Result<()> {
        if found.is_symlink() {
            let path = from.strip_prefix(self.from).unwrap_or(from);
            return symlink(self.relinker.target_in_copy(path, &fs::read_link(from)?)?, to);
        }
        if !found.is_file() {
            return Ok(());
        }
        // A virtualenv's scripts and editable installs name the project by its full path.
        let name = from.file_name().unwrap_or_default().as_encoded_bytes();
        let may_name_it = from
            .parent()
            .is_some_and(|parent| parent.ends_with("bin") || parent.ends_with("Scripts"))
            || name.starts_with(b"__editable__")
            || [".pth", ".egg-link", ".cfg"].iter().any(|ending| name.ends_with(ending.as_bytes()));
        let text = (in_virtualenv && may_name_it && found.len() <= LARGEST_REWRITTEN)
            .then(|| fs::read(from))
            .transpose()?;
        match text.filter(|text| !text.contains(&0)) {
            Some(text) => {
                fs::write(
                    to,
                    relocate(
                        &text,
                        self.from.as_os_str().as_encoded_bytes(),
                        self.to.as_os_str().as_encoded_bytes(),
                    ),
                )?;
                copy_mode(from, to)?;
            }
            // This shares the disk space where the file system can.
            None => drop(fs::copy(from, to)?),
        }
        // Older than the sources just written, so that a build does not take it for up to date.
        sys::fs::set_modified(to, found.modified()?)
    }
}

fn copy_mode(from: &Path, to: &Path) -> io::Result<()> {
    sys::fs::set_mode_at(to, sys::fs::Details::at(from)?.mode)
}

/// Replaces the path `old` wherever it ends at the end of a name.
fn relocate(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut pieces = text.split_str(old);
    let mut out = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let goes_on =
            piece.first().is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte));
        out.extend([if goes_on { old } else { new }, piece].concat());
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_workspace_itself_is_relocated() {
        let text =
            relocate(b"#!/p/app/.venv/bin/python\n/p/app\n'/p/app-lib'", b"/p/app", b"/copy");
        assert_eq!(text.as_bstr(), "#!/copy/.venv/bin/python\n/copy\n'/p/app-lib'");
    }
}
