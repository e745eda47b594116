//! What the walk finds of each folder and entry, and hands to the tree writer.

use std::{borrow::Cow, io};

use backturn_sys::{
    dir::Dir,
    stamp::{FileKind, Stamp},
};

use super::{
    budget::Amount,
    cache::{Cached, Inputs, RawEntry, RawStamp, Record, StoredFolder},
    data::Role,
    rules::Verdict,
};
use crate::{
    base::{
        id::Id,
        path::RelPath,
        path_tree::{PathTree, Pin},
    },
    snapshot::Reason,
};

pub(super) enum Visit<'c> {
    Unchanged(Box<StoredFolder>),
    Changed(Box<Folder<'c>>),
    LeftOut(Reason),
}

pub(super) struct Folder<'c> {
    pub path: RelPath,
    pub inputs: Inputs,
    pub items: Vec<Item<'c>>,
    /// What its own entries take of the budget for ignored data.
    pub data: Amount,
}

pub(super) struct Item<'c> {
    pub name: Cow<'c, [u8]>,
    pub kind: FileKind,
    pub verdict: Verdict,
    pub role: Role,
    pub cached: Option<Cached<'c>>,
    pub state: State<'c>,
    /// It is left out, and no tool can make it again, so it is in the inventory.
    pub is_uncaptured_data: bool,
}

pub(super) enum State<'c> {
    Stored {
        stamp: RawStamp,
        id: Id,
    },
    /// To be read, unless it has grown past `limit` by then.
    Pending {
        stamp: Stamp,
        limit: u64,
    },
    Dir {
        permissions: u32,
        visit: Visit<'c>,
    },
    LeftOut(Reason),
}

impl State<'_> {
    /// The state of a file with this stamp: stored if the cache has that very version.
    pub(super) fn for_file(cached: Option<Cached<'_>>, stamp: Stamp, limit: u64) -> Self {
        let known = cached.map(|old| old.entry).filter(|old| old.stamp.matches(&stamp));
        match known.and_then(|old| Some((old.stamp, old.blob()?))) {
            Some((stamp, id)) => Self::Stored { stamp, id },
            None => Self::Pending { stamp, limit },
        }
    }

    /// The size of a file that is captured.
    pub(super) fn size(&self) -> Option<u64> {
        match self {
            Self::Stored { stamp, .. } => Some(stamp.size()),
            Self::Pending { stamp, .. } => Some(stamp.size),
            Self::Dir { .. } | Self::LeftOut(_) => None,
        }
    }

    pub(super) fn left_out(&self) -> Option<Reason> {
        if let Self::LeftOut(reason) = self { Some(*reason) } else { None }
    }
}

impl Visit<'_> {
    pub(super) fn stored(&self) -> Option<StoredFolder> {
        if let Self::Unchanged(stored) = self { Some(**stored) } else { None }
    }
}

impl Folder<'_> {
    /// Marks this folder and the changed ones below it to be looked at whole.
    pub(super) fn add_to(&self, focus: &mut PathTree) {
        focus.insert(&self.path, Pin::Forced);
        for item in &self.items {
            if let State::Dir { visit: Visit::Changed(folder), .. } = &item.state {
                folder.add_to(focus);
            }
        }
    }
}

impl<'c> Item<'c> {
    pub(super) fn new(name: Cow<'c, [u8]>, kind: FileKind, cached: Option<Cached<'c>>) -> Self {
        Self {
            name,
            kind,
            verdict: Verdict::Visible,
            role: Role::Ordinary,
            cached,
            state: State::LeftOut(Reason::Vanished),
            is_uncaptured_data: false,
        }
    }

    /// Whether the user lacks the permission to read this file of `dir`.
    pub(super) fn is_unreadable(&self, dir: &Dir) -> bool {
        dir.open_file(&self.name)
            .is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
    }

    /// The item's cache entry, once nothing is left to read.
    pub(super) fn to_raw(&self) -> Option<RawEntry> {
        let mut raw = RawEntry::new(&self.name, self.kind, self.verdict, self.role);
        match &self.state {
            State::Stored { stamp, id } => raw = raw.with_blob(*stamp, *id),
            State::Dir { permissions, visit } => {
                raw.stamp = RawStamp::new(&Stamp { mode: *permissions, ..Stamp::default() }, true);
                raw = raw.with_folder(visit.stored()?.offset.get());
            }
            State::LeftOut(reason) => raw.left_out = 1 + *reason as u8,
            State::Pending { .. } => return None,
        }
        Some(raw)
    }
}

/// Where `name` is among a folder's items, which are sorted by name, or else where it belongs.
pub(super) fn search(items: &[Item<'_>], name: &[u8]) -> Result<usize, usize> {
    items.binary_search_by(|item| item.name[..].cmp(name))
}

/// A folder's entries, each with its cached twin. An unchanged folder need not be read.
pub(super) fn list<'c>(
    dir: &Dir,
    stamp: &Stamp,
    cached: Option<Record<'c>>,
) -> io::Result<Vec<Item<'c>>> {
    let on_disk =
        |(_, old): &(_, Cached<'_>)| old.entry.verdict() != Some(Verdict::Out(Reason::Sparse));
    let mut old = cached.iter().flat_map(Record::iter).filter(on_disk).peekable();
    if let Some(record) = cached.filter(|record| record.inputs.stamp.matches(stamp)) {
        let mut items = Vec::with_capacity(record.entries.len());
        items.extend(old.map(|(name, old)| Item::new(name.into(), old.entry.kind(), Some(old))));
        return Ok(items);
    }
    let items = dir.list()?.into_iter().map(|(name, kind)| {
        while old.next_if(|(old_name, _)| **old_name < name[..]).is_some() {}
        let twin = old.next_if(|(old_name, _)| **old_name == name[..]).map(|(_, entry)| entry);
        Item::new(name.into(), kind, twin)
    });
    Ok(items.collect())
}
