//! A plan that waits for a yes, and the checks between that yes and the change.

use std::{borrow::Cow, collections::HashSet, sync::atomic::AtomicBool};

use backturn_agents::{Agent, Mode, Rewind, Summarized};
use backturn_core::{
    ConflictKind, Error, ErrorKind, Files, Plan, RelPath, Workspace,
    internal::{PlanExt, RecoverExt, ReviewExt, WorkspaceExt},
};
use serde::{Deserialize, Serialize};

use super::{
    Action, Completed, ConflictChoice, Continuation, FrontEnd, GitChoice, Outcome, Picks, Request,
    reinstall,
};
use crate::failure::{Failure, Result};

/// What a request would do. Nothing has changed yet.
pub struct Proposal {
    request: Request,
    work: Work,
    /// The session that the plan was made for. Another may be the newest by the time of the yes.
    session: Option<String>,
    /// The planned files that the user has chosen to leave as they are.
    pub excluded: HashSet<RelPath>,
    /// The user's choice among the hunks, once the plan has been split into them.
    pub picks: Option<Picks>,
}

enum Work {
    Files(Box<Plan>),
    Rewind(Box<Rewind>),
}

impl Work {
    fn plan(&self) -> &Plan {
        match self {
            Self::Files(plan) => plan,
            Self::Rewind(rewind) => &rewind.plan,
        }
    }

    fn plan_mut(&mut self) -> &mut Plan {
        match self {
            Self::Files(plan) => plan,
            Self::Rewind(rewind) => &mut rewind.plan,
        }
    }
}

/// How much the user has agreed to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Consent {
    /// The plan as it was shown.
    #[default]
    Plan,
    /// The plan, although the folder may hold another branch or project now.
    DespiteDoubt,
    /// The plan, despite any doubt and although an agent's tool is running.
    Forced,
}

/// Why a proposal cannot be carried out with the consent that was given.
pub struct Objection {
    pub cause: Error,
    /// The consent that overrules the objection, if any does.
    pub overruled_by: Option<Consent>,
}

impl Proposal {
    /// Plans `request`, unless it could be about any of several live sessions.
    pub fn new(workspace: &Workspace, request: Request, front_end: FrontEnd) -> Result<Self> {
        if front_end == FrontEnd::Mcp && request.git != GitChoice::Stays {
            return Err(Failure::refused(
                "only the user can let backturn write to git",
                "Plan without `git`, and give the user the command that the plan names.",
            ));
        }
        let live = workspace.rival_sessions()?;
        if !live.is_empty() && !matches!(request.action, Action::Recover { .. }) {
            return Err(front_end.several_live_sessions(&live));
        }
        Self::plan_request(workspace, request)
    }

    fn plan_request(workspace: &Workspace, request: Request) -> Result<Self> {
        let options = request.undo_options();
        let files = |plan: Plan| Work::Files(Box::new(plan));
        let mut work = match &request.action {
            Action::Undo { count } => files(workspace.plan_undo(*count, options)?),
            Action::Revert { turn, paths } => files(workspace.plan_revert(turn, paths, options)?),
            Action::RevertEdits { point, paths } => {
                files(workspace.plan_revert_edits(point, paths, options)?)
            }
            Action::Restore { point, paths } => files(workspace.plan_restore(point, paths)?),
            Action::Recover { path } => files(workspace.plan_recover(path)?),
            Action::Redo => files(workspace.plan_redo(options)?),
            Action::Adopt { fork } => {
                let fork = Workspace::open(workspace.environment(), fork)?;
                files(workspace.plan_adopt(&fork, options)?)
            }
            Action::Rewind(rewind) => {
                let how = if rewind.exact { Files::Exact } else { Files::Undo(options) };
                Work::Rewind(Box::new(Rewind::plan(workspace, &rewind.turn, rewind.mode, how)?))
            }
        };
        if request.git != GitChoice::Stays {
            work.plan_mut().include_git(options.on_conflict);
        }
        let notes = reinstall::notes(workspace.root(), work.plan());
        work.plan_mut().warnings.extend(notes);
        let session = workspace.session().ok();
        let proposal = Self { request, work, session, excluded: HashSet::new(), picks: None };
        let plan = proposal.plan();
        log::debug!(
            "planned {} changes and {} conflicts",
            plan.changes.len(),
            plan.conflicts.len()
        );
        Ok(proposal)
    }

