//! One folder of a snapshot, to and from its git objects.

use std::sync::Arc;

use bstr::ByteSlice;
use gix_object::{
    Kind, TreeRef, TreeRefIter, WriteTo,
    tree::{EntryKind, EntryMode, EntryRef},
};

use super::{Entry, Node, Reason, Snapshot};
use crate::{
    base::{
        error::{Error, Result},
        id::{HASH, Id},
        path::is_reserved,
    },
    store::{Batch, Objects},
};

/// In a notes tree, the blob about this folder's own entries.
const NOTES_BLOB: &[u8] = b"notes";
/// In a notes tree, what precedes a subfolder's name, so that no name can clash with the blob's.
const SUBFOLDER: u8 = b'+';

/// Stores a folder whose `entries` are sorted by name.
pub(crate) fn write_folder(batch: &Batch<'_>, entries: &[Entry<&[u8]>]) -> Result<Snapshot> {
    let mut files = Vec::with_capacity(entries.len());
    let mut subfolders = Vec::new();
    let mut notes = Vec::new();
    for Entry { name, node, ignored, data } in entries {
        let mut note = |kind: &str, value: &str| {
            notes.extend([kind.as_bytes(), b" ", value.as_bytes(), b" ", name, b"\0"].concat());
        };
        match node {
            Node::File { id, mode } => {
                let (kind, usual) = match mode & 0o100 {
                    0 => (EntryKind::Blob, 0o644),
                    _ => (EntryKind::BlobExecutable, 0o755),
                };
                files.push((kind, *name, id));
                if *mode != usual {
                    note("mode", &format!("{mode:o}"));
                }
            }
            Node::Link { id } => files.push((EntryKind::Link, *name, id)),
            Node::Dir { snapshot, mode } => {
                if snapshot.tree == Id::EMPTY_TREE {
                    note("dir", &format!("{mode:o}"));
                } else {
                    files.push((EntryKind::Tree, *name, &snapshot.tree));
                    if *mode != 0o755 {
                        note("mode", &format!("{mode:o}"));
                    }
                }
                if snapshot.notes != Id::EMPTY_TREE {
                    subfolders.push(([&[SUBFOLDER], *name].concat(), &snapshot.notes));
                }
            }
            Node::LeftOut(reason) => note("out", reason.as_str()),
        }
        if *data {
            note("flag", "data");
        } else if *ignored {
            note("flag", "ignored");
        }
    }
    let blob = (!notes.is_empty()).then(|| batch.add(Kind::Blob, &notes)).transpose()?;
    let notes = (subfolders.iter().map(|(name, id)| (EntryKind::Tree, &name[..], *id)))
        .chain(blob.as_ref().map(|id| (EntryKind::Blob, NOTES_BLOB, id)));
    Ok(Snapshot { tree: write_tree(batch, files)?, notes: write_tree(batch, notes)? })
}

pub(crate) fn write_tree<'a>(
    batch: &Batch<'_>,
    entries: impl IntoIterator<Item = (EntryKind, &'a [u8], &'a Id)>,
) -> Result<Id> {
    let entries = entries.into_iter().map(|(kind, name, id)| EntryRef {
        mode: kind.into(),
        filename: name.into(),
        oid: id.oid(),
    });
    let mut tree = TreeRef { entries: entries.collect() };
    if tree.entries.is_empty() {
        return Ok(Id::EMPTY_TREE);
    }
    tree.entries.sort();
    let mut bytes = Vec::new();
    tree.write_to(&mut bytes).expect("file names hold no NUL");
    batch.add(Kind::Tree, &bytes)
}

pub(crate) fn read_tree(objects: &Objects, id: Id) -> Result<Vec<(EntryMode, Vec<u8>, Id)>> {
    if id == Id::EMPTY_TREE {
        return Ok(Vec::new());
    }
    let bytes = objects.read(id)?;
    let entries = TreeRefIter::from_bytes(&bytes, HASH).map(|entry| {
        let entry = entry.ok()?;
        Some((entry.mode, entry.filename.to_vec(), Id::from_oid(entry.oid)?))
    });
    entries.collect::<Option<_>>().ok_or_else(|| malformed(id))
}

fn malformed(id: Id) -> Error {
    Error::damaged(format!("tree {id} is malformed"))
}

