//! Refs, which let stock git find the checkpoints. They all follow from the history.

use std::{collections::BTreeMap, fmt::Write, path::Path};

use backturn_sys::{self as sys, fs::if_found};

use super::{LockedStore, Store, Sync, collect};
use crate::{
    base::{
        error::{Doing, Result},
        id::Id,
    },
    git,
};

pub(crate) const HISTORY_REF: &str = "refs/backturn/history";

const TURN_REFS: &str = "refs/backturn/checkpoints";

/// Names the refs of turns in one repository.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RefNames {
    /// Loose refs are files, so on such a disk two names must differ by more than their case.
    folds_case: bool,
}

impl RefNames {
    pub(crate) fn of(git_dir: &Path) -> Self {
        Self { folds_case: git_dir.join("oBjEcTs").exists() }
    }

    pub(crate) fn turn(self, session: &str, turn: u32) -> String {
        format!("{TURN_REFS}/{}/{turn}", ref_component(session, self.folds_case))
    }
}

/// Turns any text into one valid, distinct name, by escaping as URLs do.
fn ref_component(text: &str, folds_case: bool) -> String {
    const LONGEST: usize = 120;
    let dots_are_safe = !(text.starts_with('.')
        || text.ends_with('.')
        || text.ends_with(".lock")
        || text.contains(".."));
    let mut name = String::new();
    // The disks of Windows are among those that fold, and there `con` and `nul` are devices.
    let is_device = folds_case && gix_validate::path::component_is_windows_device(text.into());
    for byte in text.bytes() {
        let is_plain = byte.is_ascii_alphanumeric()
            || b"_-".contains(&byte)
            || (byte == b'.' && dots_are_safe);
        if is_plain && !is_device && !(folds_case && byte.is_ascii_uppercase()) {
            name.push(byte.into());
        } else {
            let _ = write!(name, "%{byte:02X}"); // Writing to a string cannot fail.
        }
    }
    if name.len() > LONGEST {
        name.truncate(LONGEST);
        let _ = write!(name, "+{}", Id::digest(text.as_bytes()).unwrap_or(Id::NULL));
    }
    name
}

impl Store {
    pub(crate) fn read_ref(&self, name: &str) -> Option<Id> {
        Id::from_hex(git::read_ref(&self.dir, name)?.as_bytes())
    }

    /// Every turn's ref as git would read it; `None` if it names no id.
    pub(crate) fn turn_refs(&self) -> BTreeMap<String, Option<Id>> {
        let mut refs = BTreeMap::new();
        let packed = std::fs::read(self.dir.join("packed-refs")).unwrap_or_default();
        for line in String::from_utf8_lossy(&packed).lines() {
            if !line.starts_with('#') && !line.ends_with(HISTORY_REF) {
                // A line that is no ref at all is reported under the file's name.
                let (id, name) = line.split_once(' ').unwrap_or(("", "packed-refs"));
                refs.insert(name.to_owned(), Id::from_hex(id.as_bytes()));
            }
        }
        // A loose ref takes precedence over a packed one.
        for session in collect::entries(&self.dir.join(TURN_REFS)) {
            for path in collect::entries(&session) {
                let name = sys::path::to_bytes(path.strip_prefix(&self.dir).unwrap_or(&path));
                if let Ok(name) = str::from_utf8(&name) {
                    refs.insert(name.to_owned(), self.read_ref(name));
                }
            }
        }
        refs
    }
}

impl LockedStore<'_> {
    /// Replaces every turn's ref. The caller sets the history's ref next.
    pub(crate) fn pack_turn_refs(&self, refs: &BTreeMap<String, Option<Id>>) -> Result<()> {
        let lines = refs.iter().filter_map(|(name, id)| Some(format!("{} {name}\n", (*id)?)));
        self.replace(
            &self.dir.join("packed-refs"),
            lines.collect::<String>().as_bytes(),
            Sync::Wait,
        )?;
        collect::remove(&self.dir.join(TURN_REFS))
    }

    /// Waits until the removal of the history's ref is on disk. `git gc` may have packed a copy.
    pub(crate) fn sync_refs(&self) -> Result<()> {
        if self.read_ref(HISTORY_REF).is_some() {
            self.pack_turn_refs(&self.turn_refs())?;
        }
        let dir = self.dir.join("refs/backturn");
        if_found(sys::fs::sync_path(&dir)).map(drop).doing("sync", &dir)
    }

    /// Points `name` at a commit, or removes it.
    pub(crate) fn set_ref(&self, name: &str, id: Option<Id>) -> Result<()> {
        let path = self.dir.join(name);
        let Some(id) = id else {
            return if_found(std::fs::remove_file(&path)).map(drop).doing("remove", &path);
        };
        let line = format!("{id}\n");
        if overwrite_in_place(&path, line.as_bytes()).unwrap_or(false) {
            return Ok(());
        }
        if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
            sys::fs::create_private_dir(folder).doing("create", folder)?;
        }
        self.replace(&path, line.as_bytes(), Sync::Skip)
    }
}

/// Writes `line` over a file of the same length, and returns false if it has another. This is
/// quicker than a rename, which makes some file systems flush, and one short write cannot be torn.
fn overwrite_in_place(path: &Path, line: &[u8]) -> std::io::Result<bool> {
    crate::base::fault::point("store-file")?;
    let file = std::fs::File::options().write(true).open(path)?;
    if file.metadata()?.len() != line.len() as u64 {
        return Ok(false);
    }
    sys::fs::write_all_at(&file, line, 0)?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_session_id_gives_a_valid_and_distinct_ref() {
        let long = |end| "é".repeat(300) + end;
        let ids = ["a", "a/b", "a%2Fb", "..", ".a", "a.", "a.lock", "v1.2", "@", "a\n*", "-x"];
        let ids = ids.map(String::from).into_iter().chain([long("1"), long("2")]);
        let mut names = std::collections::HashSet::new();
        for id in ids {
            let name = RefNames { folds_case: false }.turn(&id, 1);
            assert!(gix_validate::reference::name(name.as_str().into()).is_ok(), "{name}");
            assert_eq!(name.split('/').count(), 5, "{name}");
            assert!(name.len() < 255 && names.insert(name));
        }
        let name = RefNames { folds_case: false }.turn("4b4c-Z_9.x", 7);
        assert_eq!(name, "refs/backturn/checkpoints/4b4c-Z_9.x/7");
    }

    #[test]
    fn on_a_disk_that_folds_case_no_ref_is_a_device_or_the_twin_of_another() {
        let names = ["ses_ab", "ses_aB", "nul"].map(|id| ref_component(id, true));
        assert_eq!(names, ["ses_ab", "ses_a%42", "%6E%75%6C"]);
    }
}
