//! The engine of backturn: checkpoints of a folder at every
//! turn of an agent, and exact, reversible ways back.
//!
//! It is silent and synchronous. Everything starts at a [`Workspace`]; whatever changes files is
//! first a [`Plan`].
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

mod apply;
mod base;
mod bisect;
mod copy;
mod daemon;
mod diff;
mod fork;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzz;
mod git;
mod history;
mod plan;
mod scan;
mod settings;
mod snapshot;
mod store;
mod upkeep;
mod workspace;

pub use apply::Applied;
pub use base::environment::Environment;
pub use base::error::{Error, ErrorKind, Result};
pub use base::id::Id;
pub use base::lines::changed_lines;
pub use base::merge::OnConflict;
pub use base::path::RelPath;
pub use base::progress::{Progress, Running, Task};
pub use base::text::{format_size, is_unprintable};
pub use bisect::{BisectOptions, Culprit, Probe, Verdict};
pub use daemon::DaemonStatus;
pub use diff::{BlameLine, ChangeKind, Diff, Exported, FileChange, LostPath, Patch, PatchLine};
pub use history::{Author, Link, Parent, Transcript};
pub use plan::{
    Conflict, ConflictKind, Cut, Files, Forked, Kept, Plan, RewindPoint, Skipped, UndoOptions,
};
pub use settings::{Setting, SettingValue, Settings, SettingsFile};
pub use snapshot::{LeftOut, Reason};
pub use upkeep::{Checked, Forgetting, Loss, PruneOptions, Pruned};
pub use workspace::{
    Content, Conversation, Entry, EntryKind, LogQuery, Message, Recorded, Role, RunningTurn,
    Session, SessionStart, Shown, Status, StepEntry, StepFinish, StepStart, Timeline, TurnFinish,
    TurnStart, Workspace,
};
#[doc(hidden)]
pub use workspace::{HookContext, HookEvent};
