//! What the index holds, without the file times that git refreshes on every `git status`.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::Path,
};

use bstr::{BString, ByteSlice};
use gix_hash::ObjectId;
use gix_index::entry::{Flags, Mode, Stat};
use gix_object::Kind;

use crate::{
    base::{
        error::{Error, Result},
        id::Id,
        path::RelPath,
    },
    store::{Batch, Objects},
};

/// The flags that an index file stores.
const LASTING_FLAGS: Flags = Flags::STAGE_MASK
    .union(Flags::ASSUME_VALID)
    .union(Flags::INTENT_TO_ADD)
    .union(Flags::SKIP_WORKTREE);

/// Each path's entries. A path has several while it is in conflict.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Staged(BTreeMap<BString, Vec<Entry>>);

#[derive(Debug, Clone, Copy, PartialEq)]
struct Entry {
    mode: Mode,
    id: ObjectId,
    flags: Flags,
}

impl Entry {
    fn of(entry: &gix_index::Entry) -> Self {
        Self { mode: entry.mode, id: entry.id, flags: entry.flags & LASTING_FLAGS }
    }

    /// Adds `MODE ID FLAGS<tab>PATH<NUL>` to a listing.
    fn write(&self, path: &[u8], listing: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        let _ = write!(listing, "{:o} {} {:x}\t", self.mode.bits(), self.id, self.flags.bits());
        listing.extend_from_slice(path);
        listing.push(0);
    }

    fn parse(line: &[u8]) -> Option<(Self, &[u8])> {
        let (fields, path) = line.split_once_str("\t")?;
        let mut fields = fields.to_str().ok()?.split(' ');
        let entry = Self {
            mode: Mode::from_bits_retain(u32::from_str_radix(fields.next()?, 8).ok()?),
            id: fields.next()?.parse().ok()?,
            flags: Flags::from_bits_retain(u32::from_str_radix(fields.next()?, 16).ok()?),
        };
        Some((entry, path))
    }
}

/// Reads the index file at `path`. Git cannot use a damaged one either, so that counts as none.
fn open(path: &Path, hash: gix_hash::Kind) -> Option<gix_index::File> {
    path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() > 0)?;
    gix_index::File::at(path, hash, false, Default::default()).ok()
}

/// Stores the entries of the index file at `path`.
pub(super) fn capture(path: &Path, hash: gix_hash::Kind, batch: &Batch<'_>) -> Result<Option<Id>> {
    let Some(index) = open(path, hash) else { return Ok(None) };
    let mut listing = Vec::new();
    for entry in index.entries() {
        Entry::of(entry).write(entry.path(&index), &mut listing);
    }
    store_listing(&listing, batch)
}

fn store_listing(listing: &[u8], batch: &Batch<'_>) -> Result<Option<Id>> {
    if listing.is_empty() { Ok(None) } else { batch.add(Kind::Blob, listing).map(Some) }
}

impl Staged {
    pub(super) fn load(objects: &Objects, id: Option<Id>) -> Result<Self> {
        let mut staged = Self::default();
        let Some(id) = id else { return Ok(staged) };
        for line in objects.read(id)?.split(|&byte| byte == 0).filter(|line| !line.is_empty()) {
            let (entry, path) = Entry::parse(line).ok_or_else(|| {
                Error::damaged(format!("the list of staged files {id} is malformed"))
            })?;
            staged.0.entry(path.into()).or_default().push(entry);
        }
        Ok(staged)
    }

    pub(super) fn store(&self, batch: &Batch<'_>) -> Result<Option<Id>> {
        let mut listing = Vec::new();
        for (path, entries) in &self.0 {
            for entry in entries {
                entry.write(path, &mut listing);
            }
        }
        store_listing(&listing, batch)
    }

    /// Whether an entry is at or below `path`.
    pub(super) fn has(&self, path: &RelPath) -> bool {
        self.0.keys().any(|other| RelPath::from_bytes(other.to_vec()).is_within(path))
    }

    /// The ids of the content that the repository must have for these entries.
    pub(super) fn blobs(&self) -> impl Iterator<Item = String> {
        // A partial clone need not have what is outside its sparse checkout.
        let is_needed = |entry: &&Entry| {
            entry.mode != Mode::COMMIT && !entry.flags.contains(Flags::SKIP_WORKTREE)
        };
        self.0.values().flatten().filter(is_needed).map(|entry| entry.id.to_string())
    }

    /// Takes back the change from `old` to `new`. Returns the paths that were staged differently
    /// since, which stay as they are.
    pub(super) fn take_back(&mut self, old: &Self, new: &Self) -> Vec<BString> {
        let paths: BTreeSet<&BString> = old.0.keys().chain(new.0.keys()).collect();
        let mut restaged = Vec::new();
        let mut returning = Vec::new();
        for path in paths {
            let (before, after, now) = (old.0.get(path), new.0.get(path), self.0.get(path));
            if before == after || now == before {
                continue;
            }
            if now == after {
                self.0.remove(path);
                returning.extend(before.map(|entries| (path, entries)));
            } else {
                restaged.push(path.clone());
            }
        }
        for (path, entries) in returning {
            if old.has_file_in_place_of_folder(path) || !self.has_file_in_place_of_folder(path) {
                self.0.insert(path.clone(), entries.clone());
            } else {
                restaged.push(path.clone());
            }
        }
        restaged
    }

    /// Whether an entry lies below `path`, or is at one of its folders. Git allows both at once only
    /// in a conflict.
    fn has_file_in_place_of_folder(&self, path: &BString) -> bool {
        let folder = BString::from([path, &b"/"[..]].concat());
        let next = self.0.range(folder.clone()..).next();
        next.is_some_and(|(other, _)| other.starts_with(&folder))
            || path.find_iter("/").any(|slash| self.0.contains_key(path[..slash].as_bstr()))
    }

    /// An index file with these entries. Those that the file at `current` has too keep their file
    /// times, so that git need not read them again.
    pub(super) fn to_index_file(
        &self,
        current: &Path,
        hash: gix_hash::Kind,
    ) -> io::Result<Vec<u8>> {
        let current = open(current, hash);
        let known_stat = |path: &BString, entry: &Entry| {
            let current = current.as_ref()?;
            let known = current.entry_by_path_and_stage(path.as_bstr(), entry.flags.stage())?;
            // Git distrusts a file that is as new as the index. A newer index would hide that.
            let is_settled = i64::from(known.stat.mtime.secs) < current.timestamp().unix_seconds();
            (is_settled && Entry::of(known) == *entry).then_some(known.stat)
        };
        let mut state = gix_index::State::new(hash);
        for (path, entries) in &self.0 {
            for entry in entries {
                let mut flags = entry.flags;
                let is_extended = flags.intersects(Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE);
                flags.set(Flags::EXTENDED, is_extended);
                let stat: Stat = known_stat(path, entry).unwrap_or_default();
                state.dangerously_push_entry(stat, entry.id, flags, entry.mode, path.as_bstr());
            }
        }
        let timestamp = state.timestamp();
        let bytes = encode(state)?;
        if self.0.values().flatten().all(|entry| !entry.mode.is_sparse()) {
            return Ok(bytes);
        }
        // A sparse index must be marked as one, and gix only notices that while it reads.
        let (state, _) = gix_index::State::from_bytes(&bytes, timestamp, hash, Default::default())
            .map_err(|cause| io::Error::other(cause.to_string()))?;
        encode(state)
    }
}

fn encode(state: gix_index::State) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    gix_index::File::from_state(state, "index")
        .write_to(&mut bytes, Default::default())
        .map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(bytes)
}
