//! Settings: the defaults, then the user's `config.toml`, then the project's `.backturn.toml`.

mod file;
mod keys;
mod units;

use std::path::{Path, PathBuf};

use keys::{KEYS, Key};

use crate::base::{
    environment::Environment,
    error::{Error, ErrorKind, Result},
};

pub use keys::SettingValue;

pub(crate) const PROJECT_FILE: &str = ".backturn.toml";

/// Which settings file is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SettingsFile {
    /// `config.toml`, for all of the user's workspaces.
    User,
    /// `.backturn.toml` in the workspace, which may only say what is captured.
    Project,
}

/// One setting, with the value in force.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Setting {
    /// Its dotted name.
    pub key: &'static str,
    /// What it does.
    pub about: &'static str,
    /// Its value.
    pub value: SettingValue,
    /// The file that set it, or `None` for the default.
    pub source: Option<SettingsFile>,
}

/// How much a scan may capture.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub file_size: u64,
    pub included_file_size: u64,
    /// A file that is too large for `capture.include` counts as ignored data. That is so unless
    /// someone has chosen that limit.
    pub takes_large_included_as_data: bool,
    pub files: u64,
    pub size: u64,
    /// `None` if no ignored data is captured.
    pub data: Option<DataBudget>,
}

/// How much ignored data a scan may capture.
#[derive(Debug, Clone, Copy, Hash)]
pub(crate) struct DataBudget {
    pub files: u64,
    pub size: u64,
}

/// How much a store keeps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Retention {
    /// In milliseconds.
    pub age: u64,
    pub size: u64,
}

impl Retention {
    /// Whether what was last used at `time` is too old `now`.
    pub(crate) fn has_passed(self, time: i64, now: i64) -> bool {
        u64::try_from(now.saturating_sub(time)).is_ok_and(|age| age > self.age)
    }
}

/// The settings of one workspace.
#[derive(Debug, Clone)]
pub struct Settings {
    entries: Vec<Setting>,
    warnings: Vec<String>,
    narrowed: Vec<&'static str>,
    /// Why a file, or a value in one, is not in force.
    pub(crate) skipped: Vec<Error>,
}

impl Settings {
    pub(crate) fn load(env: &Environment, root: &Path) -> Result<Self> {
        let defaults = KEYS.iter().map(|key| Setting {
            key: key.name,
            about: key.about,
            value: (key.default)(),
            source: None,
        });
        let mut settings = Self {
            entries: defaults.collect(),
            warnings: Vec::new(),
            narrowed: Vec::new(),
            skipped: Vec::new(),
        };
        for source in [SettingsFile::User, SettingsFile::Project] {
            match settings.merge(&source.path(env, root), source) {
                Err(cause) if env.skips_broken_settings => settings.skipped.push(cause),
                merged => merged?,
            }
        }
        Ok(settings)
    }

