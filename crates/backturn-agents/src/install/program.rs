//! The path by which agents find backturn. It must outlast upgrades, and lead to no launcher.

use std::{
    fmt::Display,
    fs, io,
    path::{Path, PathBuf},
};

use backturn_core::{Environment, Error, ErrorKind, Result};
use backturn_sys::{self as sys, path::RealPath};

use crate::process;

/// The path of the program that `install` writes into the agents' files.
pub fn path_for_agents() -> Result<String> {
    let running = running().map_err(unusable_path)?;
    let path = match lasting_path(&running) {
        Some(path) => path,
        None => copy_path(&Environment::from_process()?),
    };
    path.into_os_string().into_string().map_err(|_| unusable_path("its path is not UTF-8"))
}

pub(super) fn unusable_path(why: impl Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot tell the agents where backturn is: {why}"))
        .with_hint("Move it to a plain folder on your PATH, and run it from there.")
}

fn running() -> io::Result<PathBuf> {
    std::env::current_exe()?.real_path()
}

/// A name of the `running` program that an upgrade leaves in place. One on the `PATH` is best.
/// There is none for a program in `node_modules`, or behind a launcher or a version manager's shim.
fn lasting_path(running: &Path) -> Option<PathBuf> {
    match process::find_program("backturn") {
        _ if running.components().any(|part| part.as_os_str() == "node_modules") => None,
        Some(on_path) => on_path.real_path().is_ok_and(|real| real == running).then_some(on_path),
        None => Some(running.to_owned()),
    }
}

/// Where a program without a lasting path keeps a copy of itself.
pub(super) fn copy_path(env: &Environment) -> PathBuf {
    env.data_dir().join("bin").join(format!("backturn{}", std::env::consts::EXE_SUFFIX))
}

/// Makes the copy of this program that hooks run, if they need one.
pub fn keep_program(env: &Environment) -> Result<()> {
    let copy = copy_path(env);
    let write = || {
        let running = running()?;
        let version =
            |path: &Path| fs::metadata(path).and_then(|it| Ok((it.len(), it.modified()?)));
        let (size, modified) = version(&running)?;
        if version(&copy).is_ok_and(|found| found == (size, modified))
            || lasting_path(&running).is_some()
        {
            return Ok(());
        }
        copy.parent().map_or(Ok(()), sys::fs::create_private_dir)?;
        let partial = copy.with_added_extension(std::process::id().to_string());
        let replace = || {
            fs::copy(&running, &partial)?;
            sys::fs::set_modified(&partial, modified)?;
            sys::fs::sync_path(&partial)?;
            sys::fs::replace(&partial, &copy)
        };
        replace().inspect_err(|_| drop(fs::remove_file(&partial)))
    };
    write().map_err(|cause: io::Error| {
        Error::new(ErrorKind::Io, format!("cannot write {}: {cause}", copy.display())).with_hint(
            "The agents' hooks run that copy of backturn. Check its folder and its disk.",
        )
    })
}

/// Brings the copy up to date after an upgrade, if there is one.
pub fn refresh_program(env: &Environment) -> Result<()> {
    if copy_path(env).exists() { keep_program(env) } else { Ok(()) }
}