impl Snapshot {
    /// The id of `name` in the git tree `tree`, and whether that is a tree too.
    pub(crate) fn find_in_tree(
        objects: &Objects,
        tree: Id,
        name: &[u8],
    ) -> Result<Option<(Id, bool)>> {
        if tree == Id::EMPTY_TREE {
            return Ok(None);
        }
        let bytes = objects.read(tree)?;
        let entry = TreeRefIter::from_bytes(&bytes, HASH)
            .map_while(Result::ok)
            .find(|entry| entry.filename == name);
        Ok(entry.and_then(|entry| Some((Id::from_oid(entry.oid)?, entry.mode.is_tree()))))
    }

    /// Like [`Self::entries`], but they may have been read a while ago. So success does not show
    /// that the store still has them.
    pub(super) fn shared_entries(&self, objects: &Objects) -> Result<Arc<[Entry]>> {
        if let Some(entries) = objects.recent_folders.get(*self) {
            return Ok(entries);
        }
        let entries = self.entries(objects)?.into();
        objects.recent_folders.add(*self, &entries);
        Ok(entries)
    }

    /// This folder's entries, sorted by name.
    pub(crate) fn entries(&self, objects: &Objects) -> Result<Vec<Entry>> {
        let entries = read_tree(objects, self.tree)?.into_iter().map(|(mode, name, id)| {
            let node = match mode.kind() {
                EntryKind::Blob => Node::File { id, mode: 0o644 },
                EntryKind::BlobExecutable => Node::File { id, mode: 0o755 },
                EntryKind::Link => Node::Link { id },
                EntryKind::Tree => {
                    Node::Dir { snapshot: Self { tree: id, ..Self::EMPTY }, mode: 0o755 }
                }
                EntryKind::Commit => return Err(malformed(self.tree)),
            };
            Ok(Entry { name, node, ignored: false, data: false })
        });
        let mut entries: Vec<Entry> = entries.collect::<Result<_>>()?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));

        let notes = read_tree(objects, self.notes)?;
        if let Some((_, _, blob)) = notes.iter().find(|(_, name, _)| name == NOTES_BLOB) {
            apply_notes(&mut entries, &objects.read(*blob)?)
                .ok_or_else(|| malformed(self.notes))?;
        }
        for (_, name, id) in &notes {
            if let Some(name) = name.strip_prefix(&[SUBFOLDER])
                && let Some(Node::Dir { snapshot, .. }) =
                    find(&mut entries, name).map(|entry| &mut entry.node)
            {
                snapshot.notes = *id;
            }
        }
        // No scan stores such a name, and writing to one could leave the workspace.
        let dangerous = |entry: &Entry| entry.node.left_out().is_none() && is_reserved(&entry.name);
        if entries.iter().any(dangerous) { Err(malformed(self.tree)) } else { Ok(entries) }
    }
}

fn find<'a>(entries: &'a mut [Entry], name: &[u8]) -> Option<&'a mut Entry> {
    let position = entries.binary_search_by(|entry| entry.name[..].cmp(name)).ok()?;
    entries.get_mut(position)
}

fn apply_notes(entries: &mut Vec<Entry>, notes: &[u8]) -> Option<()> {
    let mut others: Vec<Entry> = Vec::new();
    for note in notes.split_str("\0").filter(|note| !note.is_empty()) {
        let mut fields = note.splitn_str(3, " ");
        let (kind, value, name) = (fields.next()?, fields.next()?, fields.next()?);
        let octal = || u32::from_str_radix(value.to_str().ok()?, 8).ok();
        let mut add =
            |node| others.push(Entry { name: name.to_vec(), node, ignored: false, data: false });
        match kind {
            b"dir" => add(Node::Dir { snapshot: Snapshot::EMPTY, mode: octal()? }),
            b"out" => add(Node::LeftOut(Reason::from_name(value)?)),
            b"flag" => {
                let entry = find(entries, name).or(others.last_mut())?;
                entry.ignored = entry.node.left_out().is_none();
                entry.data = value == b"data";
            }
            b"mode" => match &mut find(entries, name)?.node {
                Node::File { mode, .. } | Node::Dir { mode, .. } => *mode = octal()?,
                _ => return None,
            },
            _ => return None,
        }
    }
    entries.append(&mut others);
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Some(())
}
