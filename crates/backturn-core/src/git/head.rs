//! Where the user's `HEAD` is, so that commits, pulls and branch switches can be told.

use std::{
    fmt,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Repository, read_file, reftable};
use crate::platform;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// `None` when detached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// `None` before the first commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The git command that last moved it, as the reflog says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_by: Option<String>,
    /// Tells this repository from another one later made in the same place.
    pub repository: u32,
}

impl Head {
    pub(crate) fn read(repo: &Repository) -> Option<Self> {
        let value = read_ref(&repo.git_dir, "HEAD")?;
        let (branch, commit) = match value.strip_prefix("ref: ") {
            Some(name) => {
                let commit = read_ref(&repo.common_dir, name).filter(|value| is_id(value));
                (Some(name.strip_prefix("refs/heads/").unwrap_or(name).to_owned()), commit)
            }
            None => (None, Some(value).filter(|value| is_id(value))),
        };
        let identity = platform::identity(&repo.common_dir).ok()?;
        let repository = crc32fast::hash(identity.as_bytes());
        Some(Self { branch, commit, moved_by: last_command(&repo.git_dir), repository })
    }

    pub(crate) fn same_place(&self, other: &Self) -> bool {
        self.branch == other.branch && self.commit == other.commit
    }

    /// Says how `HEAD` came here from `earlier`, if it moved.
    pub(crate) fn movement_from(&self, earlier: &Self) -> Option<String> {
        if self.same_place(earlier) {
            return None;
        }
        let how = match self.moved_by.as_deref() {
            _ if self.branch != earlier.branch => "branch switch",
            Some(command) => command,
            None => "HEAD moved",
        };
        Some(format!("git {how}: {earlier} -> {self}"))
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let branch = self.branch.as_deref().unwrap_or("detached");
        match &self.commit {
            Some(commit) => write!(f, "{branch} at {commit:.7}"),
            None => write!(f, "{branch} with no commit"),
        }
    }
}

fn is_id(value: &str) -> bool {
    matches!(value.len(), 40 | 64) && value.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A ref's value, as a loose ref spells it: an id, or `ref: NAME`.
pub(crate) fn read_ref(git_dir: &Path, name: &str) -> Option<String> {
    if name.split('/').any(|part| part.is_empty() || part == "..") {
        return None;
    }
    match read_file(&git_dir.join(name)) {
        Some(loose) if !loose.starts_with(b"ref: refs/heads/.invalid") => {
            Some(loose.to_str_lossy().trim().to_owned())
        }
        _ => reftable::read(&git_dir.join("reftable"), name).or_else(|| {
            let packed = read_file(&git_dir.join("packed-refs"))?;
            let end = packed.find(format!(" {name}\n"))?;
            let start = packed[..end].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
            Some(packed[start..end].to_str_lossy().into_owned())
        }),
    }
}

/// The first word of the newest reflog message, such as `commit` or `pull`.
fn last_command(git_dir: &Path) -> Option<String> {
    let path = git_dir.join("logs/HEAD");
    let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(size.saturating_sub(4096))).ok()?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail).ok()?;
    let (_, message) = tail.lines().next_back()?.split_once_str("\t")?;
    let word = message.split(|&byte| !byte.is_ascii_lowercase() && byte != b'-').next()?;
    Some(word.to_str().ok()?.to_owned()).filter(|word| !word.is_empty())
}
