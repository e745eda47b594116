//! The calls that find what was deleted, even if the workspace's own folder went with it.

use std::{cmp::Reverse, path::Path};

use super::Workspace;
use crate::{
    base::{
        environment::Environment,
        error::{Error, ErrorKind, Result},
        path::RelPath,
    },
    query::Deletion,
    repo::{Registry, Repo, resolve_deleted_path},
};

impl Workspace {
    /// Opens the workspace that has the last version of `path`, and returns the path's place in it.
    /// The path, the workspace's folder and the folders above it may all be gone.
    pub(crate) fn open_for_deleted_path(env: &Environment, path: &Path) -> Result<(Self, RelPath)> {
        let path = resolve_deleted_path(path)?;
        let mut candidates = Vec::new();
        for repo in Repo::open_all_around(env, &path)? {
            if let Some(place) = repo.locate_resolved(&path) {
                let workspace = Self::around(repo)?;
                let place = workspace.repo.respell(&place)?;
                candidates.push((workspace, place));
            }
        }
        if !path.is_dir() {
            let outside = RelPath::from_path(&path);
            for repo in Repo::open_all_that_deleted(env, &outside) {
                candidates.push((Self::around(repo)?, outside.clone()));
            }
        }
        // A deleted worktree may have a history of its own, and be in that of the project too. So
        // may a file that another project's agent has deleted.
        if candidates.len() > 1 {
            candidates.sort_by_cached_key(|(workspace, place)| Reverse(workspace.last_seen(place)));
        }
        candidates.into_iter().next().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("no workspace holds {}", path.display()))
                .with_hint(
                    "`backturn recover` lists what was deleted here, and `backturn workspaces` \
                     every folder that has checkpoints.",
                )
        })
    }

    /// The time of the version that a recovery of `place` would bring back, if there is one.
    fn last_seen(&self, place: &RelPath) -> Option<i64> {
        if place.is_outside() {
            let last_seen = self.repo.with_history(|history| {
                let deletion = history.outside_deletions().remove(place);
                let held = deletion.filter(|deletion| deletion.edit.change.loss().is_none());
                Ok(held.map(|deletion| history.record(deletion.before).time))
            });
            return last_seen.ok()?;
        }
        let deletions = self.query().deletions(place, 1).ok()?;
        let recoverable = deletions.iter().filter(|deletion| deletion.is_recoverable);
        recoverable.map(|deletion| deletion.last_seen).max()
    }

    /// What was deleted and is still missing, the newest first: in the workspace that `dir` belongs
    /// to, and the whole workspaces that were below `dir` or were its worktrees. `dir` itself may be
    /// gone.
    pub(crate) fn list_deletions(env: &Environment, dir: &Path) -> Result<Vec<Deletion>> {
        let dir = resolve_deleted_path(&dir.join("."))?;
        let everything = RelPath::default();
        let mut deletions = Vec::new();
        let mut around = Vec::new();
        for repo in Repo::open_all_around(env, &dir)? {
            let workspace = Self::around(repo)?;
            deletions.extend(workspace.query().deletions(&everything, usize::MAX)?);
            deletions.extend(workspace.query().outside_deletions()?);
            around.push(workspace);
        }
        let all_deleted = Registry(env).deleted_below(dir.ancestors().last().unwrap_or(&dir));
        for root in &all_deleted {
            // A workspace that went with one around it is listed once that one is back.
            let is_nested =
                all_deleted.iter().any(|outer| outer != root && root.starts_with(outer));
            if is_nested || around.iter().any(|workspace| workspace.root() == root) {
                continue;
            }
            // Another project's damaged or newer store must not hide this one's deletions.
            let Ok(repo) = Repo::open_deleted(env, root) else { continue };
            let is_related = root.starts_with(&dir)
                || around.iter().any(|workspace| repo.shares_repository_with(&workspace.repo));
            if is_related && let Ok(own) = Self::around(repo)?.query().deletions(&everything, 1) {
                deletions.extend(own);
            }
        }
        deletions.sort_by_key(|deletion| Reverse(deletion.time.unwrap_or(deletion.last_seen)));
        Ok(drop_repeated_paths(deletions))
    }
}

/// Where two workspaces list the same path, keeps the deletion that `recover` would take back.
fn drop_repeated_paths(deletions: Vec<Deletion>) -> Vec<Deletion> {
    let whole_path = |deletion: &Deletion| deletion.workspace.join(&deletion.path);
    let rank = |deletion: &Deletion| (deletion.is_recoverable, deletion.last_seen);
    let whole_workspaces: Vec<Deletion> =
        deletions.iter().filter(|deletion| deletion.path.is_root()).cloned().collect();
    let mut outranked = Vec::new();
    let mut kept = Vec::new();
    for deletion in deletions {
        let rival = whole_workspaces.iter().find(|whole| {
            whole.workspace != deletion.workspace && whole.workspace == whole_path(&deletion)
        });
        match rival {
            Some(whole) if rank(whole) >= rank(&deletion) => continue,
            Some(whole) => outranked.push(whole.workspace.clone()),
            None => {}
        }
        kept.push(deletion);
    }
    kept.retain(|deletion| !(deletion.path.is_root() && outranked.contains(&deletion.workspace)));
    kept
}
