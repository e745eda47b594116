//! Adding objects to the project's own repository, as one pack that is on disk before any ref names it.

use std::{fs, path::PathBuf};

use backturn_sys::{self as sys, fs::Details};

use super::{Batch, Objects, pack::Role};
use crate::base::{
    error::{Doing, Result},
    id::Id,
};

pub(crate) struct Export<'a> {
    from: &'a Objects,
    to: Objects,
    tmp: PathBuf,
}

impl<'a> Export<'a> {
    pub(crate) fn open(from: &'a Objects, objects_dir: PathBuf) -> Result<Self> {
        // Git clears away a folder of such a name, should a crash leave it.
        let tmp = objects_dir.join(format!("tmp_objdir-backturn-{:08x}", fastrand::u32(..)));
        let to = Objects::open(objects_dir)?;
        sys::fs::create_private_dir(&tmp).doing("create", &tmp)?;
        Ok(Self { from, to, tmp })
    }

    pub(crate) fn batch(&self) -> Batch<'_> {
        Batch::new(&self.to, self.tmp.clone())
    }

    pub(crate) fn has(&self, id: Id) -> bool {
        self.to.contains(id)
    }

    pub(crate) fn copy(&self, id: Id, batch: &Batch<'_>) -> Result<()> {
        if self.has(id) {
            return Ok(());
        }
        let (kind, bytes) = self.from.read_with_kind(id)?;
        batch.add(kind, &bytes).map(drop)
    }

    pub(crate) fn finish(&self, batch: Batch<'_>) -> Result<()> {
        let (known, dir) = (self.to.packs(), self.to.pack_dir());
        batch.finish_as(Role::Settled)?;
        // Whoever may read the repository must be able to read these, or their git would fail.
        let mode = Details::at(&dir).doing("read", &dir)?.mode & 0o444;
        let packs = self.to.packs();
        let is_ours = |pack: &&std::sync::Arc<super::pack::Pack>| {
            pack.stamp.permissions() == 0o600
                && !known.usable.iter().any(|old| old.path == pack.path)
        };
        for pack in packs.usable.iter().filter(is_ours) {
            for path in [&pack.path, pack.index.path()] {
                sys::fs::set_mode_at(path, mode).doing("write", path)?;
            }
        }
        Ok(())
    }
}

impl Drop for Export<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.tmp);
    }
}
