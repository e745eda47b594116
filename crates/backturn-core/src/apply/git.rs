//! A plan's write to the project's git. It comes after the files, and before the point of no return.

use super::{Journal, recovery::Goal, stale};
use crate::{
    base::{error::Result, path::RelPath},
    git_state::{GitState, GitWriter, NO_REPOSITORY},
    plan::{GitMove, Plan},
    repo::{Locked, Notice, Repo},
    store::LockedStore,
};

fn dot_git() -> RelPath {
    RelPath::from_bytes(".git")
}

/// Fails if the plan writes to git, and git cannot be run or is busy.
pub(super) fn check(repo: &Repo, plan: &Plan) -> Result<()> {
    if plan.changes_git() { GitWriter::check(&repo.env, repo.root()) } else { Ok(()) }
}

/// Fails unless the safety checkpoint, which is the last one, has the state that the plan expects.
pub(super) fn verify(locked: &Locked<'_>, plan: &Plan) -> Result<()> {
    let stored = locked.ledger.last_checkpoint.as_ref().and_then(|safety| safety.git);
    match plan.git_move() {
        Some(planned) if stored != Some(planned.before) => Err(stale(&dot_git())),
        _ => Ok(()),
    }
}

pub(super) fn put_in_place(repo: &Repo, store: &LockedStore<'_>, journal: &Journal) -> Result<()> {
    match move_to(repo, store, journal, Goal::After)?.first() {
        Some(changed) => Err(stale(changed)),
        None => Ok(()),
    }
}

/// Completes a `.git` that the plan has made again, once saved data has had its chance to.
pub(super) fn finish(repo: &Repo, store: &LockedStore<'_>, journal: &Journal) {
    let is_rebuilt = |git: &&GitMove| git.before == NO_REPOSITORY && git.after != NO_REPOSITORY;
    let Some(git) = journal.git.as_ref().filter(is_rebuilt) else { return };
    let (reason, safety) = (String::new(), journal.safety);
    let writer = GitWriter { env: &repo.env, root: repo.root(), store, reason, safety };
    let returned = GitState::load(&store.objects, git.after)
        .and_then(|wanted| writer.return_set_aside_folders(&wanted));
    if let Err(cause) = returned {
        repo.notify(Notice::GitNotRecovered { cause, safety });
    }
}

/// Takes git to the side of an unfinished plan that its files are at. Returns what is not there.
pub(super) fn recover(
    repo: &Repo,
    store: &LockedStore<'_>,
    journal: &Journal,
    goal: Goal,
) -> Vec<RelPath> {
    // A journal that stayed would stop every checkpoint until git is mended.
    move_to(repo, store, journal, goal).unwrap_or_else(|cause| {
        repo.notify(Notice::GitNotRecovered { cause, safety: journal.safety });
        vec![dot_git()]
    })
}

fn move_to(
    repo: &Repo,
    store: &LockedStore<'_>,
    journal: &Journal,
    goal: Goal,
) -> Result<Vec<RelPath>> {
    let Some(git) = journal.git.as_ref().filter(|git| git.before != git.after) else {
        return Ok(Vec::new());
    };
    let (from, to, reason) = match goal {
        Goal::After => (git.before, git.after, format!("backturn: {}", journal.summary)),
        Goal::Before => (git.after, git.before, "backturn: rolled back".to_owned()),
    };
    GitWriter { env: &repo.env, root: repo.root(), store, reason, safety: journal.safety }
        .move_to(from, to)
}
