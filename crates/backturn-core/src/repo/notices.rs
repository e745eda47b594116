//! What the user should be told besides a call's result.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    sync::PoisonError,
};

use super::{Repo, deleted::recover_command};
use crate::{
    base::{error::Error, id::Id, path::RelPath, text::name_some},
    diff::LostPath,
    history::Repair,
    saved::SavedPath,
    scan::DataUnit,
    settings::PROJECT_FILE,
    store::layout,
};

/// Something that happened along the way. Its `Display` is the sentence for the user.
#[derive(Debug)]
pub(crate) enum Notice {
    // What a crash or damage has led to.
    Repaired(Repair),
    JournalDamaged {
        safety: Id,
    },
    PlanRecovered {
        summary: String,
        is_completed: bool,
        differing: Vec<RelPath>,
        safety: Id,
    },
    WrittenDuringPlan {
        path: RelPath,
        summary: String,
        kept_as: RelPath,
    },
    TemporaryFileStays {
        path: RelPath,
        cause: std::io::Error,
    },
    LinksWrittenAsFiles {
        paths: Vec<RelPath>,
    },
    FileModesNotSet {
        paths: Vec<RelPath>,
    },
    FolderModeNotSet {
        folder: RelPath,
        mode: u32,
        cause: std::io::Error,
    },
    GitNotRecovered {
        cause: Error,
        safety: Id,
    },
    BisectRecovered,
    EditedWhileBisectWasDead {
        path: RelPath,
        home: Id,
    },
    WrittenDuringBisect {
        path: RelPath,
        checkpoint: Id,
    },
    MoreWrittenDuringBisect {
        count: usize,
    },
    BorrowedBlobsCorrupt {
        count: usize,
    },
    BorrowedBlobUnverifiable {
        path: RelPath,
    },

    // What a turn has done, and what is recorded of it.
    TurnLostData {
        turn: u32,
        lost: Vec<LostPath>,
    },
    OutsideFileNotProtected {
        path: RelPath,
        cause: Error,
    },
    TurnRemovedGit {
        turn: u32,
    },
    /// With no paths, nothing was saved.
    NotSaved {
        paths: Vec<RelPath>,
        cause: String,
    },
    DeletedDataSaved {
        turn: u32,
        paths: Vec<SavedPath>,
    },
    TurnNotPublished {
        cause: Error,
    },
    ForkHasNoGit {
        fork: PathBuf,
        cause: Error,
    },
    OpenTurnNotShown {
        cause: Error,
    },
    ExpiredTurnsLeftOut {
        last: u32,
    },
    LabelTaken {
        label: String,
        holder: String,
    },
    AmbiguousLabel {
        label: String,
    },

    // What is captured.
    SettingsSkipped {
        cause: Error,
    },
    ProjectSettingsNarrowCapture {
        keys: Vec<&'static str>,
    },
    IgnoreFileChanged,
    DataOverBudget {
        units: Vec<DataUnit>,
    },
    GitNotKept {
        cause: Error,
    },
    GitKeptInPart,

    // Where the workspace and its store are.
    FolderRemoved {
        root: PathBuf,
    },
    FolderMoved {
        from: PathBuf,
        to: PathBuf,
    },
    WorkingOutside {
        root: PathBuf,
        dir: PathBuf,
    },
    StoreInsideProject,
    StoreNotMoved {
        from: PathBuf,
        to: PathBuf,
        cause: std::io::Error,
    },
    StoreNotTrusted {
        store: PathBuf,
        stores_dir: PathBuf,
    },

    // Symlinks in a copy.
    FolderMirrored {
        folder: PathBuf,
    },
    FolderTooLargeToSearch {
        folder: PathBuf,
    },

    /// A notice that a front end took, and then could not show.
    Undelivered(String),
}

