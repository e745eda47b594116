//! The store: a bare git repository, with backturn's own files in its `backturn` folder.
//! docs/store-format.md describes every file.

mod batch;
mod borrow;
mod collect;
mod compact;
mod dense;
mod export;
pub(crate) mod layout;
mod lease;
mod lists;
mod lock;
mod objects;
mod pack;
mod pack_writer;
mod reachable;
mod recent_folders;
mod refs;
mod reserve;
mod salvage;
mod unverified;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use backturn_sys::{
    self as sys,
    fs::{Details, if_found},
};

use crate::base::{
    error::{Doing, Error, ErrorKind, Result},
    fault,
};

pub(crate) use batch::{Batch, Written, hash_file};
pub(crate) use borrow::Lender;
pub(crate) use collect::remove;
pub(crate) use export::Export;
pub(crate) use lease::{Lease, Leased};
pub(crate) use lock::{Lock, LockedStore};
pub(crate) use objects::Objects;
pub(crate) use reachable::{Hint, NO_HINT, ReachableObjects};
pub(crate) use refs::{HISTORY_REF, RefNames};
pub(crate) use unverified::Unverified;

/// The format that this release writes. It reads every earlier one as it is.
const FORMAT: u32 = 3;
const GIT_HEAD: &str = "ref: refs/heads/main\n";

/// `.gitmodules` and `.gitattributes` are plain files here, which git must not judge.
const GIT_CONFIG: &str = "\
[core]
\trepositoryformatversion = 0
\tbare = true
[backturn]
\tformat = FORMAT
[gc]
\tauto = 0
[fsck]
\tgitmodulesBlob = ignore
\tgitmodulesLarge = ignore
\tgitmodulesName = ignore
\tgitmodulesPath = ignore
\tgitmodulesSymlink = ignore
\tgitmodulesUpdate = ignore
\tgitmodulesUrl = ignore
\tgitattributesBlob = ignore
\tgitattributesLarge = ignore
\tgitattributesLineLength = ignore
";

fn git_config(format: u32) -> String {
    GIT_CONFIG.replace("FORMAT", &format.to_string())
}

#[derive(Debug)]
pub(crate) struct Store {
    dir: PathBuf,
    pub objects: Objects,
    /// The format number on disk, which only goes up.
    format: AtomicU32,
}