    /// Plans `request` in place of this proposal: for the same session, with the same exclusions.
    pub fn revise(&self, workspace: &Workspace, request: Request) -> Result<Self> {
        let mut revised = match &self.session {
            // The folder may be there again by now.
            _ if workspace.is_missing() => {
                let (reopened, _) =
                    Workspace::open_to_recover(workspace.environment(), workspace.root())?;
                Self::plan_request(&reopened, request)?
            }
            Some(session) if workspace.session().ok().as_ref() != Some(session) => {
                let reopened = Workspace::open(workspace.environment(), workspace.root())?;
                Self::plan_request(&reopened.with_session(session)?, request)?
            }
            _ => Self::plan_request(workspace, request)?,
        };
        revised.excluded = self.excluded.clone();
        let left = self.picks.iter().flat_map(|picks| &picks.0);
        let left = left.filter(|pick| pick.goes_back == Some(false) && !pick.is_conflict);
        revised.excluded.extend(left.map(|pick| self.plan().changes[pick.file].path.clone()));
        Ok(revised)
    }

    /// Whether the conflicts can be decided one by one. Those in git cannot.
    pub fn has_separate_conflicts(&self) -> bool {
        let plan = self.plan();
        let is_of_a_file = |kind| !matches!(kind, ConflictKind::MovedInGit);
        plan.blocked && plan.conflicts.iter().all(|conflict| is_of_a_file(conflict.kind))
    }

    /// Splits the plan into hunks, unless that is done, and returns it with them.
    pub fn split_into_hunks(&mut self, workspace: &Workspace) -> Result<(&Plan, &mut Picks)> {
        let picks = match self.picks.take() {
            Some(picks) => picks,
            None if self.has_separate_conflicts() => {
                let on_conflict = Some(ConflictChoice::Revert);
                let bold =
                    self.revise(workspace, Request { on_conflict, ..self.request.clone() })?;
                if bold.plan().summary != self.plan().summary {
                    let hint = "Nothing was changed. Ask for the plan again.";
                    return Err(Failure::refused("the history has moved on", hint));
                }
                let picks = Picks::new(workspace, bold.plan(), Some(self.plan()))?;
                self.work = bold.work;
                picks
            }
            None => Picks::new(workspace, self.plan(), None)?,
        };
        Ok((self.work.plan(), self.picks.insert(picks)))
    }

    /// Makes the plan itself hold only the hunks that are picked.
    pub fn keep_only_picks(&mut self, workspace: &Workspace) -> Result {
        *self.work.plan_mut() = self.narrowed_plan(workspace)?;
        self.picks = None;
        Ok(())
    }

    /// Like [`Self::selected_plan`], with each file cut down to its picked hunks.
    fn narrowed_plan(&self, workspace: &Workspace) -> backturn_core::Result<Plan> {
        let mut plan = self.selected_plan().into_owned();
        let Some(picks) = &self.picks else { return Ok(plan) };
        for (file, change) in self.plan().changes.iter().enumerate() {
            let chosen = picks.chosen(file);
            if !chosen.is_empty() && chosen.len() < picks.of_file(file).len() {
                workspace.narrow(&mut plan, &change.path, &chosen)?;
            }
        }
        Ok(plan)
    }

    /// The same proposal, after the user's yes to taking git back too.
    pub fn with_git(mut self) -> Self {
        self.request.git = GitChoice::Agreed;
        let on_conflict = self.request.undo_options().on_conflict;
        self.work.plan_mut().include_git(on_conflict);
        self
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The session that the plan was made for, unless nothing is recorded yet.
    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// The whole plan, with the excluded files still in it.
    pub fn plan(&self) -> &Plan {
        self.work.plan()
    }

    /// The planned rewind, or `None` for any other action.
    pub fn rewind(&self) -> Option<&Rewind> {
        match &self.work {
            Work::Files(_) => None,
            Work::Rewind(rewind) => Some(rewind),
        }
    }

    pub fn rewind_mode(&self) -> Option<Mode> {
        self.request.as_rewind().map(|rewind| rewind.mode)
    }

    /// The plan as it would be carried out: without the excluded files, or those that need them.
    pub fn selected_plan(&self) -> Cow<'_, Plan> {
        let mut selected = Cow::Borrowed(self.plan());
        for (file, change) in self.plan().changes.iter().enumerate() {
            let picks = self.picks.as_ref().map(|picks| picks.of_file(file));
            if self.excluded.contains(&change.path) {
                selected.to_mut().leave_out(change);
            } else if picks.is_some_and(|picks| picks.iter().any(|it| it.goes_back.is_none())) {
                selected.to_mut().blocked = true;
            } else if picks.is_some_and(|picks| picks.iter().all(|it| it.goes_back == Some(false)))
            {
                selected.to_mut().leave_out(change);
            }
        }
        selected
    }