impl Notice {
    /// Whether it waits in the store until a person is shown it. The process that causes it may be
    /// a hook, the daemon or an MCP server, whose output no one reads.
    fn must_reach_a_person(&self) -> bool {
        matches!(
            self,
            Self::Repaired(_)
                | Self::JournalDamaged { .. }
                | Self::PlanRecovered { .. }
                | Self::WrittenDuringPlan { .. }
                | Self::TemporaryFileStays { .. }
                | Self::LinksWrittenAsFiles { .. }
                | Self::FileModesNotSet { .. }
                | Self::FolderModeNotSet { .. }
                | Self::GitNotRecovered { .. }
                | Self::GitKeptInPart
                | Self::TurnRemovedGit { .. }
                | Self::BisectRecovered
                | Self::EditedWhileBisectWasDead { .. }
                | Self::WrittenDuringBisect { .. }
                | Self::MoreWrittenDuringBisect { .. }
                | Self::BorrowedBlobsCorrupt { .. }
                | Self::BorrowedBlobUnverifiable { .. }
                | Self::TurnLostData { .. }
                | Self::DataOverBudget { .. }
                | Self::DeletedDataSaved { .. }
                | Self::Undelivered(_)
        )
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repaired(Repair::FileRebuilt) => {
                write!(f, "the history file was damaged, and has been rebuilt from the store")
            }
            Self::Repaired(Repair::CheckpointsLost(count)) => write!(
                f,
                "{count} of the newest checkpoints are torn or missing, as after a power cut, \
                 and are marked as lost; `backturn check --repair` heals what it can"
            ),
            Self::JournalDamaged { safety } => write!(
                f,
                "a restore was interrupted and its journal is damaged; \
                 `backturn restore {safety:.10}` returns to the moment before it"
            ),
            Self::PlanRecovered { summary, is_completed, differing, safety } => {
                let outcome = if *is_completed { "completed" } else { "rolled back" };
                write!(f, "the {summary} was interrupted, and has been {outcome}")?;
                if differing.is_empty() {
                    return Ok(());
                }
                write!(
                    f,
                    ", except for what has been changed since: {}. \
                     Checkpoint {safety:.10} has those paths from before",
                    name_some(differing)
                )
            }
            Self::WrittenDuringPlan { path, summary, kept_as } => write!(
                f,
                "a program wrote to {path} during the {summary}; that version is kept as {kept_as}"
            ),
            Self::TemporaryFileStays { path, cause } => {
                write!(f, "cannot delete {path}, which is no longer needed: {cause}")
            }
            Self::LinksWrittenAsFiles { paths } => write!(
                f,
                "no symlink can be made here, so a plain file holds the target of {}; \
                 checkpoints still take it for the symlink",
                name_some(paths)
            ),
            Self::FileModesNotSet { paths } => write!(
                f,
                "this disk has refused the mode of {}; checkpoints still keep that mode",
                name_some(paths)
            ),
            Self::FolderModeNotSet { folder, mode, cause } => {
                write!(f, "cannot give {folder} the mode {mode:o}: {cause}")
            }
            Self::OutsideFileNotProtected { path, cause } => {
                write!(f, "{path} is not protected: {cause}")
            }
            Self::GitNotRecovered { cause, safety } => write!(
                f,
                "git may be half changed, since {cause}; checkpoint {safety:.10} has its state from \
                 before, and `git reflog` lists what moved"
            ),
            Self::GitNotKept { cause } => {
                write!(f, "git's branches, stash and index are not protected just now: {cause}")
            }
            Self::GitKeptInPart => write!(
                f,
                "git's objects cannot be linked into the store, and are too many to copy, so it \
                 keeps only the commits that no remote has; to keep all, set store.path to a folder \
                 on the project's disk"
            ),
            Self::TurnRemovedGit { turn } => {
                write!(f, "turn {turn} removed .git; `backturn revert {turn} --git` brings it back")
            }
            Self::BisectRecovered => write!(
                f,
                "a bisect in place was killed, and its moves have been taken back; \
                 the edits made since are kept"
            ),
            Self::EditedWhileBisectWasDead { path, home } => write!(
                f,
                "{path} was edited while the bisect had moved it, and keeps that edit; \
                 checkpoint {home:.10} has it as it was before"
            ),
            Self::WrittenDuringBisect { path, checkpoint } => write!(
                f,
                "{path} was written during the bisect, and has been put back; \
                 checkpoint {checkpoint:.10} has what was written"
            ),
            Self::MoreWrittenDuringBisect { count } => {
                write!(f, "so were {count} more, which `backturn log --stat` lists")
            }
            Self::BorrowedBlobsCorrupt { count } => write!(
                f,
                "{count} files were corrupt in the project's git, \
                 and are missing from the first checkpoint"
            ),
            Self::BorrowedBlobUnverifiable { path } => write!(
                f,
                "the first checkpoint does not hold {path}: git's copy may have been converted, \
                 and the file changed before it could be read"
            ),
            Self::TurnLostData { turn, lost } => {
                write!(f, "in turn {turn}, {}", crate::diff::summarize_losses(lost))
            }
            Self::NotSaved { paths, cause } => {
                let what = match &paths[..] {
                    [] => "what no checkpoint holds".to_owned(),
                    paths => name_some(paths),
                };
                write!(f, "this command may delete files; not protected: {what} ({cause})")
            }
            Self::DeletedDataSaved { turn, paths } => write!(
                f,
                "turn {turn} deleted {}. The store keeps that for `backturn undo`, \
                 so the space is not free until it expires or `backturn forget` drops it",
                name_some(&paths.iter().map(SavedPath::describe).collect::<Vec<_>>())
            ),
            Self::TurnNotPublished { cause } => {
                write!(f, "the turn is recorded, but not published in git: {cause}")
            }
            Self::ForkHasNoGit { fork, cause } => {
                write!(f, "{} has the files, but no git repository: {cause}", fork.display())
            }
            Self::OpenTurnNotShown { cause } => {
                write!(f, "the open turn's changes are not shown: {cause}")
            }
            Self::ExpiredTurnsLeftOut { last } => {
                write!(f, "turns up to {last} have expired, and are left out")
            }
            Self::LabelTaken { label, holder } => write!(
                f,
                "{holder} has the label \"{label}\" too, so that text no longer names one point"
            ),
            Self::AmbiguousLabel { label } => {
                write!(f, "`{label}` also names another point, so call this one `label:{label}`")
            }
            Self::SettingsSkipped { cause } => {
                write!(f, "{cause}; checkpoints go on without those settings")
            }
            Self::ProjectSettingsNarrowCapture { keys } => write!(
                f,
                "the project's {PROJECT_FILE} narrows what is captured, by {}",
                keys.join(", ")
            ),
            Self::IgnoreFileChanged => write!(
                f,
                "the project's .backturnignore changes what is captured; \
                 `backturn status` lists what is left out"
            ),
            Self::DataOverBudget { units } => write!(
                f,
                "checkpoints leave out ignored data that is over the budget: {}; \
                 `backturn status` says how to change that",
                name_some(units)
            ),
            Self::FolderRemoved { root } => write!(
                f,
                "{} was removed or moved away; `{}` brings its files back",
                root.display(),
                recover_command(root)
            ),
            Self::FolderMoved { from, to } => write!(
                f,
                "{} was moved to {}, and its history has gone with it",
                from.display(),
                to.display()
            ),
            Self::WorkingOutside { root, dir } => write!(
                f,
                "this session records only {}; changes elsewhere in {} are not protected",
                root.display(),
                dir.display()
            ),
            Self::StoreInsideProject => write!(
                f,
                "the store is inside the project: `git clean -xfd`, or deleting the project, \
                 deletes every checkpoint"
            ),
            Self::StoreNotMoved { from, to, cause } => write!(
                f,
                "the store stays in {}, since it cannot be moved to {}: {cause}",
                from.display(),
                to.display()
            ),
            Self::StoreNotTrusted { store, stores_dir } => write!(
                f,
                "the store {} names this path, but may be another project's, and is not used; \
                 if it is yours, put a symlink to it in {} before the first checkpoint here",
                store.display(),
                stores_dir.display()
            ),
            Self::FolderMirrored { folder } => write!(
                f,
                "{} leads back into the workspace, so the copy's links to it go to a mirror; \
                 files that are created there stay in the mirror",
                folder.display()
            ),
            Self::FolderTooLargeToSearch { folder } => write!(
                f,
                "{} is too large to search whole, \
                 so a symlink in it may still lead into the workspace",
                folder.display()
            ),
            Self::Undelivered(text) => f.write_str(text),
        }
    }
}

