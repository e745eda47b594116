//! The few git settings that decide what git sees, and how it stores it.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use gix_config::{
    File, Source,
    file::{Metadata, includes, init},
    path::interpolate,
};

use super::{Repository, read_file, read_ref};
use crate::base::environment::Environment;

#[derive(Debug)]
pub(crate) struct Config {
    /// Ignore files that apply to the whole work tree, weakest first.
    pub exclude_files: Vec<PathBuf>,
    pub attribute_files: Vec<PathBuf>,
    /// A filter is defined that may keep a file's size. Git LFS never does.
    pub has_custom_filter: bool,
    pub ignore_case: bool,
    /// Git takes the names on disk in Unicode's composed form.
    pub composes_unicode: bool,
    pub sparse: bool,
    pub hash: gix_hash::Kind,
    /// The name and the address under which the user commits, if both are set.
    pub identity: Option<(String, String)>,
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
        let head = git_dir.and_then(|dir| read_ref(dir, "HEAD"));
        let branch = head.as_deref().and_then(|head| head.strip_prefix("ref: "));
        let branch_name = branch.and_then(|name| name.try_into().ok());
        let conditional = includes::conditional::Context { git_dir, branch_name };
        let mut includes = includes::Options::follow(paths(), conditional);
        includes.err_on_missing_config_path = false;
        let options = init::Options { includes, lossy: true, ignore_io_errors: true };
        let files = read_files(env, repo, options);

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
        let text = |key: &str| {
            let value = newest_first().find_map(|file| file.string(key))?;
            Some(value.to_string()).filter(|value| !value.trim().is_empty())
        };
        let own = |field: &str| {
            text(&format!("author.{field}")).or_else(|| text(&format!("user.{field}")))
        };
        Self {
            identity: own("name").zip(own("email")),
            exclude_files: files_for("core.excludesFile", "ignore", "info/exclude"),
            attribute_files: files_for("core.attributesFile", "attributes", "info/attributes"),
            has_custom_filter: files.iter().any(defines_custom_filter),
            ignore_case: flag("core.ignoreCase") == Some(true),
            composes_unicode: flag("core.precomposeUnicode") == Some(true),
            sparse: repo.is_some() && flag("core.sparseCheckout") == Some(true),
            hash: match format {
                Some(format) if format.eq_ignore_ascii_case(b"sha256") => gix_hash::Kind::Sha256,
                _ => gix_hash::Kind::Sha1,
            },
        }
    }
}

/// The settings files with all that they include, weakest first.
fn read_files(
    env: &Environment,
    repo: Option<&Repository>,
    options: init::Options<'_>,
) -> Vec<File> {
    let mut paths = Vec::new();
    for path in &env.git_configs {
        // Git moves to the top of the work tree before it reads its settings.
        paths.push(repo.map_or_else(|| path.clone(), |repo| repo.work_tree.join(path)));
    }
    let mut files: Vec<File> = paths.iter().filter_map(|path| parse(path, &[], options)).collect();
    let Some(repo) = repo else { return files };

    let shared_path = repo.common_dir.join("config");
    let shared = parse(&shared_path, &[], options);
    let has_worktree_config = shared
        .as_ref()
        .is_some_and(|file| matches!(file.boolean("extensions.worktreeConfig"), Ok(Some(true))));
    files.extend(shared);
    paths.push(shared_path);
    if has_worktree_config {
        let path = repo.git_dir.join("config.worktree");
        files.extend(parse(&path, &[], options));
        paths.push(path);
    }

    // A `hasconfig:` condition asks about the remotes of all files, but the parser sees one file
    // at a time. So each is parsed again, with all the remotes added to it.
    if files.iter().any(has_remote_condition) {
        let urls = files.iter().flat_map(remote_urls).collect::<Vec<_>>();
        files = paths.iter().filter_map(|path| parse(path, &urls, options)).collect();
    }
    files
}

fn parse(path: &Path, remote_urls: &[BString], options: init::Options<'_>) -> Option<File> {
    let origin = Metadata::from(Source::User).at(path);
    let mut file = File::from_bytes_no_includes(&read_file(path)?, origin, options).ok()?;
    for url in remote_urls {
        file.new_section("remote", "any").ok()?.push("url", Some(url.as_bstr())).ok()?;
    }
    file.resolve_includes(options).ok()?;
    Some(file)
}

fn has_remote_condition(file: &File) -> bool {
    let mut includes = file.sections_by_name("includeIf").into_iter().flatten();
    includes.any(|section| {
        section.header().subsection_name().is_some_and(|name| name.starts_with(b"hasconfig:"))
    })
}

fn remote_urls(file: &File) -> Vec<BString> {
    let remotes = file.sections_by_name("remote").into_iter().flatten();
    remotes.flat_map(|remote| remote.values("url")).collect()
}

fn defines_custom_filter(file: &File) -> bool {
    let mut filters = file.sections_by_name("filter").into_iter().flatten();
    filters.any(|filter| filter.header().subsection_name().is_some_and(|name| name != "lfs"))
}

/// The paths that `.gitmodules` lists in the work tree at `dir`.
pub(super) fn submodule_paths(dir: &Path) -> Option<Vec<Vec<u8>>> {
    let bytes = read_file(&dir.join(".gitmodules"))?;
    let file = File::from_bytes_no_includes(&bytes, Metadata::api(), Default::default()).ok()?;
    let sections = file.sections_by_name("submodule")?;
    Some(sections.filter_map(|section| Some(section.value("path")?.to_vec())).collect())
}
