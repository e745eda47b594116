//! Writing an agent's files, and remembering what they were.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use backturn_core::{Environment, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

const LARGEST: u64 = 64 << 20;

/// What `install` did to one file, so that `uninstall` can leave no trace.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub original: Option<String>,
    pub installed: Option<String>,
    /// The folders that were made for it, innermost first.
    pub folders: Vec<PathBuf>,
}

impl Receipt {
    fn path(env: &Environment, file: &Path) -> PathBuf {
        env.data_dir().join(format!(
            "installed/{:08x}.json",
            crc32fast::hash(file.as_os_str().as_encoded_bytes())
        ))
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
    receipt: Receipt,
    receipt_path: PathBuf,
    installs: bool,
}

fn cannot(verb: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {verb} {}: {cause}", path.display()))
        .with_hint("It was not changed. Check that file and its folder, and try again.")
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(file) if !file.is_file() || file.len() > LARGEST => {
            Err(cannot("read", path, "it is no settings file"))
        }
        _ => fs::read_to_string(path).map(Some).map_err(|cause| cannot("read", path, cause)),
    }
}

impl FileEdit {
    pub(super) fn new(
        env: &Environment,
        path: PathBuf,
        (before, after): (Option<String>, Option<String>),
        receipt: Receipt,
        installs: bool,
    ) -> Self {
        Self { receipt_path: Receipt::path(env, &path), path, before, after, receipt, installs }
    }

    /// Keeps `text`, which the user has changed in a file of backturn's, where no agent reads it.
    pub(super) fn saving(env: &Environment, path: &Path, text: &str) -> Self {
        let mut free = path.with_added_extension("saved");
        while free.symlink_metadata().is_ok() {
            free.add_extension("saved");
        }
        Self::new(env, free, (None, Some(text.to_owned())), Receipt::default(), false)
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
            None => self.path.canonicalize().and_then(fs::remove_file),
        }
        .map_err(|cause| cannot("write", &self.path, cause))?;

        // Without a receipt the hooks are still removed, if not always to the byte.
        if self.installs {
            let _ =
                serde_json::to_string(&self.receipt).map(|json| replace(&self.receipt_path, &json));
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
    let path = path.canonicalize().or_else(|_| dangling()).unwrap_or_else(|_| path.to_owned());
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder_of(&path))?;
    let mut file = tempfile::Builder::new().prefix(".backturn-").tempfile_in(folder_of(&path))?;
    if let Ok(old) = fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist(&path).map(drop)?)
}
