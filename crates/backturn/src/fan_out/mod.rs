//! Several attempts at once, each in a fork: their names, and running a command in all of them.

mod progress;
mod run;

use std::path::{Path, PathBuf};

use backturn_core::{ErrorKind, Workspace, internal::FanOutExt};

pub use self::run::{Task, run_all};
use crate::{
    context::Context,
    failure::{Failure, Result},
};

/// Stands between the project's name and the number, in the name of a fork that backturn places.
const INFIX: &str = "-fork-";

/// The number by which `compare` and `adopt` know the fork in `dir`, if backturn has placed it.
pub fn number_of(dir: &Path) -> Option<u32> {
    dir.file_name()?.to_str()?.rsplit_once(INFIX)?.1.parse().ok()
}

/// What to call the attempt in `dir`: its number, or else the name of its folder.
pub fn short_name(dir: &Path) -> String {
    match number_of(dir) {
        Some(number) => number.to_string(),
        None => dir.file_name().unwrap_or(dir.as_os_str()).display().to_string(),
    }
}

/// `count` free folders beside the workspace, with numbers that none of its forks has.
pub fn new_places(workspace: &Workspace, count: usize) -> Result<Vec<PathBuf>> {
    let root = workspace.root();
    let highest = workspace.forks()?.iter().filter_map(|fork| number_of(&fork.dir)).max();
    let place = |number: u32| {
        let mut name = root.file_name().unwrap_or_default().to_owned();
        name.push(format!("{INFIX}{number}"));
        root.with_file_name(name)
    };
    let places = (highest.unwrap_or(0).saturating_add(1)..).map(place);
    Ok(places.filter(|place| place.symlink_metadata().is_err()).take(count).collect())
}

/// The folder that `typed` means: itself, or else the fork with that number.
pub fn folder_of(context: &Context<'_>, typed: &Path) -> Result<PathBuf> {
    let path = context.path(typed);
    let Some(number) = typed.to_str().and_then(|text| text.parse::<u32>().ok()) else {
        return Ok(path);
    };
    let forks = context.workspace()?.forks()?;
    // A folder of that name is only meant if it is a workspace of its own, and no part of this one.
    let is_own_workspace = Workspace::root_of(&context.env, &path)
        .is_ok_and(|root| context.workspace().is_ok_and(|own| own.root() != root));
    match forks.into_iter().rfind(|fork| number_of(&fork.dir) == Some(number)) {
        _ if is_own_workspace => Ok(path),
        Some(fork) => Ok(fork.dir),
        None => Err(Failure::of_kind(
            ErrorKind::NotFound,
            format!("there is no fork {number}"),
            Some("`backturn compare` lists the forks."),
        )),
    }
}

/// Such as `4.2 s` or `3 min 5 s`.
pub fn duration(milliseconds: i64) -> String {
    match milliseconds / 1000 {
        ..60 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}
