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
    apply::apply,
    base::{
        error::{Doing, Error, ErrorKind, Result},
        id::Id,
        merge::OnConflict,
        path::RelPath,
        time::now_ms,
    },
    copy::{Checkout, sweep_mirrors},
    git::Repository,
    history::{Author, Authored, Effect, History, Position, Runner},
    plan::{Conflict, UndoOptions},
    planning::Planning,
    record::Recorder,
    repo::{Notice, Repo},
    snapshot::Lookup,
    store::{Lock, Sync, layout},
};

const RETURN: &str = "bisect's return";
const MOST_NAMED: usize = 10;

pub(super) struct TestFolder<'a> {
    planning: Planning<'a>,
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

impl<'a> TestFolder<'a> {
    pub(super) fn new(
        planning: Planning<'a>,
        history: &'a History,
        session: &str,
        options: &'a BisectOptions,
    ) -> Result<Self> {
        let Planning { repo, caller } = planning;
        let store = repo.store()?;
        let place = if options.in_place {
            let lock = Lock::try_acquire(&store.file(layout::BISECT_LOCK))?.ok_or_else(|| {
                Error::new(ErrorKind::Refused, "another bisect is under way in this workspace")
                    .with_hint("Wait for it, or leave out --in-place.")
            })?;
            if !options.force {
                caller.require_idle(store, history.ledger())?;
            }
            let home = Recorder { repo, caller }.save_in(session)?;
            let locked = repo.lock()?;
            locked.sync()?;
            locked.store.replace(
                &store.file(layout::BISECT_RETURN),
                home.to_string().as_bytes(),
                Sync::Wait,
            )?;
            Place::InPlace { home, _lock: lock }
        } else {
            let all = store.file(layout::SCRATCH);
            for left in fs::read_dir(&all).into_iter().flatten().flatten() {
                if !Runner::is_alive(store, &left.file_name().to_string_lossy()) {
                    let _ = remove_all(&left.path()); // The next bisect tries again.
                }
            }
            let runner = Runner::start(store)?;
            let top = all.join(&runner.name);
            let dir = top.join(repo.root().file_name().unwrap_or_default());
            sys::fs::create_private_dir(&dir).doing("create", &dir)?;
            fence_git(repo, &top, &dir).doing("write to", &top)?;
            let mut checkout = Box::new(Checkout::new(repo, dir)?);
            checkout.takes_data = !options.without_dependencies;
            Place::Scratch { checkout, top, _runner: runner }
        };
        Ok(Self { planning, history, options, place, last_set_up: None })
    }

    /// Lays out the state at `at`, and returns its root.
    pub(super) fn set_up(&mut self, at: Position) -> Result<&Path> {
        self.wait_for_next_second();
        let root = match &mut self.place {
            Place::Scratch { checkout, .. } => {
                checkout.update(self.history.snapshot(at))?;
                checkout.bring_missing_data()?;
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
                    self.planning,
                    id.unwrap_or(*home),
                    &format!("bisect's visit to {}", self.history.describe(at)),
                )?;
                self.planning.repo.root()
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
                sweep_mirrors(&self.planning.repo.env);
                Ok(())
            }
            Place::InPlace { home, .. } => {
                self.wait_for_next_second();
                put_back(self.planning.repo, *home, || {
                    retrace(self.planning, *home, OnConflict::Overwrite)?;
                    go_to(self.planning, *home, RETURN)
                })
            }
        }
    }
}

/// The copy lies in the store, which git would take for its repository. A test that uses git gets
/// an empty one if the project has git, and otherwise none.
fn fence_git(repo: &Repo, top: &Path, copy: &Path) -> std::io::Result<()> {
    fs::write(top.join(".git"), "gitdir: none\n")?;
    if Repository::at(repo.root()).is_some() {
        for folder in [".git/objects", ".git/refs"] {
            sys::fs::create_private_dir(&copy.join(folder))?;
        }
        fs::write(copy.join(".git/HEAD"), "ref: refs/heads/main\n")?;
    }
    Ok(())
}

