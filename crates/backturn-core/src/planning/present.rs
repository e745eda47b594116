//! Getting the present state of the workspace for a plan, and running the planner on it.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

use backturn_sys::{
    dir::Dir,
    open_files::{Access, OpenFiles},
};

use super::outside;
use crate::{
    base::{
        error::Result,
        path::RelPath,
        path_tree::{PathTree, Pin},
    },
    history::History,
    plan::{Inputs, Outcome, OutsideState, Plan, Planner},
    repo::{Locked, ScanScope},
    scan::Focus,
};

/// How much of the workspace a plan must see for itself. The daemon hears nothing of a write
/// through a memory map, or through a hard link elsewhere.
#[derive(Clone, Copy)]
pub(crate) enum Sight<'a> {
    /// All of it, as an exact restore must.
    Everything,
    /// All at or below these paths, and whatever the planner looks at. The daemon, if there is
    /// one, answers for the rest.
    Paths(&'a [RelPath]),
}

impl Sight<'_> {
    /// For taking changes back, which says nothing about the other files.
    pub(crate) const WHAT_IT_TOUCHES: Self = Self::Paths(&[]);
}

/// Scans the workspace, and lets `decide` draft its changes. It is called again whenever more of
/// the workspace had to be captured, or was not as the daemon said.
pub(super) fn plan_on(
    locked: &Locked<'_>,
    history: &mut History,
    session: &str,
    sight: Sight<'_>,
    decide: &mut impl FnMut(&mut Planner<'_>) -> Result<Plan>,
) -> Result<Plan> {
    let repo = locked.repo;
    let mut scope = locked.usual_scope();
    if matches!(sight, Sight::Paths(_)) {
        scope = scope.watched(false);
    }
    let uncaptured = locked.add_now(history, &scope)?.inventory;
    let trusts_daemon = repo.has_daemon.load(Relaxed);
    if let Sight::Paths(paths @ [_, ..]) = sight
        && trusts_daemon
    {
        look_again(locked, history, &mut scope, PathTree::of(paths, Pin::Whole))?;
    }

    let is_in_use = |path: &RelPath| {
        let open = || Dir::open(repo.root())?.descend(&path.parent())?.open_file(path.name());
        open().is_ok_and(|(file, _)| OpenFiles::default().holders(&file, Access::Write).is_some())
    };
    let mut outside = OutsideState::default();
    let mut seen = BTreeSet::new();
    loop {
        let inputs = Inputs {
            history,
            objects: &locked.store.objects,
            session,
            root: repo.root(),
            pins: &scope.pins,
            uncaptured: &uncaptured,
            outside: &outside,
            is_in_use: &is_in_use,
        };
        match Planner::run(inputs, locked.store.batch(), &mut *decide)? {
            Outcome::Planned(mut plan) => {
                if !trusts_daemon || plan.consulted.is_subset(&seen) {
                    return Ok(*plan);
                }
                let unseen = PathTree::of(plan.consulted.difference(&seen), Pin::Named);
                if !look_again(locked, history, &mut scope, unseen)? {
                    return Ok(*plan);
                }
                seen.append(&mut plan.consulted);
            }
            Outcome::MustCapture(mut paths) => {
                let outside_paths = paths.extract_if(.., |(path, _)| path.is_outside());
                outside::look_at(locked, outside_paths.map(|(path, _)| path), &mut outside)?;
                if !paths.is_empty() {
                    scope = scope.focused_on_pins(&paths);
                    locked.add_now(history, &scope)?;
                }
            }
        }
    }
}

/// Reads `paths` from disk into the present that ends `history`. Returns whether any differed.
fn look_again(
    locked: &Locked<'_>,
    history: &mut History,
    scope: &mut ScanScope,
    paths: PathTree,
) -> Result<bool> {
    let assumed = history.snapshot(history.last_position());
    scope.focus = Focus::Only(paths);
    locked.add_now(history, scope)?;
    Ok(history.snapshot(history.last_position()) != assumed)
}
