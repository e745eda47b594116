//! The name of every file in a store's `backturn` folder. docs/store-format.md says what each holds.

use std::path::{Path, PathBuf};

pub(super) const OWN_DIR: &str = "backturn";

/// The path of the file `name` in the store at `store_dir`, which need not be open.
pub(crate) fn path(store_dir: &Path, name: &str) -> PathBuf {
    store_dir.join(OWN_DIR).join(name)
}

// What the store is.
pub(crate) const FORMAT: &str = "format";
pub(crate) const OWNER: &str = "workspace.json";
pub(crate) const FOLDER_ALIAS: &str = "folder-alias.json";

// The history, and what is derived from it or from the last scan.
pub(crate) const HISTORY: &str = "history.jsonl";
pub(crate) const HISTORY_INDEX: &str = "history-index";
pub(crate) const LEDGER_CACHE: &str = "ledger-cache";
pub(crate) const STAT_CACHE: &str = "stat-cache";

// What is kept of the project's own git.
pub(crate) const GIT_CACHE: &str = "git-cache";
pub(crate) const GIT_OBJECTS: &str = "git-objects";
pub(crate) const GIT_SET_ASIDE: &str = "git-set-aside";

// Lists.
pub(crate) const FORGOTTEN: &str = "forgotten.json";
pub(crate) const FORKS: &str = "forks.jsonl";
pub(crate) const OVER_BUDGET: &str = "over-budget.json";
pub(crate) const PUBLISHED: &str = "published.jsonl";
pub(crate) const STAND_INS: &str = "stand-ins.json";
pub(crate) const UNSEEN_NOTICES: &str = "unseen-notices.jsonl";
pub(crate) const UNVERIFIED: &str = "unverified";
pub(crate) const UNVERIFIABLE: &str = "unverifiable.json";

// The links to uncaptured data that steps have deleted, and the lists of the steps that still run.
pub(crate) const SAVED: &str = "saved";
pub(crate) const SAVING: &str = "saving";

// Work that is under way, and that the next command finishes after a crash.
pub(crate) const JOURNAL_STAGING: &str = "journal-staging";
pub(crate) const JOURNAL_MOVING: &str = "journal-moving";
pub(crate) const JOURNAL_DONE: &str = "journal-done";
pub(crate) const OUTSIDE_COPIES: &str = "outside";
pub(crate) const BISECT_RETURN: &str = "bisect-return";
pub(crate) const NEEDS_REPAIR: &str = "needs-repair";

// Space that is held back for a full disk.
pub(crate) const RESERVE: &str = "reserve";

// Evidence of damage.
pub(crate) const JOURNAL_DAMAGED: &str = "journal-damaged";
pub(crate) const TORN: &str = "torn";

// Markers, which say when something last happened.
pub(crate) const BOOT: &str = "boot";
pub(crate) const LET_GO: &str = "let-go";
pub(crate) const LINKED: &str = "linked";
pub(crate) const MERGE_FAILED: &str = "merge-failed";
pub(crate) const PRUNED: &str = "pruned";
pub(crate) const SIZE_CHECKED: &str = "size-checked";

// Locks, which end with their process.
pub(crate) const WRITE_LOCK: &str = "lock";
pub(crate) const HOOKS_LOCK: &str = "hooks.lock";
pub(crate) const UPKEEP_LOCK: &str = "tidy.lock";
pub(crate) const BISECT_LOCK: &str = "bisect.lock";
pub(crate) const DAEMON_LOCK: &str = "daemon.lock";
pub(crate) const DAEMON_SOCKET: &str = "daemon.socket";
pub(crate) const LEASES: &str = "leases";
pub(crate) const RUNNING: &str = "running";

// Folders of temporary files: the writer's, upkeep's and bisect's.
pub(crate) const TMP: &str = "tmp";
pub(crate) const UPKEEP_TMP: &str = "copy-tmp";
pub(crate) const SCRATCH: &str = "scratch";
