//! The second pass: read the files that changed, and write the trees and cache records above them.

use std::{
    io,
    sync::{Mutex, OnceLock, PoisonError},
};

use backturn_sys::{
    dir::Dir,
    stamp::{FileKind, Stamp},
};
use gix_object::Kind;

use super::{
    Scan, StandIns,
    cache::{RawStamp, StoredFolder, write_record},
    data::Role,
    databases,
    item::{Folder, Item, State, Visit},
    rules::Verdict,
    walk::reason_for,
};
use crate::{
    base::{
        error::Result, fault, id::Id, path::RelPath, progress::Running, threads::visit_branches,
    },
    snapshot::{Entry, Node, Reason, write_folder},
    store::{Batch, Lender},
};

/// How often a file that changes while it is read is tried.
const ATTEMPTS: usize = 3;

pub(super) struct TreeWriter<'a> {
    scan: &'a Scan<'a>,
    root: &'a Dir,
    batch: &'a Batch<'a>,
    lender: Option<&'a Lender<'a>>,
    stand_ins: StandIns,
    task: Running<'a>,
    records: Mutex<Vec<u8>>,
}

impl<'a> TreeWriter<'a> {
    pub(super) fn new(
        scan: &'a Scan<'a>,
        root: &'a Dir,
        batch: &'a Batch<'a>,
        lender: Option<&'a Lender<'a>>,
        stand_ins: StandIns,
        task: Running<'a>,
    ) -> Self {
        Self { scan, root, batch, lender, stand_ins, task, records: Mutex::default() }
    }

