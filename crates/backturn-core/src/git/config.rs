//! The few git settings that decide what git sees, and how it stores it.

use std::path::{Path, PathBuf};

use gix_config::{
    File, Source,
    file::{Metadata, includes, init},
    path::interpolate,
};

use super::{Repository, read_file};
use crate::environment::Environment;

#[derive(Debug)]
pub(crate) struct Config {
    /// Ignore files that apply to the whole work tree, weakest first.
    pub exclude_files: Vec<PathBuf>,
    pub attribute_files: Vec<PathBuf>,
    pub ignore_case: bool,
    pub sparse: bool,
    pub hash: gix_hash::Kind,
}

impl Config {
    /// With no repository, the user's own settings alone. Broken files are skipped.
    pub(crate) fn load(env: &Environment, repo: Option<&Repository>) -> Self {
        let paths = || interpolate::Context {
            home_dir: env.home.as_deref(),
            home_for_user: None,
            git_install_dir: None,
        };
        let git_dir = repo.map(|repo| repo.git_dir.as_path());
        let conditional = includes::conditional::Context { git_dir, branch_name: None };
        let mut includes = includes::Options::follow(paths(), conditional);
        includes.err_on_missing_config_path = false;
        let options = init::Options { includes, lossy: true, ignore_io_errors: true };

        let own = repo.into_iter().flat_map(|repo| {
            [repo.common_dir.join("config"), repo.git_dir.join("config.worktree")]
        });
        let files: Vec<File> = (env.git_configs.iter().cloned().chain(own))
            .filter_map(|path| {
                let mut bytes = read_file(&path)?;
                let origin = Metadata::from(Source::User).at(path);
                File::from_bytes_owned(&mut bytes, origin, options).ok()
            })
            .collect();

        let newest_first = || files.iter().rev();
        let flag = |key: &str| newest_first().find_map(|file| file.boolean(key).ok()?);
        let files_for = |key: &str, global: &str, local: &str| {
            let global = match newest_first().find_map(|file| file.path(key)) {
                Some(path) => path.interpolate(paths()).ok(),
                None => env.git_user_dir.as_ref().map(|dir| dir.join(global)),
            };
            // Git resolves a relative path from the top of the work tree.
            let global = global.and_then(|path| match repo {
                _ if path.is_absolute() => Some(path),
                Some(repo) => Some(repo.work_tree.join(path)),
                None => None,
            });
            global.into_iter().chain(repo.map(|repo| repo.common_dir.join(local))).collect()
        };
        let format = newest_first().find_map(|file| file.string("extensions.objectFormat"));
        Self {
            exclude_files: files_for("core.excludesFile", "ignore", "info/exclude"),
            attribute_files: files_for("core.attributesFile", "attributes", "info/attributes"),
            ignore_case: flag("core.ignoreCase") == Some(true),
            sparse: repo.is_some() && flag("core.sparseCheckout") == Some(true),
            hash: match format {
                Some(format) if format.eq_ignore_ascii_case(b"sha256") => gix_hash::Kind::Sha256,
                _ => gix_hash::Kind::Sha1,
            },
        }
    }
}

/// The paths that `.gitmodules` lists in the work tree at `dir`.
pub(super) fn submodule_paths(dir: &Path) -> Option<Vec<Vec<u8>>> {
    let bytes = read_file(&dir.join(".gitmodules"))?;
    let file = File::from_bytes_no_includes(&bytes, Metadata::api(), Default::default()).ok()?;
    let sections = file.sections_by_name("submodule")?;
    Some(sections.filter_map(|section| Some(section.value("path")?.to_vec())).collect())
}