fn go_to(planning: Planning<'_>, checkpoint: Id, summary: &str) -> Result<()> {
    // Unlike the user's restore, this leaves the files outside the workspace alone.
    let mut plan = planning.plan(|planner| {
        let (at, point) = planner.history.resolve(planner.session, &checkpoint.to_string())?;
        // The user's programs may be using the data, and would see it jump to and fro.
        planner.leaves_data_alone = true;
        planner.restore(at, &point.words, &[])
    })?;
    (plan.summary, plan.effect) = (summary.to_owned(), Effect::BisectMove {});
    apply(planning.repo, planning.caller, &plan, true).map(drop)
}

/// Takes back the bisect's own moves since `home`, those of files that it left out too. Returns
/// the files in which they overlap with later writes.
fn retrace(planning: Planning<'_>, home: Id, choice: OnConflict) -> Result<Vec<Conflict>> {
    let mut plan = planning.plan(|planner| {
        let (from, _) = planner.history.resolve(planner.session, &home.to_string())?;
        let moves = planner
            .history
            .operations()
            .filter(|(at, operation)| *at > from && operation.effect == Effect::BisectMove {});
        let moves: Vec<Position> = moves.map(|(at, _)| at).collect();
        let options = UndoOptions { on_conflict: Some(choice), ..Default::default() };
        planner.take_back_operations(RETURN, &moves, options)
    })?;
    plan.effect = Effect::BisectMove {};
    apply(planning.repo, planning.caller, &plan, true).map(|_| plan.conflicts)
}

/// Edits may have been made at any time since the crash, so they come before the way home.
fn retrace_after_crash(planning: Planning<'_>, home: Id) -> Result<()> {
    for Conflict { path, .. } in retrace(planning, home, OnConflict::Keep)? {
        planning.repo.notify(Notice::EditedWhileBisectWasDead { path: path.clone(), home });
    }
    Ok(())
}

/// Names what was written between the moves since `home`, and is gone: the test or the user did.
fn tell_of_lost_writes(repo: &Repo, home: Id) -> Result<()> {
    let (history, objects) = (repo.whole_history()?, &repo.store()?.objects);
    let (Some(from), Some(last)) = (history.position_of(home), &history.ledger().last_checkpoint)
    else {
        return Ok(());
    };
    let mut now = Lookup::new(objects, last.snapshot);
    let mut lost: BTreeMap<RelPath, Position> = BTreeMap::new();
    for segment in history.segments_between(from, Position::END) {
        for Authored { difference, by } in history.authored(objects, segment, &[])? {
            let is_moved = !difference.data || history.ledger().pins.contains(&difference.path);
            let is_file = is_moved && difference.new.is_some_and(|node| node.blob().is_some());
            if by != Author::Backturn && is_file && now.get(&difference.path)? != difference.new {
                lost.insert(difference.path, segment.to);
            }
        }
    }
    for (path, at) in lost.iter().take(MOST_NAMED) {
        let id = history.checkpoint(*at).map_or(Id::NULL, |checkpoint| checkpoint.id);
        repo.notify(Notice::WrittenDuringBisect { path: path.clone(), checkpoint: id });
    }
    if lost.len() > MOST_NAMED {
        repo.notify(Notice::MoreWrittenDuringBisect { count: lost.len() - MOST_NAMED });
    }
    Ok(())
}

fn put_back(repo: &Repo, home: Id, go: impl FnOnce() -> Result<()>) -> Result<()> {
    let hint = format!(
        "`backturn restore {home:.10}` puts the workspace back as it was before the bisect."
    );
    go().map_err(|cause| cause.with_hint(hint))?;
    repo.store()?.remove(layout::BISECT_RETURN)?;
    tell_of_lost_writes(repo, home)
}

/// Returns from a bisect in place whose process was killed.
pub(crate) fn put_back_after_crash(planning: Planning<'_>) -> Result<()> {
    let repo = planning.repo;
    let store = repo.store()?;
    let read = || Id::from_hex(&fs::read(store.file(layout::BISECT_RETURN)).ok()?);
    if read().is_some()
        && let Some(_lock) = Lock::try_acquire(&store.file(layout::BISECT_LOCK))?
        && let Some(home) = read()
    {
        // One attempt only, or a workspace that cannot be put back would block every command.
        put_back(repo, home, || retrace_after_crash(planning, home))
            .or_else(|cause| store.remove(layout::BISECT_RETURN).and(Err(cause)))?;
        repo.notify(Notice::BisectRecovered);
    }
    Ok(())
}
