//! Capturing a database with its side files, all as of one moment or not at all.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    time::Duration,
};

use backturn_sys::{
    dir::Dir,
    stamp::{Clock, FileKind, Stamp},
};

use super::{
    cache::RawStamp,
    item::{Item, State, search},
};
use crate::{
    base::{
        database::{self, HEADER_LENGTH, SHARED_MEMORY_SUFFIX, SIDE_FILE_SUFFIXES, WAL_SUFFIX},
        error::{Doing, Result},
        fault,
        id::Id,
    },
    snapshot::Reason,
    store::Batch,
};

/// How often a database that changes while it is read is tried, and the pause in between.
const ATTEMPTS: usize = 8;
const PAUSE: Duration = Duration::from_millis(3);

/// One database among a folder's items, by their indexes.
pub(super) struct Parts {
    main: usize,
    side_files: Vec<usize>,
}

impl Parts {
    pub(super) fn all(&self) -> impl Iterator<Item = usize> {
        [self.main].into_iter().chain(self.side_files.iter().copied())
    }

    /// The file at `main` with its side files, whether or not it is a database.
    fn around(items: &[Item<'_>], main: usize) -> Self {
        let side_file =
            |suffix: &&[u8]| find_file(items, &[&items[main].name[..], suffix].concat());
        Self { main, side_files: SIDE_FILE_SUFFIXES.iter().filter_map(side_file).collect() }
    }

    fn is_database(&self, items: &[Item<'_>], dir: &Dir) -> bool {
        let name = &items[self.main].name;
        (!self.side_files.is_empty() && database::has_usual_extension(name))
            || database::has_header(&header(dir, name))
    }
}

fn find_file(items: &[Item<'_>], name: &[u8]) -> Option<usize> {
    let index = search(items, name).ok()?;
    (items[index].kind == FileKind::File).then_some(index)
}

fn header(dir: &Dir, name: &[u8]) -> Vec<u8> {
    dir.read(name, HEADER_LENGTH as u64).unwrap_or_default()
}

/// Makes side files share the fate of their main file, whatever the rules say of them. One that
/// is larger than `limit` takes the whole database out.
pub(super) fn keep_together(items: &mut [Item<'_>], dir: &Dir, limit: u64) {
    let mut mains: Vec<usize> = (items.iter())
        .filter_map(|item| find_file(items, database::main_file_of(&item.name)?))
        .collect();
    mains.dedup();
    for main in mains {
        let parts = Parts::around(items, main);
        if !parts.is_database(items, dir) {
            continue;
        }
        let mut left_out = items[main].state.left_out();
        let role = items[main].role;
        for &index in &parts.side_files {
            let item = &mut items[index];
            item.role = role;
            match (left_out, item.state.left_out()) {
                (
                    None,
                    Some(
                        Reason::Ignored | Reason::Excluded | Reason::TooLarge | Reason::OverBudget,
                    ),
                ) => match dir.stat(&item.name) {
                    Ok(stamp) if stamp.size > limit => left_out = Some(Reason::TooLarge),
                    Ok(stamp) => item.state = State::for_file(item.cached, stamp, limit),
                    Err(_) => item.state = State::LeftOut(Reason::Vanished),
                },
                (None, Some(reason @ (Reason::Unreadable | Reason::Forgotten))) => {
                    left_out = Some(reason)
                }
                _ => {}
            }
        }
        if let Some(reason) = left_out {
            for index in parts.all() {
                if items[index].state.left_out().is_none() {
                    items[index].state = State::LeftOut(reason);
                }
            }
        }
    }
}

/// Whether `item` is yet to be read and may be part of a database. This looks at no file.
pub(super) fn may_be_changed_part(item: &Item<'_>) -> bool {
    matches!(item.state, State::Pending { stamp, .. }
        if item.kind == FileKind::File
            && (database::has_size_of_main_file(stamp.size) || database::main_file_of(&item.name).is_some()))
}

/// The databases of which some part is yet to be read.
pub(super) fn find_changed(items: &[Item<'_>], dir: &Dir) -> Vec<Parts> {
    let changed = items.iter().filter(|item| may_be_changed_part(item));
    let mut mains: Vec<usize> = changed
        .filter_map(|item| {
            find_file(items, database::main_file_of(&item.name).unwrap_or(&item.name))
        })
        .filter(|&main| items[main].state.left_out().is_none())
        .collect();
    mains.dedup();
    let candidates = mains.into_iter().map(|main| Parts::around(items, main));
    candidates.filter(|parts| parts.is_database(items, dir)).collect()
}

/// Reads the databases of one folder.
pub(super) struct Reader<'a> {
    pub dir: &'a Dir,
    pub batch: &'a Batch<'a>,
    pub clock: Clock,
}

/// One file of a database, as it was read.
struct Version {
    stamp: Stamp,
    content: Content,
    header: Vec<u8>,
}

enum Content {
    Stored(Id),
    /// Copying takes a fraction of the time of storing, so a busy database is likelier to hold still.
    Copied(File),
}

impl Reader<'_> {
    /// Gives each part its final state. If the database never holds still, all are left out.
    pub(super) fn store(&self, items: &mut [Item<'_>], parts: &Parts) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            if attempt > 0 {
                std::thread::sleep(PAUSE);
            }
            let Some(versions) = self.read_at_one_moment(items, parts)? else { continue };
            for (index, Version { stamp, content, .. }) in parts.all().zip(versions) {
                let id = match content {
                    Content::Stored(id) => id,
                    Content::Copied(copy) => self
                        .batch
                        .add_file(&copy, stamp.size, true)?
                        .doing("read", "a database's copy")?,
                };
                let stamp = RawStamp::new(&stamp, self.clock.trusts(&stamp));
                items[index].state = State::Stored { stamp, id };
            }
            return Ok(());
        }
        for index in parts.all() {
            let is_unreadable = items[index].is_unreadable(self.dir);
            let reason = if is_unreadable { Reason::Unreadable } else { Reason::Vanished };
            items[index].state = State::LeftOut(reason);
        }
        Ok(())
    }

    /// Reads the main file, then the side files, and then checks that the main file has not
    /// changed. The result is what a power cut would have left, which a database recovers from.
    fn read_at_one_moment(
        &self,
        items: &[Item<'_>],
        parts: &Parts,
    ) -> Result<Option<Vec<Version>>> {
        let mut versions = Vec::new();
        for index in parts.all() {
            let Some(version) = self.read(&items[index])? else { return Ok(None) };
            versions.push(version);
        }
        let main = &items[parts.main].name[..];
        let has_new_side_file = SIDE_FILE_SUFFIXES.iter().any(|suffix| {
            let name = [main, suffix].concat();
            find_file(items, &name).is_none()
                && self.dir.stat(&name).is_ok_and(|stamp| stamp.kind() == FileKind::File)
        });
        if has_new_side_file || fault::point("read-database").is_err() {
            return Ok(None);
        }
        for (index, version) in parts.all().zip(&versions) {
            let name = &items[index].name[..];
            let holds = match &name[main.len()..] {
                // SQLite rebuilds this index whenever the first connection opens.
                SHARED_MEMORY_SUFFIX => true,
                // A log only grows until it restarts with a new header, and a torn end is ignored.
                WAL_SUFFIX => version.stamp.size == 0 || header(self.dir, name) == version.header,
                _ => self.is_unchanged(name, version),
            };
            if !holds {
                return Ok(None);
            }
        }
        Ok(Some(versions))
    }

    fn read(&self, item: &Item<'_>) -> Result<Option<Version>> {
        let header = header(self.dir, &item.name);
        let Ok((file, stamp)) = self.dir.open_file(&item.name) else { return Ok(None) };
        if let State::Stored { id, .. } = State::for_file(item.cached, stamp, u64::MAX) {
            return Ok(Some(Version { stamp, content: Content::Stored(id), header }));
        }
        let mut copy = self.batch.scratch_file()?;
        let copied = io::copy(&mut file.take(stamp.size), &mut copy).and_then(|length| {
            copy.rewind()?;
            Ok(length)
        });
        let is_whole = copied.doing("copy", "a database")? == stamp.size;
        Ok(is_whole.then_some(Version { stamp, content: Content::Copied(copy), header }))
    }

    fn is_unchanged(&self, name: &[u8], version: &Version) -> bool {
        let Ok((file, stamp)) = self.dir.open_file(name) else { return false };
        match &version.content {
            _ if stamp != version.stamp => false,
            // A second write within one tick of the clock leaves the stamp as it was.
            Content::Copied(copy) if !self.clock.trusts(&stamp) => {
                let mut copy: &File = copy;
                has_same_bytes(file, copy).unwrap_or(false) && copy.rewind().is_ok()
            }
            _ => true,
        }
    }
}

fn has_same_bytes(file: File, mut copy: impl Read) -> io::Result<bool> {
    let mut file = BufReader::with_capacity(256 << 10, file);
    let mut expected = Vec::new();
    loop {
        let found = file.fill_buf()?;
        if found.is_empty() {
            return Ok(true);
        }
        expected.resize(found.len(), 0);
        copy.read_exact(&mut expected)?;
        if found != expected {
            return Ok(false);
        }
        file.consume(expected.len());
    }
}