impl Store {
    /// Nothing refers to `dir` until this returns, so a half-made store is never opened.
    pub(crate) fn create(dir: &Path) -> Result<Self> {
        let folders = [
            dir.join("objects/pack"),
            dir.join("refs/backturn"),
            layout::path(dir, layout::TMP),
            layout::path(dir, layout::RUNNING),
        ];
        for folder in folders {
            sys::fs::create_private_dir(&folder).doing("create", &folder)?;
        }
        let store = Self::with_format(dir, FORMAT)?;
        store.write_atomically(&dir.join("HEAD"), GIT_HEAD.as_bytes(), Sync::Wait)?;
        store.write_atomically(&dir.join("config"), git_config(FORMAT).as_bytes(), Sync::Wait)?;
        store.write_atomically(
            &store.file(layout::FORMAT),
            format!("{FORMAT}\n").as_bytes(),
            Sync::Wait,
        )?;
        Ok(store)
    }

    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let path = layout::path(dir, layout::FORMAT);
        let text = if_found(fs::read(&path)).doing("read", &path)?.unwrap_or_default();
        // Git's settings have a copy of the number, lest one damaged file disable the store.
        let copy = || {
            let config = fs::read_to_string(dir.join("config")).ok()?;
            config.lines().find_map(|line| line.strip_prefix("\tformat = ")?.parse().ok())
        };
        match String::from_utf8_lossy(&text).trim().parse::<u32>().ok().or_else(copy) {
            Some(format @ 1..=FORMAT) => Self::with_format(dir, format),
            Some(newer) if newer > FORMAT => {
                let message = format!(
                    "the store {} has format {newer}, and this backturn reads format {FORMAT}",
                    dir.display()
                );
                Err(Error::new(ErrorKind::NewerFormat, message)
                    .with_hint("Upgrade backturn. The store was not changed."))
            }
            _ => Err(Error::damaged(format!("{} holds no version", path.display()))
                .with_hint(format!("If this backturn made the store, write {FORMAT} there."))),
        }
    }

    fn with_format(dir: &Path, format: u32) -> Result<Self> {
        let objects = Objects::open(dir.join("objects"))?;
        Ok(Self { dir: dir.to_owned(), objects, format: format.into() })
    }

    fn format(&self) -> u32 {
        self.format.load(Relaxed)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folder of backturn's own files.
    pub(crate) fn own_dir(&self) -> PathBuf {
        self.dir.join(layout::OWN_DIR)
    }

    /// Whether a plan is being applied, or a crash has left one half done.
    pub(crate) fn has_journal(&self) -> bool {
        let stages = [layout::JOURNAL_STAGING, layout::JOURNAL_MOVING, layout::JOURNAL_DONE];
        stages.iter().any(|name| self.file(name).exists())
    }

    /// Whether a bisect in place is running, or was killed before it put the files back.
    pub(crate) fn has_bisect_under_way(&self) -> bool {
        self.file(layout::BISECT_RETURN).exists()
    }

    /// The path of one of backturn's own files.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        layout::path(&self.dir, name)
    }

    /// Starts a set of new objects without the lock. The caller is the only one doing upkeep.
    fn upkeep_batch(&self) -> Result<Batch<'_>> {
        let tmp = self.file(layout::UPKEEP_TMP);
        empty_folder(&tmp)?;
        self.objects.refresh()?;
        Ok(Batch::new(&self.objects, tmp).publishing_under(self.file(layout::WRITE_LOCK)))
    }

    /// Replaces a file in one step.
    fn write_atomically(&self, path: &Path, bytes: &[u8], sync: Sync) -> Result<()> {
        let write = || {
            fault::point("store-file")?;
            let mut temporary = Temporary::new(&self.file(layout::TMP))?;
            temporary.file.write_all(bytes)?;
            if sync == Sync::Wait {
                sys::fs::sync(&temporary.file)?;
            }
            temporary.rename(path)?;
            match path.parent() {
                Some(folder) if sync == Sync::Wait => sys::fs::sync_path(folder),
                _ => Ok(()),
            }
        };
        write().doing("write", path)
    }

    /// Replaces a file that proves itself when it is read, and so needs neither the lock nor the
    /// wait for the disk. Without the lock, a writer may sweep it away half made.
    pub(crate) fn replace_cache(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write_atomically(&self.file(name), bytes, Sync::Skip)
    }

    /// Adds `line` to one of backturn's own files, in one write.
    pub(crate) fn append(&self, name: &str, line: &str) -> Result<()> {
        let path = self.file(name);
        let file = sys::fs::private_file().append(true).open(&path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).doing("write", &path)
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        let path = self.file(name);
        if_found(sys::fs::remove_file(&path)).map(drop).doing("remove", &path)
    }

    /// The bytes that the store takes on disk, without files shared with the project's git.
    pub(crate) fn size(&self) -> u64 {
        Self::size_of(&self.dir)
    }

    /// Like [`Self::size`], for the store in `dir`, which need not be readable.
    pub(crate) fn size_of(dir: &Path) -> u64 {
        fn size_below(dir: &Path, holds_links: bool) -> u64 {
            // Another process may be replacing files; those that vanish take no space.
            let entries = fs::read_dir(dir).into_iter().flatten().flatten();
            let size = |entry: fs::DirEntry| {
                let (kind, details) =
                    (entry.file_type().ok()?, Details::of_entry(&entry.path()).ok()?);
                let name = entry.file_name();
                let is_link = holds_links || name.as_encoded_bytes().starts_with(b"borrowed-");
                let shared = is_link && kind.is_file() && details.links > 1;
                let below = if kind.is_dir() {
                    size_below(&entry.path(), holds_links || name == layout::GIT_OBJECTS)
                } else {
                    0
                };
                (!shared).then_some(details.disk_size + below)
            };
            entries.filter_map(size).sum()
        }
        size_below(dir, false)
    }
}

impl LockedStore<'_> {
    /// Raises the store's format number, so that an older release refuses the store and does not
    /// drop what it cannot read. It is called before history is written.
    pub(crate) fn migrate(&self) -> Result<()> {
        let old = self.format();
        if old == FORMAT {
            return Ok(());
        }
        // The user may have added to git's settings.
        let path = self.dir.join("config");
        let config = fs::read_to_string(&path).unwrap_or_else(|_| git_config(old));
        let config =
            config.replace(&format!("\tformat = {old}\n"), &format!("\tformat = {FORMAT}\n"));
        self.replace(&path, config.as_bytes(), Sync::Wait)?;
        self.replace(&self.file(layout::FORMAT), format!("{FORMAT}\n").as_bytes(), Sync::Wait)?;
        self.format.store(FORMAT, Relaxed);
        Ok(())
    }
}

/// Whether a write waits for the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sync {
    Wait,
    Skip,
}

/// Whether the system could so far only move this file out of the way.
fn is_set_aside(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == sys::fs::SET_ASIDE)
}

fn empty_folder(dir: &Path) -> Result<()> {
    let Some(entries) = if_found(fs::read_dir(dir)).doing("read", dir)? else {
        return sys::fs::create_private_dir(dir).doing("create", dir);
    };
    for entry in entries.flatten() {
        let _ = fs::remove_file(entry.path()); // It wastes space, and the next writer tries again.
    }
    Ok(())
}

/// A file that is deleted unless it is renamed into place.
struct Temporary {
    file: File,
    path: Option<PathBuf>,
}

impl Temporary {
    fn new(dir: &Path) -> io::Result<Self> {
        let path = dir.join(format!("{:016x}", fastrand::u64(..)));
        Ok(Self { file: sys::fs::private_file().create_new(true).open(&path)?, path: Some(path) })
    }

    fn rename(mut self, to: &Path) -> io::Result<()> {
        self.path.as_ref().map_or(Ok(()), |path| sys::fs::replace(path, to))?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = fs::remove_file(path); // The next writer sweeps what stays.
        }
    }
}
