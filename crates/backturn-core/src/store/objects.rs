//! Finding and reading objects. Every read is checked against the object's id.

use std::{
    cmp::Reverse,
    fmt,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

use backturn_sys::{self as sys, fs::if_found};
use gix_object::Kind;
use gix_pack::cache::Never;

use super::{
    pack::{Inflater, Pack, Role, corrupt},
    recent_folders::RecentFolders,
};
use crate::base::{
    error::{Doing, Error, Result},
    id::{Hasher, Id},
};

pub(crate) struct Objects {
    dir: PathBuf,
    packs: RwLock<Arc<Packs>>,
    pub recent_folders: RecentFolders,
}

#[derive(Default)]
pub(super) struct Packs {
    /// Own packs first, newest first, so that a copy written to replace a bad one is found.
    pub usable: Vec<Arc<Pack>>,
    /// Packs whose index is missing or cannot be parsed.
    pub broken: Vec<PathBuf>,
    /// Indexes whose pack is missing, and files that are only waiting to be deleted.
    stray: Vec<PathBuf>,
}

impl fmt::Debug for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Objects").field(&self.dir).finish()
    }
}

impl Packs {
    /// Borrowed packs do not count, since they will go.
    pub(super) fn own(&self, id: Id) -> bool {
        self.usable.iter().any(|pack| pack.role != Role::Borrowed && pack.offset_of(id).is_some())
    }

    pub(super) fn find(&self, id: Id) -> Option<(&Pack, u64)> {
        self.usable.iter().find_map(|pack| Some((&**pack, pack.offset_of(id)?)))
    }

    pub(super) fn with_role(&self, role: Role) -> impl Iterator<Item = &Pack> {
        self.usable.iter().map(|pack| &**pack).filter(move |pack| pack.role == role)
    }
}

impl Objects {
    pub(crate) fn open(dir: PathBuf) -> Result<Self> {
        let objects = Self { dir, packs: RwLock::default(), recent_folders: Default::default() };
        objects.refresh()?;
        Ok(objects)
    }

    /// The repository that these objects belong to.
    pub(crate) fn store_dir(&self) -> &Path {
        self.dir.parent().unwrap_or(&self.dir)
    }

    pub(super) fn pack_dir(&self) -> PathBuf {
        self.dir.join("pack")
    }

    pub(super) fn packs(&self) -> Arc<Packs> {
        self.packs.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Picks up the packs that were written or merged since the last look.
    pub(crate) fn refresh(&self) -> Result<()> {
        let (dir, known) = (self.pack_dir(), self.packs());
        let mut attempts = 0;
        let packs = loop {
            attempts += 1;
            match list_packs(&dir, &known) {
                // A writer merged packs between the listing and the opening.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && attempts < 20 => {}
                listed => break listed.doing("read", &dir)?,
            }
        };
        *self.packs.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(packs);
        Ok(())
    }

    /// Removes what a writer that died between two renames left.
    pub(super) fn sweep(&self) {
        for index in &self.packs().stray {
            let _ = fs::remove_file(index); // Git and backturn both ignore it.
        }
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.packs().find(id).is_some() || self.loose_path(id).exists()
    }

    /// Only `git gc`, run in the store by hand, makes loose objects.
    fn loose_path(&self, id: Id) -> PathBuf {
        let hex = id.to_string();
        self.dir.join(&hex[..2]).join(&hex[2..])
    }

    fn open_loose(&self, id: Id) -> io::Result<Option<(Kind, u64, impl Read)>> {
        let Some(file) = if_found(File::open(self.loose_path(id)))? else { return Ok(None) };
        let mut bytes = BufReader::new(Inflater::new(BufReader::new(file)));
        let mut header = Vec::new();
        (&mut bytes).take(64).read_until(0, &mut header)?;
        let (kind, size, _) = gix_object::decode::loose_header(&header).map_err(corrupt)?;
        Ok(Some((kind, size, bytes)))
    }

    fn packs_with(&self, id: Id) -> Result<Arc<Packs>> {
        if self.packs().find(id).is_none() {
            self.refresh()?;
        }
        Ok(self.packs())
    }

    pub(crate) fn size(&self, id: Id) -> Result<u64> {
        let size = match self.packs_with(id)?.find(id) {
            Some((pack, offset)) => pack.size_at(offset).map(Some),
            None => self.open_loose(id).map(|found| found.map(|(_, size, _)| size)),
        };
        size.map_err(|cause| unreadable(id, cause))?.ok_or_else(|| missing(id))
    }

    /// Streams an object to `out`. The outer error is the store's and the inner one is `out`'s.
    pub(crate) fn stream(&self, id: Id, out: &mut dyn Write) -> Result<io::Result<()>> {
        if let Some(bytes) = self.read_if_small(id) {
            return Ok(out.write_all(&bytes));
        }
        if let Some((pack, offset)) = self.packs_with(id)?.find(id) {
            let (kind, size, bytes) =
                pack.read_at(offset, &mut Never).map_err(|cause| unreadable(id, cause))?;
            return copy_checked(id, kind, size, bytes, out);
        }
        let loose = self.open_loose(id).map_err(|cause| unreadable(id, cause))?;
        let (kind, size, bytes) = loose.ok_or_else(|| missing(id))?;
        copy_checked(id, kind, size, bytes, out)
    }

    /// The quick way to a small object that is sound. The other ways say what is wrong.
    fn read_if_small(&self, id: Id) -> Option<Vec<u8>> {
        let (kind, bytes) = self.packs().find(id).and_then(|(pack, at)| pack.read_small(at))?;
        (Id::of(kind, &bytes).ok()? == id).then_some(bytes)
    }

    pub(crate) fn read(&self, id: Id) -> Result<Vec<u8>> {
        if let Some(bytes) = self.read_if_small(id) {
            return Ok(bytes);
        }
        if let Some((pack, offset)) = self.packs_with(id)?.find(id) {
            let (kind, bytes) = pack.read_whole(offset).map_err(|cause| unreadable(id, cause))?;
            let is_sound = Id::of(kind, &bytes)? == id;
            return if is_sound { Ok(bytes) } else { Err(unreadable(id, "its hash is wrong")) };
        }
        let mut bytes = Vec::new();
        self.stream(id, &mut bytes)?.map_err(|cause| unreadable(id, cause))?;
        Ok(bytes)
    }

    pub(super) fn read_with_kind(&self, id: Id) -> Result<(Kind, Vec<u8>)> {
        let bytes = self.read(id)?;
        let kinds = [Kind::Blob, Kind::Tree, Kind::Commit, Kind::Tag];
        let kind = kinds.into_iter().find(|&kind| Id::of(kind, &bytes).ok() == Some(id));
        Ok((kind.ok_or_else(|| missing(id))?, bytes))
    }

    pub(super) fn read_if_only_loose(&self, id: Id) -> Result<Option<(Kind, Vec<u8>)>> {
        let is_only_loose = !self.packs().own(id) && self.loose_path(id).exists();
        is_only_loose.then(|| self.read_with_kind(id)).transpose()
    }

    /// `None` if the object is larger than `limit`.
    pub(crate) fn read_up_to(&self, id: Id, limit: u64) -> Result<Option<Vec<u8>>> {
        (self.size(id)? <= limit).then(|| self.read(id)).transpose()
    }

    /// Whether the object can be read whole, and is what its id says.
    pub(crate) fn is_sound(&self, id: Id) -> bool {
        matches!(self.stream(id, &mut io::sink()), Ok(Ok(())))
    }

    /// Gives `other` a copy of every pack, sharing the disk space where it can.
    pub(crate) fn copy_packs_to(&self, other: &Self) -> Result<()> {
        for pack in &self.packs().usable {
            for from in [pack.path.with_extension("idx"), pack.path.clone()] {
                let to = other.pack_dir().join(from.file_name().unwrap_or_default());
                let copied = fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop));
                copied.doing("copy", &from)?;
            }
        }
        other.refresh()
    }
}

