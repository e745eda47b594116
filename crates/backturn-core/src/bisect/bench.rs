//! Where a bisect's test runs: a scratch copy, or the workspace itself.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use backturn_sys::{self as sys, fs::remove_all};

use super::BisectOptions;
use crate::{
    base::{
        error::{Doing, Error, ErrorKind, Result},
        id::Id,
        merge::OnConflict,
        path::RelPath,
        time::now_ms,
    },
    copy::{Checkout, sweep_mirrors},
    git::Repository,
    history::{Author, Authored, Effect, History, Runner},
    plan::{Conflict, UndoOptions},
    snapshot::Lookup,
    store::{Lock, Sync},
    workspace::Workspace,
};

/// Names the checkpoint to return to, for as long as a bisect in place is under way.
const RETURN_FILE: &str = "bisect-return";
const RETURN_LOCK: &str = "bisect.lock";
const RETURN: &str = "bisect's return";
const MOST_NAMED: usize = 10;

pub(super) struct Bench<'a> {
    workspace: &'a Workspace,
    history: &'a History,
    options: &'a BisectOptions,
    place: Place<'a>,
    /// When files were last written.
    last_set_up: Option<i64>,
}

enum Place<'a> {
    /// The folder is named after the runner, so that a later bisect knows when to sweep it.
    Scratch {
        checkout: Box<Checkout<'a>>,
        top: PathBuf,
        _runner: Runner,
    },
    InPlace {
        home: Id,
        _lock: Lock,
    },
}

impl<'a> Bench<'a> {
    pub(super) fn new(
        workspace: &'a Workspace,
        history: &'a History,
        session: &str,
        options: &'a BisectOptions,
    ) -> Result<Self> {
        let store = workspace.store()?;
        let place = if options.in_place {
            let lock = Lock::try_acquire(&store.file(RETURN_LOCK))?.ok_or_else(|| {
                Error::new(ErrorKind::Refused, "another bisect is under way in this workspace")
                    .with_hint("Wait for it, or leave out --in-place.")
            })?;
            if !options.force {
                workspace.require_idle(store, &history.ledger)?;
            }
            let home = workspace.save_in(session)?;
            let writer = workspace.writer()?;
            writer.sync()?;
            store.replace(&store.file(RETURN_FILE), home.to_string().as_bytes(), Sync::Wait)?;
            Place::InPlace { home, _lock: lock }
        } else {
            let all = store.file("scratch");
            for left in fs::read_dir(&all).into_iter().flatten().flatten() {
                if !Runner::is_alive(store, &left.file_name().to_string_lossy()) {
                    let _ = remove_all(&left.path()); // The next bisect tries again.
                }
            }
            let runner = Runner::start(store)?;
            let top = all.join(&runner.name);
            let dir = top.join(workspace.root().file_name().unwrap_or_default());
            sys::fs::create_private_dir(&dir).doing("create", &dir)?;
            fence_git(workspace, &top, &dir).doing("write to", &top)?;
            Place::Scratch {
                checkout: Box::new(Checkout::new(workspace, dir)?),
                top,
                _runner: runner,
            }
        };
        Ok(Self { workspace, history, options, place, last_set_up: None })
    }

    /// Lays out the state at `at`, and returns its root.
    pub(super) fn set_up(&mut self, at: usize) -> Result<&Path> {
        self.wait_for_next_second();
        let root = match &mut self.place {
            Place::Scratch { checkout, .. } => {
                checkout.update(self.history.snapshot(at))?;
                if self.last_set_up.is_none() && !self.options.without_dependencies {
                    checkout.bring_dependencies()?;
                }
                &checkout.dir
            }
            Place::InPlace { home, .. } => {
                let id = self
                    .history
                    .checkpoint(at)
                    .map(|checkpoint| checkpoint.id)
                    .filter(|&id| id != Id::NULL);
                go_to(
                    self.workspace,
                    id.unwrap_or(*home),
                    &format!("bisect's visit to {}", self.history.describe(at)),
                )?;
                self.workspace.root()
            }
        };
        self.last_set_up = Some(now_ms());
        Ok(root)
    }

    /// Python and some makes compare times in whole seconds, and would keep what the last run built.
    fn wait_for_next_second(&self) {
        let next = self.last_set_up.map_or(0, |last| last - last % 1000 + 1020);
        std::thread::sleep(Duration::from_millis((next - now_ms()).clamp(0, 1020) as u64));
    }

    pub(super) fn finish(&self) -> Result<()> {
        match &self.place {
            Place::Scratch { top, .. } => {
                remove_all(top).doing("remove", top)?;
                sweep_mirrors(&self.workspace.env);
                Ok(())
            }
            Place::InPlace { home, .. } => {
                self.wait_for_next_second();
                put_back(self.workspace, *home, || {
                    retrace(self.workspace, *home, OnConflict::Overwrite)?;
                    go_to(self.workspace, *home, RETURN)
                })
            }
        }
    }
}

