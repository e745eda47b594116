//! Writing an agent's files, and remembering what they were.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use backturn_core::{Environment, Error, ErrorKind, Result};
use backturn_sys::path::RealPath;
use serde::{Deserialize, Serialize};

use super::{Action, Purpose};

/// A file with more bytes than this is not taken for a settings file.
const MAX_SIZE: u64 = 64 << 20;

/// What `install` did to one file, so that `uninstall` can leave no trace.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Receipt {
    /// The file's text without backturn's part, or `None` if there was no file.
    pub original: Option<String>,
    /// The file's text as `install` left it.
    pub installed: Option<String>,
    /// The folders that were made for it, innermost first.
    pub folders: Vec<PathBuf>,
}

impl Receipt {
    fn path(env: &Environment, file: &Path) -> PathBuf {
        let hash = crc32fast::hash(file.as_os_str().as_encoded_bytes());
        env.data_dir().join(format!("installed/{hash:08x}.json"))
    }

    pub(super) fn load(env: &Environment, file: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(env, file)).ok()?).ok()
    }
}

/// A change to one file.
#[derive(Debug)]
#[non_exhaustive]
pub struct FileEdit {
    /// The file.
    pub path: PathBuf,
    /// Its text now, if it exists.
    pub before: Option<String>,
    /// Its text afterwards, if it will.
    pub after: Option<String>,
    /// What it adds or removes. A backup has no purpose of this kind.
    pub(crate) purposes: Vec<Purpose>,
    receipt: Receipt,
    receipt_path: PathBuf,
    action: Action,
}

fn cannot(verb: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {verb} {}: {cause}", path.display()))
        .with_hint("It was not changed. Check that file and its folder, and try again.")
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(file) if !file.is_file() || file.len() > MAX_SIZE => {
            Err(cannot("read", path, "it is no settings file"))
        }
        _ => fs::read_to_string(path).map(Some).map_err(|cause| cannot("read", path, cause)),
    }
}

impl FileEdit {
    pub(super) fn new(
        env: &Environment,
        path: PathBuf,
        before: Option<String>,
        after: Option<String>,
        receipt: Receipt,
        action: Action,
    ) -> Self {
        let receipt_path = Receipt::path(env, &path);
        Self { path, before, after, purposes: Vec::new(), receipt, receipt_path, action }
    }

    pub(super) fn with_purposes(self, purposes: Vec<Purpose>) -> Self {
        Self { purposes, ..self }
    }

    /// Saves `text`, the user's version of a file of backturn's, under a name that no agent reads.
    pub(super) fn backup(env: &Environment, path: &Path, text: &str) -> Self {
        let mut free = path.with_added_extension("saved");
        while free.symlink_metadata().is_ok() {
            free.add_extension("saved");
        }
        // A backup is the user's, so like an uninstall it leaves no receipt.
        Self::new(env, free, None, Some(text.to_owned()), Receipt::default(), Action::Uninstall)
    }

    /// Makes the change in one step, unless the file has changed since it was planned.
    pub fn apply(mut self) -> Result<()> {
        if read(&self.path)? != self.before {
            return Err(Error::new(
                ErrorKind::Stale,
                format!("{} has changed since the plan was made", self.path.display()),
            )
            .with_hint("It was not changed. Run the command again."));
        }
        let missing = self.path.ancestors().skip(1).take_while(|folder| !folder.exists());
        self.receipt.folders.splice(..0, missing.map(Path::to_owned));
        match &self.after {
            Some(text) => replace(&self.path, text),
            // The link is the user's, and its target was made for backturn.
            None => self.path.real_path().and_then(fs::remove_file),
        }
        .map_err(|cause| cannot("write", &self.path, cause))?;

        // Without a receipt the hooks are still removed, if not always to the byte.
        if self.action == Action::Install {
            if let Ok(json) = serde_json::to_string(&self.receipt) {
                let _ = replace(&self.receipt_path, &json);
            }
        } else {
            let _ = fs::remove_file(&self.receipt_path);
            let _ = self.receipt.folders.iter().try_for_each(fs::remove_dir);
        }
        Ok(())
    }
}

/// Writes through a symlink, as dotfile managers expect, and keeps the file's mode.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder_of = |path: &Path| path.parent().unwrap_or(path).to_owned();
    let dangling = || fs::read_link(path).map(|target| folder_of(path).join(target));
    let path = path.real_path().or_else(|_| dangling()).unwrap_or_else(|_| path.to_owned());
    backturn_sys::fs::create_private_dir(&folder_of(&path))?;
    let mut file = tempfile::Builder::new().prefix(".backturn-").tempfile_in(folder_of(&path))?;
    if let Ok(old) = fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    backturn_sys::fs::sync(file.as_file())?;
    file.persist(&path)?;
    Ok(())
}
