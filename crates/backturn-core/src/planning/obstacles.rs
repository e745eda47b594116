//! Taking out of a plan what this disk cannot do, so that the rest can go ahead.

use std::{collections::HashSet, path::Path};

use backturn_sys::{self as sys, dir::Dir};

use crate::{
    base::path::RelPath,
    plan::{Action, DiskObstacle, Plan},
};

pub(super) fn skip(root: &Path, root_dir: &Dir, plan: &mut Plan) {
    let paths_where = |is_wanted: fn(&Action) -> bool| -> HashSet<&RelPath> {
        plan.actions.iter().filter(|it| is_wanted(it)).map(|action| &action.path).collect()
    };
    let created = paths_where(|action| action.before.is_none());
    let removed = paths_where(|action| action.after.is_none());
    let mut obstacles = Vec::new();
    for siblings in plan.actions.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
        let folder = siblings[0].path.parent();
        let dir = (!created.contains(&folder)).then(|| folder.open_folder(root_dir).ok()).flatten();
        for action in siblings {
            let name = action.path.name();
            let obstacle = if action.before.is_some() {
                let is_mounted = || dir.as_ref().is_some_and(|dir| dir.is_mount_point(name));
                (!keeps_folder(action) && is_mounted()).then_some(DiskObstacle::MountPoint)
            } else if !sys::path::is_possible_name(name) {
                Some(DiskObstacle::ImpossibleName)
            } else if dir.as_ref().is_some_and(|dir| dir.has(name).unwrap_or(false)) {
                let twin = action.path.as_on_disk(root);
                (twin != action.path && !removed.contains(&twin))
                    .then_some(DiskObstacle::Twin(twin))
            } else {
                None
            };
            obstacles.extend(obstacle.map(|obstacle| (action.path.clone(), obstacle)));
        }
    }
    if obstacles.is_empty() {
        return;
    }
    for (path, obstacle) in obstacles {
        plan.skip_for_disk(path, obstacle);
    }
    // A folder that now has to stay may be the twin of another.
    skip(root, root_dir, plan);
}

fn keeps_folder(action: &Action) -> bool {
    [action.before, action.after].iter().all(|node| node.is_some_and(|it| it.folder().is_some()))
}