    /// Fails on the first bad value, but takes all the good ones: a hook goes on after the failure.
    fn merge(&mut self, path: &Path, source: SettingsFile) -> Result<()> {
        let shown = path.display();
        let mut first_failure = None;
        for (name, raw) in file::values(&file::read(path)?) {
            let Some(entry) = self.entries.iter_mut().find(|entry| entry.key == name) else {
                self.warnings.push(format!("{shown}: `{name}` is not a setting, and is ignored"));
                continue;
            };
            if !source.may_set(&name) {
                self.warnings.push(format!(
                    "{shown}: `{name}` is ignored, since a project may only set `capture.*`"
                ));
                continue;
            }
            let key = Key::named(&name)?;
            let mut value = match key.read(raw.as_ref()) {
                Ok(value) => value,
                Err(expected) => {
                    let message = format!("{shown}: `{name}` must be {expected}");
                    let failure = Error::new(ErrorKind::Settings, message)
                        .with_hint("Correct that line, or remove it to get the default.");
                    first_failure.get_or_insert(failure);
                    continue;
                }
            };
            if source == SettingsFile::Project
                && let Some(ceiling) = key.ceiling_for_project(&entry.value)
                && ceiling.allows_less_than(&value)
            {
                self.warnings.push(format!(
                    "{shown}: `{name}` counts as {ceiling}, since only your own settings may \
                     raise it further"
                ));
                value = ceiling;
            }
            if source == SettingsFile::Project && value.allows_less_than(&entry.value) {
                self.narrowed.push(entry.key);
            }
            (entry.value, entry.source) = (value, Some(source));
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// Every setting.
    pub fn all(&self) -> &[Setting] {
        &self.entries
    }

    /// The setting called `key`.
    pub fn get(&self, key: &str) -> Result<&Setting> {
        self.entries.iter().find(|entry| entry.key == key).ok_or_else(|| Key::unknown(key))
    }

    /// The text of the setting `key`, unless it is empty or no text.
    pub fn text(&self, key: &str) -> Option<&str> {
        match &self.get(key).ok()?.value {
            SettingValue::Text(text) => Some(text.trim()).filter(|text| !text.is_empty()),
            _ => None,
        }
    }

    /// Lines of the settings files that were ignored, and why.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The settings by which the project's file captures less than the user's would.
    pub(crate) fn narrowed(&self) -> &[&'static str] {
        &self.narrowed
    }

    fn value(&self, key: &Key) -> &SettingValue {
        &self.get(key.name).expect("every key has an entry").value
    }

    fn amount(&self, key: &Key) -> u64 {
        match self.value(key) {
            SettingValue::Count(amount) | SettingValue::Size(amount) => *amount,
            other => unreachable!("{} holds {other:?}", key.name),
        }
    }

    pub(crate) fn include(&self) -> &[String] {
        match self.value(&keys::INCLUDE) {
            SettingValue::Patterns(patterns) => patterns,
            other => unreachable!("capture.include holds {other:?}"),
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        let budget = DataBudget {
            files: self.amount(&keys::DATA_MAX_FILES),
            size: self.amount(&keys::DATA_MAX_SIZE),
        };
        let is_on = *self.value(&keys::DATA) == SettingValue::Flag(true);
        let included_size = self.get(keys::INCLUDE_MAX_SIZE.name);
        Limits {
            data: (is_on && budget.files > 0 && budget.size > 0).then_some(budget),
            takes_large_included_as_data: included_size.is_ok_and(|size| size.source.is_none()),
            file_size: self.amount(&keys::MAX_FILE_SIZE),
            included_file_size: self.amount(&keys::INCLUDE_MAX_SIZE),
            files: self.amount(&keys::MAX_FILES),
            size: self.amount(&keys::MAX_SIZE),
        }
    }

    pub(crate) fn retention(&self) -> Retention {
        let age = match self.value(&keys::MAX_AGE) {
            SettingValue::Age(text) => units::parse_age(text),
            _ => None,
        };
        Retention { age: age.unwrap_or(u64::MAX), size: self.amount(&keys::MAX_STORE_SIZE) }
    }

    pub(crate) fn captures_git(&self) -> bool {
        *self.value(&keys::CAPTURE_GIT) == SettingValue::Flag(true)
    }

    pub(crate) fn publishes_refs(&self) -> bool {
        *self.value(&keys::GIT_REFS) == SettingValue::Flag(true)
    }

    pub(crate) fn borrow_packs(&self) -> bool {
        *self.value(&keys::BORROW_PACKS) == SettingValue::Flag(true)
    }
}

impl SettingsFile {
    /// Where this file is, for the workspace at `root`.
    pub fn path(self, env: &Environment, root: &Path) -> PathBuf {
        match self {
            Self::User => env.settings_file.clone(),
            Self::Project => root.join(PROJECT_FILE),
        }
    }

    /// A cloned project is not trusted with anything but what is captured.
    fn may_set(self, key: &str) -> bool {
        self == Self::User || key.starts_with("capture.")
    }

    /// Sets `key` from the words that a user typed, or with `None` removes it. The rest of the
    /// file keeps its comments and layout.
    pub fn set(
        self,
        env: &Environment,
        root: &Path,
        key: &str,
        words: Option<&[String]>,
    ) -> Result<()> {
        let path = self.path(env, root);
        let Some(words) = words else {
            // A key that is no setting can still be removed, if the file has it.
            let removed = file::edit(&path, key, None)?;
            return if removed { Ok(()) } else { Key::named(key).map(drop) };
        };
        let setting = Key::named(key)?;
        if !self.may_set(key) {
            return Err(Error::new(ErrorKind::BadInput, format!("a project may not set `{key}`"))
                .with_hint("Set it in your own settings, without --project."));
        }
        let value = setting.parse(words).map_err(|expected| {
            Error::new(ErrorKind::BadInput, format!("`{key}` must be {expected}"))
                .with_hint("`backturn config` lists the settings with their values.")
        })?;
        file::edit(&path, key, Some(setting.write(&value))).map(drop)
    }
}