    pub(super) fn into_records(self) -> Vec<u8> {
        self.records.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn write_tree(
        &self,
        Folder { path, inputs, mut items, data }: Folder<'_>,
    ) -> Result<StoredFolder> {
        let dir = OnceLock::new();
        self.store_databases(&path, &dir, &mut items)?;
        let unfinished: Vec<_> = items
            .iter_mut()
            .filter(|item| {
                matches!(
                    item.state,
                    State::Pending { .. } | State::Dir { visit: Visit::Changed(_), .. }
                )
            })
            .collect();
        visit_branches(unfinished, path.names().count(), |item| {
            item.state = match std::mem::replace(&mut item.state, State::LeftOut(Reason::Vanished))
            {
                State::Dir { permissions, visit: Visit::Changed(folder) } => State::Dir {
                    permissions,
                    visit: Visit::Unchanged(self.write_tree(*folder)?.into()),
                },
                State::Pending { stamp, limit } => self.store(&path, &dir, item, stamp, limit)?,
                finished => finished,
            };
            Ok(())
        })?;

        let mut entries: Vec<_> = items.iter().map(to_entry).collect();
        for entry in entries.iter_mut().filter(|_| !self.stand_ins.is_empty()) {
            if let Some(stand_in) = self.stand_ins.get(&path.join(entry.name)) {
                entry.node = stand_in.applied_to(entry.node);
            }
        }
        let snapshot = write_folder(self.batch, &entries)?;
        let raw: Vec<_> = items.iter().map(|item| item.to_raw().expect("finished above")).collect();
        let folders = items.iter().filter_map(|item| match &item.state {
            State::Dir { visit, .. } => visit.stored(),
            _ => None,
        });
        let folders: Vec<StoredFolder> = folders.collect();
        let mut stored = StoredFolder::new(snapshot, &inputs, &folders);
        stored.data_files += data.files;
        stored.data_bytes += data.bytes;
        stored.empty_data_folders += data.empty_folders;
        for item in &items {
            match item.state {
                State::Stored { .. } if item.role.is_data() => {}
                State::Stored { stamp, .. } => {
                    (stored.files, stored.bytes) = (stored.files + 1, stored.bytes + stamp.size())
                }
                // What makes a folder a worktree, a cache or a repository lies where no watch is.
                State::LeftOut(Reason::Worktree | Reason::Dependency)
                    if item.verdict == Verdict::Visible =>
                {
                    stored.needs_visit = 1
                }
                State::LeftOut(reason) => {
                    stored.needs_visit |= u8::from(
                        reason.is_surprising()
                            || item.is_uncaptured_data
                            || item.role == Role::RegenerableByContent
                            || reason == Reason::Worktree
                            || *item.name == *b".git",
                    )
                }
                _ => {}
            }
        }
        let names = entries.iter().map(|entry| entry.name);
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(write_record(
            (&mut records, self.scan.cache.end()),
            inputs,
            stored,
            (&raw, &folders),
            names,
        ))
    }

    fn store_databases(
        &self,
        folder: &RelPath,
        dir: &OnceLock<Dir>,
        items: &mut [Item<'_>],
    ) -> Result<()> {
        if !items.iter().any(databases::may_be_changed_part) {
            return Ok(());
        }
        // A folder that cannot be opened is reported for each of its files.
        let Ok(dir) = self.open(folder, dir) else { return Ok(()) };
        let reader = databases::Reader { dir, batch: self.batch, clock: self.scan.clock };
        for parts in databases::find_changed(items, dir) {
            reader.store(items, &parts)?;
            for item in parts.all().map(|index| &items[index]) {
                if let Some(reason) = item.state.left_out() {
                    self.scan.leave_out(folder, item, reason);
                }
            }
        }
        Ok(())
    }

    fn store(
        &self,
        folder: &RelPath,
        dir: &OnceLock<Dir>,
        item: &Item<'_>,
        stamp: Stamp,
        limit: u64,
    ) -> Result<State<'static>> {
        self.task.advance(1);
        let path = || folder.join(&item.name);
        let lender = self.lender.filter(|_| item.kind == FileKind::File);
        let read = match lender.and_then(|lender| lender.lend(&path(), &stamp)) {
            Some(id) => Ok((stamp, id)),
            None => match self.open(folder, dir) {
                Ok(dir) if item.kind == FileKind::Link => match dir.read_link(&item.name) {
                    Ok(target) => Ok((stamp, self.batch.add(Kind::Blob, &target)?)),
                    Err(cause) => Err(cause),
                },
                Ok(dir) => self.store_file(dir, item, limit)?,
                Err(cause) => Err(cause),
            },
        };
        let reason = match read {
            Ok((stamp, id)) => {
                let stamp = RawStamp::new(&stamp, self.scan.clock.trusts(&stamp));
                return Ok(State::Stored { stamp, id });
            }
            Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => Reason::TooLarge,
            Err(cause) => reason_for(cause, path)?,
        };
        self.scan.leave_out(folder, item, reason);
        if reason.may_hide_data() {
            self.scan.add_uncaptured_data(path(), reason);
        }
        Ok(State::LeftOut(reason))
    }

    /// Opens the folder when its first file needs it; a borrowing scan mostly never does.
    fn open<'d>(&self, folder: &RelPath, dir: &'d OnceLock<Dir>) -> io::Result<&'d Dir> {
        if let Some(dir) = dir.get() {
            return Ok(dir);
        }
        let opened = self.root.descend(folder)?;
        Ok(dir.get_or_init(|| opened))
    }

    /// The stamp is the open file's, from before the read: a write after it shows in the next scan.
    fn store_file(
        &self,
        dir: &Dir,
        item: &Item<'_>,
        limit: u64,
    ) -> Result<io::Result<(Stamp, Id)>> {
        let mut outcome = Err(io::ErrorKind::NotFound.into());
        for _ in 0..ATTEMPTS {
            let (file, stamp) =
                match fault::point("read-file").and_then(|()| dir.open_file(&item.name)) {
                    Ok((_, stamp)) if stamp.size > limit => {
                        return Ok(Err(io::ErrorKind::FileTooLarge.into()));
                    }
                    Ok(opened) => opened,
                    Err(cause) => return Ok(Err(cause)),
                };
            let same_size = item.cached.is_some_and(|old| old.entry.stamp.size() == stamp.size);
            outcome = self.batch.add_file(&file, stamp.size, same_size)?.map(|id| (stamp, id));
            // A file that never holds still, such as a busy log, is kept as last read.
            if Stamp::of(&file).is_ok_and(|after| after == stamp) {
                break;
            }
        }
        Ok(outcome)
    }
}

fn to_entry<'a>(item: &'a Item<'_>) -> Entry<&'a [u8]> {
    let node = match &item.state {
        State::Stored { id, .. } if item.kind == FileKind::Link => Node::Link { id: *id },
        State::Stored { id, stamp } => Node::File { id: *id, mode: stamp.permissions() },
        State::Dir { permissions, visit: Visit::Unchanged(stored) } => {
            Node::Dir { snapshot: stored.snapshot(), mode: *permissions }
        }
        State::LeftOut(reason) => Node::LeftOut(*reason),
        State::Pending { .. } | State::Dir { .. } => unreachable!("every item is finished"),
    };
    let ignored = node.left_out().is_none()
        && (item.role.is_data()
            || matches!(item.verdict, Verdict::Included | Verdict::Demanded | Verdict::Out(_)));
    Entry { name: &item.name, node, ignored, data: item.role.is_data() }
}
