//! Where the user's `HEAD` is, so that commits, pulls and branch switches can be told.

use std::{
    fmt,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use backturn_sys as sys;
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Repository, read_file, reftable};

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
    /// A checksum of the newest reflog entry in which a checkout went to another commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_switch: Option<u32>,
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
        let identity = sys::identity::of(&repo.common_dir).ok()?;
        let repository = crc32fast::hash(identity.as_bytes());
        let reflog = reflog_tail(&repo.git_dir).unwrap_or_default();
        let moved_by = last_command(&reflog);
        Some(Self { branch, commit, moved_by, repository, last_switch: last_switch(&reflog) })
    }

    /// Whether git has checked out another branch's files since `earlier`. Making a new branch, and
    /// committing on it, is no such switch.
    pub(crate) fn has_switched_since(&self, earlier: &Self) -> bool {
        if self.is_on_same_branch(earlier) || self.commit == earlier.commit {
            return false;
        }
        let is_in_reflog = self.last_switch.is_some() && self.last_switch != earlier.last_switch;
        is_in_reflog || matches!(self.moved_by.as_deref(), None | Some("checkout"))
    }

    /// The branch, or the commit if there is none.
    pub(crate) fn name(&self) -> &str {
        self.branch.as_deref().or(self.commit.as_deref()).unwrap_or("HEAD")
    }

    pub(crate) fn is_on_same_branch(&self, other: &Self) -> bool {
        self.branch == other.branch && (self.branch.is_some() || self.commit == other.commit)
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
        _ if git_dir.join("reftable").exists() => {
            let refs = reftable::refs(&git_dir.join("reftable"))?;
            Some(refs.get(name.as_bytes().as_bstr())?.to_string())
        }
        _ => {
            let packed = read_file(&git_dir.join("packed-refs"))?;
            let end = packed.find(format!(" {name}\n"))?;
            let start = packed[..end].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
            Some(packed[start..end].to_str_lossy().into_owned())
        }
    }
}

/// The newest entries of `HEAD`'s reflog. The first line may lack its start.
fn reflog_tail(git_dir: &Path) -> Option<Vec<u8>> {
    let path = git_dir.join("logs/HEAD");
    let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(size.saturating_sub(4096))).ok()?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail).ok()?;
    Some(tail)
}

fn last_switch(reflog: &[u8]) -> Option<u32> {
    let is_switch = |entry: &&[u8]| {
        let mut fields = entry.split_str(" ");
        let (old, new) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
        old.len() == new.len() && old != new && entry.contains_str("\tcheckout: ")
    };
    reflog.lines().rfind(is_switch).map(crc32fast::hash)
}

/// The first word of the newest reflog message, such as `commit` or `pull`.
fn last_command(reflog: &[u8]) -> Option<String> {
    let (_, message) = reflog.lines().next_back()?.split_once_str("\t")?;
    let word = message.split(|&byte| !byte.is_ascii_lowercase() && byte != b'-').next()?;
    Some(word.to_str().ok()?.to_owned()).filter(|word| !word.is_empty())
}
