//! The few things that the engine needs to know about its surroundings.

use std::path::{Path, PathBuf};

use backturn_sys as sys;

use crate::base::{
    error::{Error, ErrorKind, Result},
    progress::Progress,
};

/// Where stores and settings live. Nothing else in the engine reads environment variables.
#[derive(Debug, Clone)]
pub struct Environment {
    pub(crate) data_dir: PathBuf,
    pub(crate) settings_file: PathBuf,
    pub(crate) home: Option<PathBuf>,
    /// Git's system and user settings, weakest first. They name the global ignore file.
    pub(crate) git_configs: Vec<PathBuf>,
    /// The folder of git's default global `ignore` and `attributes` files.
    pub(crate) git_user_dir: Option<PathBuf>,
    /// A daemon may be started and asked.
    pub(crate) uses_daemon: bool,
    /// Where to look for git, which compresses a store further.
    pub(crate) search_path: Option<std::ffi::OsString>,
    pub(crate) skips_broken_settings: bool,
    pub(crate) progress: Progress,
}

impl Environment {
    /// Follows `BACKTURN_HOME`, `BACKTURN_DAEMON`, `HOME` and the `XDG_*` variables, as the command
    /// line does. Git's ignore rules are found where `GIT_CONFIG_GLOBAL`, `GIT_CONFIG_SYSTEM` and
    /// `GIT_CONFIG_NOSYSTEM` say.
    pub fn from_process() -> Result<Self> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let absolute = |name| variable(name).filter(|path| path.is_absolute());
        let home = std::env::home_dir().filter(|path| path.is_absolute());
        let under_home = |path| home.as_ref().map(|home| home.join(path));
        let xdg_config = absolute("XDG_CONFIG_HOME").or_else(|| under_home(".config"));

        let chosen = variable("BACKTURN_HOME").and_then(|path| std::path::absolute(path).ok());
        let usual = |dir: Option<PathBuf>| dir.map(|dir| dir.join("backturn"));
        let data = absolute("XDG_DATA_HOME").or_else(|| under_home(sys::path::DATA_DIR));
        let (Some(data_dir), Some(config_dir)) =
            (chosen.clone().or(usual(data)), chosen.or(usual(xdg_config.clone())))
        else {
            return Err(Error::new(ErrorKind::Settings, "cannot find your home folder")
                .with_hint("Set BACKTURN_HOME to the folder that should hold the checkpoints."));
        };

        let git_user_dir = xdg_config.map(|dir| dir.join("git"));
        let mut git_configs = Vec::new();
        if !std::env::var_os("GIT_CONFIG_NOSYSTEM").is_some_and(is_true_for_git) {
            git_configs.push(variable("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into()));
        }
        if let Some(global) = variable("GIT_CONFIG_GLOBAL") {
            git_configs.push(global);
        } else {
            git_configs.extend(git_user_dir.as_ref().map(|dir| dir.join("config")));
            git_configs.extend(under_home(".gitconfig"));
        }
        Ok(Self {
            data_dir,
            settings_file: config_dir.join("config.toml"),
            home,
            git_configs,
            git_user_dir,
            uses_daemon: variable("BACKTURN_DAEMON").is_none_or(|value| value.as_os_str() != "off"),
            search_path: std::env::var_os("PATH"),
            skips_broken_settings: false,
            progress: Progress::default(),
        })
    }

    /// Keeps stores and settings in `dir`, and reads nothing of the user's.
    pub fn isolated(dir: impl AsRef<Path>) -> Self {
        let dir = dir.as_ref();
        let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
        Self {
            settings_file: dir.join("config.toml"),
            data_dir: dir,
            home: None,
            git_configs: Vec::new(),
            git_user_dir: None,
            uses_daemon: true,
            search_path: std::env::var_os("PATH"),
            skips_broken_settings: false,
            progress: Progress::default(),
        }
    }

    /// Makes a broken settings file a warning, for callers whose failure leaves the user unprotected.
    pub fn skipping_broken_settings(self) -> Self {
        Self { skips_broken_settings: true, ..self }
    }

    /// The folder that holds the stores. A front end may keep files of its own beside them.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// The progress of calls on workspaces opened in this environment.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }
}

fn is_true_for_git(value: std::ffi::OsString) -> bool {
    gix_config::Boolean::try_from(value).is_ok_and(|flag| flag.0)
}