    /// Whether there is nothing to ask the user about. A rewind always hands the prompt back.
    pub fn has_nothing_to_do(&self) -> bool {
        let plan = self.plan();
        self.rewind().is_none() && plan.is_empty() && plan.conflicts.is_empty()
    }

    /// Whether no consent would let the plan be carried out.
    pub fn is_impossible(&self) -> bool {
        let plan = self.selected_plan();
        plan.blocked || plan.refusal().is_some()
    }

    /// Says why [`Self::carry_out`] would refuse now, so that the user need not be asked in vain.
    pub fn objection(&self, workspace: &Workspace, consent: Consent) -> Option<Objection> {
        let mut plan = self.selected_plan();
        if plan.doubtful && consent != Consent::Plan {
            plan.to_mut().doubtful = false;
        }
        let cause = workspace.check_plan(&plan, consent == Consent::Forced).err()?;
        let overruled_by = match cause.kind() {
            // `carry_out` answers a stale plan with a new one.
            ErrorKind::Stale => return None,
            _ if self.is_impossible() || consent == Consent::Forced => None,
            ErrorKind::Refused if plan.doubtful => Some(Consent::DespiteDoubt),
            ErrorKind::Refused => Some(Consent::Forced),
            _ => None,
        };
        Some(Objection { cause, overruled_by })
    }

    pub fn needs_summary(&self) -> bool {
        self.rewind_mode().is_some_and(Mode::summarizes)
    }

    /// Asks a model for the summary, if the proposal needs one. Setting `stop` gives up.
    pub fn summarize(
        &self,
        workspace: &Workspace,
        stop: &AtomicBool,
    ) -> Result<Option<Summarized>> {
        let (Some(rewind), Some(request)) = (self.rewind(), self.request.as_rewind()) else {
            return Ok(None);
        };
        Ok(rewind.summarize(workspace, request.instructions.as_deref(), stop)?)
    }

    /// Makes the whole change, or none of it. `summary` is what [`Self::summarize`] returned.
    pub fn carry_out(
        mut self,
        workspace: &Workspace,
        consent: Consent,
        summary: Option<Summarized>,
    ) -> Result<Outcome> {
        backturn_sys::signal::hold_termination();
        log::debug!("carrying out the plan, with consent {consent:?}");
        match self.apply(workspace, consent, summary) {
            Ok(completed) => {
                log::debug!("the plan was carried out");
                Ok(Outcome::Completed(Box::new(completed)))
            }
            Err(cause) if cause.kind() == ErrorKind::Stale => {
                log::debug!("the plan is stale: {cause}");
                let new = self.revise(workspace, self.request.clone()).map_err(|failure| {
                    failure.with_details([format!("Nothing was changed, since {cause}.")])
                })?;
                Ok(Outcome::Stale { cause, new: Box::new(new) })
            }
            Err(cause) => Err(cause.into()),
        }
    }

    fn apply(
        &mut self,
        workspace: &Workspace,
        consent: Consent,
        summary: Option<Summarized>,
    ) -> backturn_core::Result<Completed> {
        let mut plan = self.narrowed_plan(workspace)?;
        // The engine's `force` also overrules a running tool, which a yes to a doubt must not do.
        if consent != Consent::Plan {
            plan.doubtful = false;
        }
        let force = consent == Consent::Forced;
        let mode = self.rewind_mode();

        let Work::Rewind(rewind) = &mut self.work else {
            let applied = workspace.apply(&plan, force)?;
            // Redoing a rewind returns to the conversation that the rewind left.
            let continuation = match plan.continues_in() {
                Some(session) => Some(continuation_in(workspace, session)?),
                None => None,
            };
            return Ok(Completed {
                plan,
                applied,
                mode,
                continuation,
                summary: None,
                prompt: None,
            });
        };
        rewind.plan = plan.clone();
        let rewound = rewind.carry_out(workspace, summary, force)?;
        let keeps_prompt = mode == Some(Mode::SummarizeBefore);
        Ok(Completed {
            plan,
            applied: rewound.applied,
            mode,
            continuation: Some(Continuation { session: rewound.session, agent: rewound.agent }),
            summary: rewound.summarized,
            prompt: (!keeps_prompt).then(|| rewind.point.prompt.clone()),
        })
    }
}

fn continuation_in(workspace: &Workspace, session: &str) -> backturn_core::Result<Continuation> {
    let agent = workspace.conversation(Some(session))?.agent;
    Ok(Continuation { session: session.to_owned(), agent: agent.as_deref().and_then(Agent::named) })
}
