//! The targets that symlinks get in a copy, so that none leads into the original workspace.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs, io,
    path::{Component, Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use backturn_sys::{fs::Details, path::RealPath};

use super::mirrors::Mirrors;
use crate::repo::Repo;

/// Linux gives up on a path after following this many symlinks.
const MOST_LINKS_FOLLOWED: usize = 40;
/// What links here lead to depends on the process that follows them.
const PER_PROCESS: [&str; 2] = ["/proc", "/dev/fd"];

/// The symlinks and folders of the snapshot being copied, by their paths from its root. A symlink
/// has its target.
pub(super) type Layout = HashMap<PathBuf, Option<PathBuf>>;

/// Where a symlink leads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Destination {
    /// To this path from the original's root.
    Inside(PathBuf),
    /// To this absolute path, which need not exist.
    Outside(PathBuf),
    Loop,
}

/// How a symlink gets to its destination.
pub(super) struct Route {
    pub destination: Destination,
    /// Part of the way lies outside the original.
    leaves_root: bool,
    /// It follows a symlink of the original, which may differ in the copy.
    follows_inner_link: bool,
}

/// The original workspace and its copy, both without symlinks in their paths.
pub(super) struct Roots {
    pub original: PathBuf,
    pub copy: PathBuf,
    /// The original's device and inode, to know it under another path, as through a bind mount.
    original_inode: (u64, u64),
}

impl Roots {
    /// Follows `target` from the folder `start` as the system would. Inside the original it stops
    /// as soon as no `..` is left, since the copy's own symlinks then take over.
    pub(super) fn route(&self, start: &Path, target: &Path, layout: &Layout) -> Route {
        let mut route =
            Route { destination: Destination::Loop, leaves_root: false, follows_inner_link: false };
        let mut place = start.to_owned();
        let mut remaining = reversed_names(target);
        let mut links_followed = 0;
        loop {
            match place.strip_prefix(&self.original) {
                Ok(inside)
                    if !remaining.iter().any(|name| name == ".." || Path::new(name).has_root()) =>
                {
                    let mut path = inside.to_owned();
                    path.extend(remaining.iter().rev());
                    return Route { destination: Destination::Inside(path), ..route };
                }
                Ok(_) => {}
                Err(_) => route.leaves_root = true,
            }
            let Some(name) = remaining.pop() else {
                return Route { destination: Destination::Outside(place), ..route };
            };
            if name == ".." {
                place.pop();
                continue;
            }
            place.push(name);
            if self.is_original(&place) {
                place.clone_from(&self.original);
            } else if let Some(next) = self.read_link(&place, layout) {
                links_followed += 1;
                if links_followed > MOST_LINKS_FOLLOWED {
                    return route;
                }
                route.follows_inner_link |= place.starts_with(&self.original);
                place.pop();
                remaining.extend(reversed_names(&next));
            }
        }
    }

    fn is_original(&self, place: &Path) -> bool {
        device_and_inode(place).is_ok_and(|found| found == self.original_inode)
    }

    fn read_link(&self, place: &Path, layout: &Layout) -> Option<PathBuf> {
        match place.strip_prefix(&self.original).ok().and_then(|inside| layout.get(inside)) {
            Some(held) => held.clone(),
            None if is_per_process(place) => None,
            None => fs::read_link(place).ok(),
        }
    }
}

pub(super) fn is_per_process(place: &Path) -> bool {
    PER_PROCESS.iter().any(|folder| place.starts_with(folder))
}

/// The names of `path`, the last first. An absolute path begins with the name `/`.
fn reversed_names(path: &Path) -> Vec<OsString> {
    let parts = path.components().rev().filter(|part| *part != Component::CurDir);
    parts.map(|part| part.as_os_str().to_owned()).collect()
}

/// Chooses the targets of one copy's symlinks.
pub(super) struct Relinker<'a> {
    roots: Roots,
    pub layout: Layout,
    mirrors: Mutex<Mirrors<'a>>,
}

impl<'a> Relinker<'a> {
    pub(super) fn new(repo: &'a Repo, copy: &Path) -> io::Result<Self> {
        let roots = Roots {
            original: repo.root().to_owned(),
            copy: copy.real_path()?,
            original_inode: device_and_inode(repo.root())?,
        };
        let mirrors = Mutex::new(Mirrors::new(repo, &roots.copy));
        Ok(Self { roots, layout: Layout::new(), mirrors })
    }

    /// The target in the copy of the symlink at `path`, which has `target` in the original.
    /// A target that means the same in both is kept byte for byte.
    pub(super) fn target_in_copy(&self, path: &Path, target: &Path) -> io::Result<PathBuf> {
        let folder = path.parent().unwrap_or(path);
        let route_from = |root: &Path| self.roots.route(&root.join(folder), target, &self.layout);
        let route = route_from(&self.roots.original);
        if !route.leaves_root {
            return Ok(target.to_owned());
        }
        match &route.destination {
            Destination::Inside(inside) => Ok(self.roots.copy.join(inside)),
            // A link to itself fails in the same way, and goes on doing so.
            Destination::Loop => Ok(path.file_name().unwrap_or_default().into()),
            Destination::Outside(outside) => {
                let mut mirrors = self.mirrors.lock().unwrap_or_else(PoisonError::into_inner);
                if let Some(mirror) = mirrors.mirror_of(outside, &self.roots)? {
                    return Ok(mirror);
                }
                let means_the_same = !route.follows_inner_link
                    && route_from(&self.roots.copy).destination == route.destination;
                Ok(if means_the_same { target.to_owned() } else { outside.clone() })
            }
        }
    }
}

fn device_and_inode(path: &Path) -> io::Result<(u64, u64)> {
    Details::of_entry(path).map(|details| (details.device, details.inode))
}
