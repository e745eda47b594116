//! The journal: a plan on disk, under a name that says how far it has come.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Doing, Result, if_found},
    fault,
    history::{Effect, Event, Switch},
    id::Id,
    path::RelPath,
    plan::{Action, Plan},
    platform,
    store::{Store, Sync},
    workspace::Workspace,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// New files are being written under temporary names.
    Staging,
    /// Old files are going aside, and new ones into their places.
    Moving,
    /// All are in place. From here on the plan is completed, never rolled back.
    Done,
}

impl Phase {
    fn path(self, store: &Store) -> PathBuf {
        store.file(match self {
            Self::Staging => "journal-staging",
            Self::Moving => "journal-moving",
            Self::Done => "journal-done",
        })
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
}

impl Journal {
    pub(super) fn begin(store: &Store, plan: &Plan, safety: Id) -> Result<Self> {
        let journal = Self {
            safety,
            session: plan.session.clone(),
            summary: plan.summary.clone(),
            effect: plan.effect.clone(),
            afterwards: plan.afterwards.clone(),
            actions: plan.actions.clone(),
            switch: plan.switch.clone(),
            staged: plan.staged.clone(),
        };
        store.replace(
            &Phase::Staging.path(store),
            &serde_json::to_vec(&journal).expect("plain data"),
            Sync::Wait,
        )?;
        Ok(journal)
    }

    /// Gives the forked conversation its name, unless an earlier attempt has.
    pub(super) fn publish_fork(&self) -> Result<()> {
        let Some((staged, own)) = &self.staged else { return Ok(()) };
        let publish = || {
            fault::point("fork-publish")?;
            match if_found(fs::rename(staged, own))? {
                Some(()) => platform::sync_path(own.parent().as_ref()),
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

    pub(super) fn phase(store: &Store) -> Option<Phase> {
        [Phase::Staging, Phase::Moving, Phase::Done]
            .into_iter()
            .find(|phase| phase.path(store).exists())
    }

    /// A journal that cannot be read is set aside, or it would block every command.
    pub(super) fn load(workspace: &Workspace, store: &Store) -> Result<Option<(Self, Phase)>> {
        let Some(phase) = Self::phase(store) else { return Ok(None) };
        let path = phase.path(store);
        if let Ok(journal) = serde_json::from_slice(&fs::read(&path).doing("read", &path)?) {
            return Ok(Some((journal, phase)));
        }
        fs::rename(&path, store.file("journal-damaged")).doing("move", &path)?;
        let safety = crate::history::Ledger::load(store)?
            .last_checkpoint
            .map_or(Id::NULL, |checkpoint| checkpoint.id);
        workspace.notice(format!("a restore was interrupted and its journal is damaged; `backturn restore {safety:.10}` returns to the moment before it"));
        Ok(None)
    }

    pub(super) fn advance(store: &Store, from: Phase, to: Phase) -> Result<()> {
        let advance = || {
            fault::point("journal-write")?;
            fs::rename(from.path(store), to.path(store))?;
            platform::sync_path(&store.file(""))
        };
        advance().doing("write", to.path(store))
    }

    pub(super) fn remove(store: &Store) -> Result<()> {
        let Some(path) = Self::phase(store).map(|phase| phase.path(store)) else { return Ok(()) };
        // A journal that came back after a power cut would be replayed over later work.
        let remove = || {
            fault::point("journal-write")?;
            fs::remove_file(&path)?;
            platform::sync_path(&store.file(""))
        };
        remove().doing("remove", &path)
    }
}
