//! The journal: a plan on disk, under a file name that says how far it has come.

use std::{fs, path::PathBuf};

use backturn_sys::{self as sys, fs::if_found, stamp::Stamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        error::{Doing, Result},
        fault,
        id::Id,
        path::RelPath,
    },
    history::{Effect, Event, Exceptions, Ledger, Switch},
    plan::{Action, Database, GitMove, Plan, Transfers},
    repo::{Notice, Repo},
    scan::StandIn,
    store::{LockedStore, Store, Sync, layout},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// New files are being written under temporary names.
    Staging,
    /// New files are taking the places of old ones.
    Moving,
    /// All are in place. From here on the plan is completed, never rolled back.
    Done,
}

impl Phase {
    const IN_ORDER: [Self; 3] = [Self::Staging, Self::Moving, Self::Done];

    fn path(self, store: &Store) -> PathBuf {
        store.file(match self {
            Self::Staging => layout::JOURNAL_STAGING,
            Self::Moving => layout::JOURNAL_MOVING,
            Self::Done => layout::JOURNAL_DONE,
        })
    }
}

/// The part of a file's stamp that a rename leaves alone and a write changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    inode: u64,
    size: u64,
    mtime: i64,
    mode: u32,
}

impl Fingerprint {
    fn to_stamp(self) -> Stamp {
        let Self { inode, size, mtime, mode } = self;
        Stamp { inode, size, mtime, mode, ..Stamp::default() }
    }
}

impl From<Stamp> for Fingerprint {
    fn from(Stamp { inode, size, mtime, mode, .. }: Stamp) -> Self {
        Self { inode, size, mtime, mode }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// Its id also makes the temporary names unique.
    pub safety: Id,
    pub session: String,
    pub summary: String,
    pub effect: Effect,
    pub afterwards: Vec<(String, Event)>,
    pub actions: Vec<Action>,
    pub switch: Option<Switch>,
    /// A forked conversation's temporary path and its own, both absolute.
    pub staged: Option<(RelPath, RelPath)>,
    #[serde(default)]
    pub exceptions: Exceptions,
    /// The databases that some of the actions belong to.
    #[serde(default)]
    pub databases: Vec<Database>,
    /// The write to the project's git, if the user asked for one.
    #[serde(default)]
    pub git: Option<GitMove>,
    /// The data that was saved by hard links, and that the plan moves.
    #[serde(default)]
    pub transfers: Transfers,
    /// The read-only folders that are writable while the plan runs, each with its own mode.
    #[serde(default)]
    pub read_only_folders: Vec<(RelPath, u32)>,
    /// For each action, the new file that was written for it. This tells backturn's own file from
    /// one with the same content that the user has put there since a crash.
    #[serde(default)]
    pub(super) written: Vec<Option<Fingerprint>>,
}

impl Journal {
    pub(super) fn new(plan: &Plan, safety: Id, read_only_folders: Vec<(RelPath, u32)>) -> Self {
        Self {
            safety,
            session: plan.session.clone(),
            summary: plan.summary.clone(),
            effect: plan.effect.clone(),
            afterwards: plan.afterwards.clone(),
            actions: plan.actions.clone(),
            switch: plan.switch.clone(),
            staged: plan.staged.clone(),
            exceptions: plan.exceptions.clone(),
            databases: plan.databases.clone(),
            git: plan.git_move(),
            transfers: plan.transfers.clone(),
            read_only_folders,
            written: Vec::new(),
        }
    }

    /// How the file that was written for the action at `index` falls short of it, if it does.
    pub(super) fn stand_in_for(&self, index: usize) -> Option<StandIn> {
        let written = (*self.written.get(index)?)?;
        StandIn::between(self.actions[index].after?, &written.to_stamp())
    }

    /// Writes the journal as being in `phase`, and waits for the disk.
    pub(super) fn save(&self, store: &LockedStore<'_>, phase: Phase) -> Result<()> {
        let json = serde_json::to_vec(self).expect("plain data");
        store.replace(&phase.path(store), &json, Sync::Wait)
    }

    /// Gives the forked conversation its name, unless an earlier attempt has.
    pub(super) fn publish_fork(&self) -> Result<()> {
        let Some((staged, own)) = &self.staged else { return Ok(()) };
        let publish = || {
            fault::point("fork-publish")?;
            match if_found(fs::rename(staged, own))? {
                Some(()) => sys::fs::sync_path(own.parent().as_ref()),
                None => Ok(()),
            }
        };
        publish().doing("write", own)
    }

    pub(super) fn discard_fork(&self) {
        if let Some((staged, _)) = &self.staged {
            let _ = fs::remove_file(staged); // No agent reads a file of that name.
        }
    }

    /// The furthest phase that has a journal file.
    pub(super) fn phase(store: &Store) -> Option<Phase> {
        Phase::IN_ORDER.into_iter().rfind(|phase| phase.path(store).exists())
    }

    /// A journal that cannot be read is set aside, or it would block every command.
    pub(super) fn load(repo: &Repo, store: &Store) -> Result<Option<(Self, Phase)>> {
        let Some(phase) = Self::phase(store) else { return Ok(None) };
        let path = phase.path(store);
        if let Ok(journal) = serde_json::from_slice(&fs::read(&path).doing("read", &path)?) {
            return Ok(Some((journal, phase)));
        }
        let last_checkpoint = Ledger::load(store)?.last_checkpoint;
        let safety = last_checkpoint.map_or(Id::NULL, |checkpoint| checkpoint.id);
        repo.notify(Notice::JournalDamaged { safety });
        fs::copy(&path, store.file(layout::JOURNAL_DAMAGED)).doing("copy", &path)?;
        Self::remove(store)?;
        Ok(None)
    }

    /// Passes the point of no return.
    pub(super) fn mark_done(store: &Store) -> Result<()> {
        let done = Phase::Done.path(store);
        let rename = || {
            fault::point("journal-write")?;
            fs::rename(Phase::Moving.path(store), &done)?;
            sys::fs::sync_path(&store.own_dir())
        };
        rename().doing("write", &done)
    }

    pub(super) fn remove(store: &Store) -> Result<()> {
        let remove = || {
            fault::point("journal-write")?;
            // The furthest phase goes last, so that a crash here cannot bring back an earlier one.
            for phase in Phase::IN_ORDER {
                if_found(fs::remove_file(phase.path(store)))?;
            }
            // A journal that came back after a power cut would be replayed over later work.
            sys::fs::sync_path(&store.own_dir())
        };
        remove().doing("remove the journal from", store.own_dir())
    }
}
