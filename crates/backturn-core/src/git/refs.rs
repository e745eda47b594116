//! Writing to the user's repository under git's locks: backturn's own refs, for `git.refs`.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use backturn_sys::fs::if_found;
use bstr::ByteSlice;

use super::read_file;
use crate::base::id::Id;

/// Replaces `path` by way of `path.lock`, with what `content` gives once that is held.
pub(crate) fn replace(
    path: &Path,
    content: impl FnOnce() -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    let mut lock = path.as_os_str().to_owned();
    lock.push(".lock");
    let lock = PathBuf::from(lock);
    let mut file = File::create_new(&lock)?;
    let write = || {
        file.write_all(&content()?)?;
        backturn_sys::fs::sync(&file)?;
        fs::rename(&lock, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&lock)))
}

pub(crate) fn create(git_dir: &Path, name: &str, commit: Id) -> io::Result<()> {
    let path = git_dir.join(name);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    replace(&path, || Ok(format!("{commit}\n").into_bytes()))
}

/// Removes each of `refs` that still names that commit.
pub(crate) fn remove(git_dir: &Path, refs: &HashMap<String, Id>) -> io::Result<()> {
    let goes = |line: &[u8]| {
        let (id, name) = line.trim_end().split_once_str(" ").unwrap_or_default();
        name.to_str()
            .ok()
            .and_then(|name| refs.get(name))
            .is_some_and(|&ours| Id::from_hex(id) == Some(ours))
    };
    let packed = git_dir.join("packed-refs");
    if read_file(&packed).is_some_and(|text| text.lines().any(goes)) {
        replace(&packed, || {
            let text = fs::read(&packed)?;
            Ok(text.lines_with_terminator().filter(|line| !goes(line)).flatten().copied().collect())
        })?;
    }
    for (name, &commit) in refs.iter().filter(|(name, _)| name.starts_with("refs/backturn/")) {
        let path = git_dir.join(name);
        if read_file(&path).is_some_and(|text| Id::from_hex(text.trim_end()) == Some(commit)) {
            if_found(fs::remove_file(&path))?;
            let _ = path.parent().map(fs::remove_dir); // Unless it has other turns.
        }
    }
    Ok(())
}
