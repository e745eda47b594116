//! The one flow by which files and conversations go back.
//!
//! A front end builds a [`Request`], shows the [`Proposal`] that is made from it, and carries the
//! proposal out for an [`Outcome`]. The commands, the menu, the page and MCP only ask and display,
//! and `/backturn` runs the commands. The rules are all here:
//!
//! - **Several live sessions.** No plan is made until one session is named. A recovery is about
//!   no session, so it needs none.
//! - **Conflicts and refusals.** A plan with undecided conflicts, or one that can take nothing
//!   back, is never carried out.
//! - **Hunks.** A choice among hunks holds for the plan that it was made in. In a new plan, the
//!   files that it cut down are unticked, and the conflicts are undecided again.
//! - **Doubts and running tools.** Each is an objection that needs a [`Consent`] of its own.
//!   MCP cannot give one.
//! - **Git.** It is written only with `--git`, or after a person's yes to that question. MCP cannot
//!   give one.
//! - **Stale plans.** If a planned file has changed since the preview, nothing changes, and the
//!   outcome holds a new proposal that needs a new yes.
//! - **Signals.** Ctrl-C and the like wait until the files are all changed or all put back.
//! - **Notices.** A notice stays in the store until a person is shown it.
//! - **The verdict.** [`Completed`] has the words for what happened.

mod outcome;
mod pending;
mod picks;
mod proposal;
mod reinstall;
mod request;
mod rewind_choices;

use backturn_core::{Session, Workspace, internal::WorkspaceExt};

pub use self::{
    outcome::{Completed, Continuation, Outcome},
    pending::PendingProposals,
    picks::{Pick, Picks},
    proposal::{Consent, Proposal},
    request::{
        Action, ConflictChoice, GitChoice, JsonRequest, Request, RewindRequest, path_from_root,
    },
    rewind_choices::rewind_choices,
};
use crate::{failure::Failure, render};

/// Where a request comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrontEnd {
    CommandLine,
    Menu,
    Page,
    Mcp,
}

impl FrontEnd {
    /// Returns what the user should be told, such as that a crashed undo was rolled back.
    pub fn take_notices(self, workspace: &Workspace) -> Vec<String> {
        match self {
            // A model may not pass a notice on, so the stored ones go on waiting for a person.
            Self::Mcp => [workspace.unseen_notices(), workspace.take_own_notices()].concat(),
            Self::CommandLine | Self::Menu | Self::Page => workspace.take_notices(),
        }
    }

    /// The refusal to guess which of the `live` sessions a request is about.
    pub fn several_live_sessions(self, live: &[Session]) -> Failure {
        let hint = match self {
            Self::CommandLine => "Name the one you mean with --session ID.",
            Self::Menu => "Press s to choose the one you mean.",
            Self::Page => "Choose the one you mean in the list of sessions.",
            Self::Mcp => "Name the one you mean in `session`, or ask the user.",
        };
        Failure::refused("several sessions are live here", hint)
            .with_details(render::numbered_sessions(live))
    }
}