impl Repo {
    pub(crate) fn notify(&self, notice: Notice) {
        if notice.must_reach_a_person()
            && let Some(store) = self.store_if_open()
        {
            let line = serde_json::to_string(&notice.to_string()).expect("plain data") + "\n";
            if store.append(layout::UNSEEN_NOTICES, &line).is_ok() {
                return;
            }
        }
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(notice);
    }

    pub(crate) fn warn_if_capture_is_narrowed(&self) {
        let keys = self.settings.narrowed();
        if !keys.is_empty() {
            self.notify(Notice::ProjectSettingsNarrowCapture { keys: keys.to_vec() });
        }
    }

    /// Takes the notices about this value's own calls, each once.
    pub(crate) fn take_own_notices(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for notice in self.notices.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            let text = notice.to_string();
            if !texts.contains(&text) {
                texts.push(text);
            }
        }
        texts
    }

    /// Moves the notices of `other`, which did some of this value's work, to this value.
    pub(super) fn take_over_notices(&self, other: &Self) {
        let mut theirs = other.notices.lock().unwrap_or_else(PoisonError::into_inner);
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).append(&mut theirs);
    }

    /// The notices that wait in the store for a person. They go on waiting.
    pub(crate) fn unseen_notices(&self) -> Vec<String> {
        let Some(store) = self.store_if_open() else { return Vec::new() };
        read_notices(&store.file(layout::UNSEEN_NOTICES))
    }

    /// Takes the notices that wait in the store for a person.
    pub(crate) fn take_unseen_notices(&self) -> Vec<String> {
        let Some(store) = self.store_if_open() else { return Vec::new() };
        let path = store.file(layout::UNSEEN_NOTICES);
        // Moving the file first means that a notice added meanwhile is not removed with it.
        let taken = path.with_extension(format!("{:016x}", fastrand::u64(..)));
        if fs::rename(path, &taken).is_err() {
            return Vec::new();
        }
        let notices = read_notices(&taken);
        let _ = fs::remove_file(taken); // Nothing reads a file of that name.
        notices
    }
}

/// The file has one JSON string a line.
fn read_notices(path: &Path) -> Vec<String> {
    let bytes = fs::read(path).unwrap_or_default();
    let lines = bytes.split(|&byte| byte == b'\n');
    let mut notices: Vec<String> =
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    notices.dedup();
    notices
}