/// The copy lies in the store, which git would take for its repository. A test that uses git gets
/// an empty one if the project has git, and otherwise none.
fn fence_git(workspace: &Workspace, top: &Path, copy: &Path) -> std::io::Result<()> {
    fs::write(top.join(".git"), "gitdir: none\n")?;
    if Repository::at(workspace.root()).is_some() {
        for folder in [".git/objects", ".git/refs"] {
            sys::fs::create_private_dir(&copy.join(folder))?;
        }
        fs::write(copy.join(".git/HEAD"), "ref: refs/heads/main\n")?;
    }
    Ok(())
}

fn go_to(workspace: &Workspace, checkpoint: Id, summary: &str) -> Result<()> {
    let mut plan = workspace.plan_restore(&checkpoint.to_string(), &[])?;
    (plan.summary, plan.effect) = (summary.to_owned(), Effect::Probe {});
    workspace.apply(&plan, true).map(drop)
}

/// Takes back the bisect's own moves since `home`, those of files that it left out too. Returns
/// the files in which they overlap with later writes.
fn retrace(workspace: &Workspace, home: Id, choice: OnConflict) -> Result<Vec<Conflict>> {
    let mut plan = workspace.plan(|planner| {
        let (from, _) = planner.history.resolve(planner.session, &home.to_string())?;
        let moves = planner
            .history
            .operations()
            .filter(|(at, operation)| *at > from && operation.effect == Effect::Probe {});
        let moves: Vec<usize> = moves.map(|(at, _)| at).collect();
        let options = UndoOptions { on_conflict: Some(choice), ..Default::default() };
        planner.take_back_operations(RETURN, &moves, options)
    })?;
    plan.effect = Effect::Probe {};
    workspace.apply(&plan, true).map(|_| plan.conflicts)
}

/// Edits may have been made at any time since the crash, so they come before the way home.
fn retrace_after_crash(workspace: &Workspace, home: Id) -> Result<()> {
    for Conflict { path, .. } in retrace(workspace, home, OnConflict::Keep)? {
        workspace.keep_notice(format!(
            "{path} was edited while the bisect had moved it, and keeps that edit; checkpoint {home:.10} has it as it was before"
        ));
    }
    Ok(())
}

/// Names what was written between the moves since `home`, and is gone: the test or the user did.
fn tell_of_lost_writes(workspace: &Workspace, home: Id) -> Result<()> {
    let (history, objects) = (workspace.history()?, &workspace.store()?.objects);
    let (Some(from), Some(last)) = (history.position_of(home), &history.ledger.last_checkpoint)
    else {
        return Ok(());
    };
    let mut now = Lookup::new(objects, last.snapshot);
    let mut lost: BTreeMap<RelPath, usize> = BTreeMap::new();
    for segment in history.segments_between(from, usize::MAX) {
        for Authored { difference, by } in history.authored(objects, segment, &[])? {
            let is_file = difference.new.is_some_and(|node| node.blob().is_some());
            if by != Author::Backturn && is_file && now.get(&difference.path)? != difference.new {
                lost.insert(difference.path, segment.to);
            }
        }
    }
    for (path, at) in lost.iter().take(MOST_NAMED) {
        let id = history.checkpoint(*at).map_or(Id::NULL, |checkpoint| checkpoint.id);
        workspace.keep_notice(format!(
            "{path} was written during the bisect, and has been put back; checkpoint {id:.10} has what was written"
        ));
    }
    if lost.len() > MOST_NAMED {
        workspace.keep_notice(format!(
            "so were {} more, which `backturn log --stat` lists",
            lost.len() - MOST_NAMED
        ));
    }
    Ok(())
}

fn put_back(workspace: &Workspace, home: Id, go: impl FnOnce() -> Result<()>) -> Result<()> {
    let hint = format!(
        "`backturn restore {home:.10}` puts the workspace back as it was before the bisect."
    );
    go().map_err(|cause| cause.with_hint(hint))?;
    workspace.store()?.remove(RETURN_FILE)?;
    tell_of_lost_writes(workspace, home)
}

/// Returns from a bisect in place whose process was killed.
pub(crate) fn put_back_after_crash(workspace: &Workspace) -> Result<()> {
    let store = workspace.store()?;
    let read = || Id::from_hex(&fs::read(store.file(RETURN_FILE)).ok()?);
    if read().is_some()
        && let Some(_lock) = Lock::try_acquire(&store.file(RETURN_LOCK))?
        && let Some(home) = read()
    {
        // One attempt only, or a workspace that cannot be put back would block every command.
        put_back(workspace, home, || retrace_after_crash(workspace, home))
            .or_else(|cause| store.remove(RETURN_FILE).and(Err(cause)))?;
        workspace.keep_notice("a bisect in place was killed, and its moves have been taken back; the edits made since are kept".to_owned());
    }
    Ok(())
}

/// Whether `bisect --in-place` has yet to put the workspace back.
pub(crate) fn is_under_way(store: &crate::store::Store) -> bool {
    store.file(RETURN_FILE).exists()
}
