//! The engine of backturn: checkpoints of a folder at every turn of an agent, and exact,
//! reversible ways back.
//!
//! It prints nothing and starts no runtime. Everything begins at a [`Workspace`], and whatever
//! changes files is first a [`Plan`] that you can show to the user.
//!
//! | To | Call |
//! |---|---|
//! | Open a folder | [`Workspace::open`], with an [`Environment`] |
//! | Record a prompt and what follows | [`Workspace::begin_turn`], [`Workspace::end_turn`] |
//! | Record each tool, so that the user's edits can be told from it | [`Workspace::begin_step`], [`Workspace::end_step`] |
//! | See what happened | [`Workspace::log`], [`Workspace::diff`] |
//! | Plan a way back | [`Workspace::plan_undo`], [`Workspace::plan_restore`], [`Workspace::plan_redo`] |
//! | Carry a plan out | [`Workspace::apply`] |
//! | Hear of repairs and losses | [`Workspace::take_notices`] |
//! | Keep the store small | [`Workspace::tidy`], off the agent's path, when [`Workspace::needs_tidying`] |
//!
//! ```
//! use backturn_core::{Environment, TurnFinish, TurnStart, UndoOptions, Workspace};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let file = project.path().join("notes.txt");
//! let workspace = Workspace::open(&Environment::isolated(&home), &project)?;
//! std::fs::write(&file, "one\ntwo\n")?;
//!
//! workspace.begin_turn(&TurnStart::new("shout the first line"))?;
//! std::fs::write(&file, "ONE\ntwo\n")?;
//! workspace.end_turn(&TurnFinish::default())?;
//!
//! std::fs::write(&file, "ONE\ntwo\nmine\n")?;
//! let plan = workspace.plan_undo(1, UndoOptions::default())?;
//! workspace.apply(&plan, false)?;
//! assert_eq!(std::fs::read_to_string(&file)?, "one\ntwo\nmine\n");
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

// The layers. tests/layers.rs has their order, and docs/architecture.md their jobs.
mod apply;
mod base;
mod bisect;
mod borrowed;
mod copy;
mod daemon;
mod diff;
mod fork;
mod git;
mod git_state;
mod history;
mod plan;
mod planning;
mod publish;
mod query;
mod record;
mod repo;
mod saved;
mod scan;
mod settings;
mod snapshot;
mod store;
mod upkeep;
mod workspace;

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzz;
#[doc(hidden)]
pub mod internal;

pub use apply::Applied;
pub use base::{
    environment::Environment,
    error::{Error, ErrorKind, Result},
    id::Id,
    merge::OnConflict,
    path::RelPath,
    progress::{Progress, Task},
};
// These were released, so they stay. Only the binary needs them.
#[doc(hidden)]
pub use base::{
    lines::changed_lines,
    progress::Running,
    text::{format_size, is_unprintable},
};
pub use bisect::{BisectOptions, Culprit, Probe, Verdict};
pub use daemon::DaemonStatus;
pub use diff::{BlameLine, ChangeKind, Diff, Exported, FileChange, LostPath, Patch, PatchLine};
pub use git_state::GitChange;
pub use history::{Author, Link, Parent, Transcript};
pub use plan::{Conflict, ConflictKind, Files, GitPlan, Kept, Plan, Skipped, UndoOptions};
pub use planning::{Cut, Forked, RewindPoint};
pub use query::{
    Content, Conversation, Entry, EntryKind, GitCover, LogQuery, Message, Role, Session, Shown,
    Status, StepEntry, Timeline,
};
pub use record::{Recorded, RunningTurn, StepFinish, StepStart, TurnFinish, TurnStart};
pub use repo::SessionStart;
pub use saved::SavedPath;
pub use settings::{Setting, SettingValue, Settings, SettingsFile};
pub use snapshot::{LeftOut, Reason};
pub use upkeep::{Checked, Forgetting, Loss, PruneOptions, Pruned};
pub use workspace::Workspace;
