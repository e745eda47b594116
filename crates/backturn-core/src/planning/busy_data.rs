//! Ignored data that a program keeps writing without holding it open.
//!
//! Such a file would have changed again by the time the plan is applied, and so would make every
//! attempt at a restore stale.

use std::time::Duration;

use backturn_sys::stamp::Stamp;

use crate::{
    base::{error::Result, path::RelPath},
    plan::Plan,
    repo::Repo,
    snapshot::Lookup,
};

/// Data that was written this shortly before the scan is watched for a moment.
const RECENT_MS: i64 = 1000;
const WATCH: Duration = Duration::from_millis(250);

/// Takes such files out of `plan`. `now` is the scan that began at `scan_time`.
pub(super) fn skip(
    repo: &Repo,
    plan: &mut Plan,
    mut now: Lookup<'_>,
    scan_time: i64,
) -> Result<()> {
    let stamp_of = |path: &RelPath| Stamp::of_entry(&repo.root().join(path));
    let mut recent = Vec::new();
    for action in &plan.actions {
        if action.before.is_some_and(|node| node.blob().is_some())
            && now.is_data(&action.path)?
            && let Some(stamp) = stamp_of(&action.path)
            && stamp.ctime / 1_000_000 > scan_time - RECENT_MS
        {
            recent.push((action.path.clone(), stamp));
        }
    }
    if recent.is_empty() {
        return Ok(());
    }
    std::thread::sleep(WATCH);
    for (path, stamp) in recent {
        if stamp_of(&path) != Some(stamp) {
            plan.skip_busy_data(path);
        }
    }
    Ok(())
}
