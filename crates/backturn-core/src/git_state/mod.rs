//! The project's own git as a checkpoint knows it: refs, stash, index, settings, an operation under
//! way, and the objects that those need.
//!
//! Capturing and comparing states only reads files. Writing one back needs git itself.

mod ancestry;
mod capture;
mod changes;
mod common_base;
mod copy;
mod kept_objects;
mod merge;
mod program;
mod read;
mod rebuild;
mod staged;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use gix_object::{Kind, tree::EntryKind};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        error::{Error, Result},
        id::Id,
        path::RelPath,
    },
    snapshot::{read_tree, write_tree},
    store::{Batch, Objects},
};

use ancestry::Ancestry;
pub(crate) use capture::capture;
pub use changes::GitChange;
pub(crate) use changes::{changes, pushed_commits_warnings};
pub(crate) use common_base::{CommittedFile, CommonBase};
pub(crate) use kept_objects::KeptObjects;
pub(crate) use merge::{Merge, MergeOutcome, losses_put_back};
pub(crate) use read::{UNKEPT_FOLDERS, read_now};
pub(crate) use rebuild::set_aside_folders;
pub(crate) use write::GitWriter;

/// The id of the state of a workspace that has no repository.
pub(crate) const NO_REPOSITORY: Id = Id::EMPTY_TREE;

/// A ref's full name. Like a path, it is bytes with slashes.
pub(crate) type RefName = RelPath;

/// A repository at one moment. The default is no repository at all.
///
/// It is stored as a tree, which holds this value as JSON and every blob that the value names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GitState {
    pub exists: bool,
    pub format: Format,
    /// With `HEAD`, and without `refs/stash`.
    #[serde(with = "as_pairs")]
    pub refs: BTreeMap<RefName, Target>,
    /// Oldest first.
    pub stash: Vec<Stash>,
    /// The blob that lists the index's entries. An empty or unreadable index has none.
    pub index: Option<Id>,
    /// The settings and hooks, by their paths in git's folder.
    pub files: BTreeMap<String, StoredFile>,
    /// The files of a merge, a rebase or the like that is under way.
    pub operation: BTreeMap<String, StoredFile>,
    /// The list of commits at which a shallow clone's history stops.
    pub shallow: Option<StoredFile>,
    /// The commit that `HEAD` names is not among the repository's objects.
    pub lacks_objects: bool,
    /// The branches that other work trees are on. They are not this workspace's to move.
    pub elsewhere: BTreeSet<RefName>,
    /// Where git's folders are, if `.git` is a file that points to them.
    pub link: Option<Link>,
    /// The folders in `.git` that hold data which no state keeps.
    pub unkept: Vec<String>,
}

/// What cannot change in the life of a repository.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Format {
    pub sha256: bool,
    pub reftable: bool,
}

/// A ref's value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    /// An object's id, in hex and in the project's own hash.
    Object(String),
    Ref(RefName),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stash {
    pub commit: String,
    pub message: String,
    /// Seconds since 1970, and the time zone.
    pub date: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFile {
    pub id: Id,
    pub mode: u32,
}

/// Both paths are absolute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub git_dir: RelPath,
    pub common_dir: RelPath,
}

const STATE_ENTRY: &[u8] = b"state";

pub(crate) fn head_name() -> RefName {
    RefName::from_bytes("HEAD")
}

/// Such a ref says what a remote has, and no undo changes the remote.
pub(crate) fn is_remote_tracking(name: &RefName) -> bool {
    name.as_bytes().starts_with(b"refs/remotes/")
}

impl Format {
    fn hash(self) -> gix_hash::Kind {
        if self.sha256 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 }
    }

    /// Git's name for the hash.
    fn hash_name(self) -> &'static str {
        if self.sha256 { "sha256" } else { "sha1" }
    }
}

impl Stash {
    fn is_same_as(&self, other: &Self) -> bool {
        self.commit == other.commit && self.message == other.message
    }
}

impl Target {
    pub(crate) fn object(&self) -> Option<&str> {
        match self {
            Self::Object(id) => Some(id),
            Self::Ref(_) => None,
        }
    }
}

impl GitState {
    pub(crate) fn load(objects: &Objects, id: Id) -> Result<Self> {
        if id == NO_REPOSITORY {
            return Ok(Self::default());
        }
        let malformed = || Error::damaged(format!("the state of git {id} is malformed"));
        let entries = read_tree(objects, id)?;
        let (.., blob) =
            entries.iter().find(|(_, name, _)| name == STATE_ENTRY).ok_or_else(malformed)?;
        serde_json::from_slice(&objects.read(*blob)?).map_err(|_| malformed())
    }

    /// The blobs that it names must be stored already.
    pub(crate) fn store(&self, batch: &Batch<'_>) -> Result<Id> {
        if !self.exists {
            return Ok(NO_REPOSITORY);
        }
        let json = batch.add(Kind::Blob, &serde_json::to_vec(self).expect("plain data"))?;
        let blobs: Vec<(String, Id)> =
            self.blobs().into_iter().map(|blob| (blob.to_string(), blob)).collect();
        let entries = blobs.iter().map(|(name, blob)| (EntryKind::Blob, name.as_bytes(), blob));
        write_tree(batch, entries.chain([(EntryKind::Blob, STATE_ENTRY, &json)]))
    }

    pub(crate) fn blobs(&self) -> BTreeSet<Id> {
        let files = self.files.values().chain(self.operation.values()).chain(&self.shallow);
        files.map(|file| file.id).chain(self.index).collect()
    }

    pub(crate) fn head(&self) -> Option<&Target> {
        self.refs.get(&head_name())
    }

    /// The branch that `HEAD` is on, unless it is detached.
    pub(crate) fn branch(&self) -> Option<&RefName> {
        match self.head()? {
            Target::Ref(branch) => Some(branch),
            Target::Object(_) => None,
        }
    }

    pub(crate) fn head_commit(&self) -> Option<&str> {
        match self.head()? {
            Target::Object(id) => Some(id),
            Target::Ref(branch) => self.refs.get(branch)?.object(),
        }
    }

    /// The objects that the refs with `is_wanted` names point at.
    pub(crate) fn tips(&self, is_wanted: impl Fn(&RefName) -> bool) -> Vec<&str> {
        let wanted = self.refs.iter().filter(|(name, _)| is_wanted(name));
        wanted.filter_map(|(_, target)| target.object()).collect()
    }

    /// The ids of the objects that it needs, with all that is reachable from them.
    fn roots(&self, objects: &Objects) -> Result<BTreeSet<String>> {
        let mut roots: BTreeSet<String> =
            self.tips(|_| true).into_iter().map(String::from).collect();
        roots.extend(self.stash.iter().map(|stash| stash.commit.clone()));
        roots.extend(staged::Staged::load(objects, self.index)?.blobs());
        let id_length = self.format.hash().len_in_hex();
        for (name, file) in &self.operation {
            if read::names_objects(name) {
                let text = objects.read(file.id)?;
                let words = text.split(u8::is_ascii_whitespace);
                let ids = words.filter(|word| word.len() == id_length && is_hex(word));
                roots.extend(ids.map(|id| String::from_utf8_lossy(id).into_owned()));
            }
        }
        Ok(roots)
    }
}

fn is_hex(word: &[u8]) -> bool {
    word.iter().all(u8::is_ascii_hexdigit)
}

/// A ref's name need not be UTF-8, and so cannot be the key of a JSON object.
mod as_pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, RefName, Target};

    pub(super) fn serialize<S: Serializer>(
        refs: &BTreeMap<RefName, Target>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(refs)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<RefName, Target>, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}