fn missing(id: Id) -> Error {
    Error::damaged(format!("object {id} is missing"))
}

pub(super) fn unreadable(id: Id, cause: impl fmt::Display) -> Error {
    Error::damaged(format!("object {id} cannot be read ({cause})"))
}

pub(super) fn copy_checked(
    id: Id,
    kind: Kind,
    size: u64,
    bytes: impl Read,
    out: &mut dyn Write,
) -> Result<io::Result<()>> {
    let mut hasher = Hasher::for_object(kind, size);
    let mut bytes = bytes.take(size);
    let mut buffer = vec![0; size.min(256 << 10) as usize];
    loop {
        let length = bytes.read(&mut buffer).map_err(|cause| unreadable(id, cause))?;
        if length == 0 {
            break;
        }
        hasher.update(&buffer[..length]);
        if let Err(cause) = out.write_all(&buffer[..length]) {
            return Ok(Err(cause));
        }
    }
    if hasher.finish()? == id { Ok(Ok(())) } else { Err(unreadable(id, "its hash is wrong")) }
}

fn list_packs(dir: &Path, known: &Packs) -> io::Result<Packs> {
    let entries = fs::read_dir(dir)?
        .map(|entry| entry.map(|entry| (entry.path(), sys::fs::inode_of(&entry))));
    let mut paths: Vec<(PathBuf, u64)> = entries.collect::<io::Result<_>>()?;
    paths.sort_unstable_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    let has_twin = |path: &Path, extension| {
        let twin = path.with_extension(extension);
        paths.binary_search_by(|(other, _)| other.as_os_str().cmp(twin.as_os_str())).is_ok()
    };
    let mut packs = Packs::default();
    for (path, inode) in &paths {
        match path.extension().and_then(|extension| extension.to_str()) {
            _ if super::is_set_aside(path) => packs.stray.push(path.clone()),
            Some("idx") if !has_twin(path, "pack") => packs.stray.push(path.clone()),
            Some("pack") if !has_twin(path, "idx") => packs.broken.push(path.clone()),
            Some("pack") => {
                let open = known.usable.iter().find(|pack| {
                    pack.path.as_os_str() == path.as_os_str() && pack.stamp.inode == *inode
                });
                match open.map_or_else(|| Pack::open(path).map(Arc::new), |pack| Ok(pack.clone())) {
                    Ok(pack) => packs.usable.push(pack),
                    Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                        packs.broken.push(path.clone());
                    }
                    Err(cause) => return Err(cause),
                }
            }
            _ => {}
        }
    }
    packs.usable.sort_by_key(|pack| (pack.role == Role::Borrowed, Reverse(pack.stamp.mtime)));
    Ok(packs)
}
