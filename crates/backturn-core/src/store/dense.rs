//! Delta compression, which git does where it is installed. Its work is checked before it counts.

use std::{
    io::{BufWriter, Seek, Write},
    process::{Command, Stdio},
};

use backturn_sys as sys;

use super::{
    Hint, Lock, Store, Temporary, layout,
    pack::{Pack, Role},
};
use crate::base::{
    environment::Environment,
    error::{Doing, Result},
    fault,
    id::Id,
};

/// One core and little memory. Short chains keep reads quick. Objects are compressed again, since
/// git tries no delta between two that it finds whole in one pack. A delta is made and read in
/// memory, so a file over the default size limit gets none.
const ARGUMENTS: &str = "-c core.bigFileThreshold=101m -c pack.writeReverseIndex=false \
    -c pack.deltaCacheSize=32m -c core.packedGitLimit=128m -c core.packedGitWindowSize=16m \
    pack-objects --quiet --threads=1 --window-memory=64m --depth=24 --delta-base-offset \
    --no-reuse-object";

impl Store {
    /// Adds a pack of `objects`. Returns false if git is missing, fails, or writes anything else.
    pub(super) fn write_dense_pack<'a>(
        &self,
        env: &Environment,
        objects: impl Iterator<Item = &'a (Id, Hint)> + Clone,
    ) -> Result<bool> {
        let _task = env.progress.begin("Compressing the store", None);
        let Some(made) = self.run_git(env, objects.clone()) else { return Ok(false) };
        let Ok(pack) = Pack::open(&made) else { return Ok(false) };
        if !objects.into_iter().all(|(id, _)| pack.offset_of(*id).is_some()) || !pack.is_sound() {
            return Ok(false);
        }
        let pack_dir = self.objects.pack_dir();
        let name = format!("{}{}", Role::Dense.prefix(), pack.index.pack_checksum());
        let files = ["idx", "pack"]
            .map(|kind| (made.with_extension(kind), pack_dir.join(&name).with_extension(kind)));
        for (from, _) in &files {
            sys::fs::set_mode_at(from, 0o600)
                .and_then(|()| sys::fs::sync_path(from))
                .doing("sync", from)?;
        }
        let _lock = Lock::acquire(&self.file(layout::WRITE_LOCK), &env.progress)?;
        for (from, to) in &files {
            fault::point("pack-publish")
                .and_then(|()| sys::fs::replace(from, to))
                .doing("write", to)?;
        }
        sys::fs::sync_path(&pack_dir).doing("sync", &pack_dir)?;
        self.objects.refresh()?;
        Ok(true)
    }

    fn run_git<'a>(
        &self,
        env: &Environment,
        objects: impl Iterator<Item = &'a (Id, Hint)>,
    ) -> Option<std::path::PathBuf> {
        let tmp = self.file(layout::UPKEEP_TMP);
        let list = Temporary::new(&tmp).ok()?;
        let mut out = BufWriter::new(&list.file);
        for (id, hint) in objects {
            out.write_all(&[format!("{id} ").as_bytes(), hint, b"\n"].concat()).ok()?;
        }
        out.into_inner().ok()?.rewind().ok()?;

        let stem = format!("{:016x}", fastrand::u64(..));
        let mut git = Command::new("git");
        sys::child::clear_environment(&mut git).env("PATH", env.search_path.as_ref()?);
        git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_DIR", ".").current_dir(&self.dir);
        git.args(ARGUMENTS.split_whitespace()).arg(tmp.join(&stem));
        let output = git.stdin(list.file.try_clone().ok()?).stderr(Stdio::null()).output().ok()?;
        let digest =
            Id::from_hex(output.stdout.trim_ascii()).filter(|_| output.status.success())?;
        Some(tmp.join(format!("{stem}-{digest}.pack")))
    }
}
