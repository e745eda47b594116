//! The proposals that the page or an MCP client was shown, and may say yes to in a later call.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

use backturn_agents::Mode;
use backturn_core::Workspace;

use super::{Consent, Outcome, Proposal};
use crate::{
    failure::{Failure, Result},
    token,
};

/// Older proposals are forgotten.
const MAX_PENDING: usize = 16;

/// Proposals with their tokens, the newest first. A token carries out its proposal once.
#[derive(Default)]
pub struct PendingProposals(Mutex<VecDeque<(String, Proposal)>>);

impl PendingProposals {
    /// Returns a token for `proposal`, or `None` if it would do nothing or cannot be carried out.
    pub fn offer(&self, proposal: Proposal) -> Result<Option<String>> {
        let moves_conversation = proposal.rewind_mode().is_some_and(|mode| mode != Mode::Code);
        if proposal.is_impossible() || (proposal.plan().is_empty() && !moves_conversation) {
            return Ok(None);
        }
        self.hold(proposal).map(Some)
    }

    /// Returns a token for `proposal`, whose conflicts may still have to be decided.
    pub fn hold(&self, proposal: Proposal) -> Result<String> {
        let token = token::generate()?;
        let mut pending = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        pending.push_front((token.clone(), proposal));
        pending.truncate(MAX_PENDING);
        Ok(token)
    }

    /// Carries out the proposal of `token`. A token overrules no doubt and no running tool.
    pub fn carry_out(&self, workspace: &Workspace, token: &str) -> Result<Outcome> {
        self.take(token)?.carry_out(workspace, Consent::Plan, None)
    }

    /// Uses up `token`, and returns its proposal.
    pub fn take(&self, token: &str) -> Result<Proposal> {
        let mut pending = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let position = pending.iter().position(|(offered, _)| offered == token);
        match position.and_then(|position| pending.remove(position)) {
            Some((_, proposal)) => Ok(proposal),
            None => Err(Failure::refused(
                "no plan has that token, or it was used",
                "Nothing was changed. Ask for a new plan.",
            )),
        }
    }
}
