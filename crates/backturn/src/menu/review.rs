//! A plan before it is carried out: files can be unticked, and conflicts decided.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use backturn_agents::{Agent, Mode, Rewind, Summarized};
use backturn_core::{ErrorKind, Files, Plan, RelPath};
use ratatui::{
    crossterm::event::{KeyCode, KeyEvent},
    style::Stylize,
    text::{Line, Span},
};

use super::{
    Menu, Next, Switch,
    dialog::{Dialog, wrap},
    draw::{file_line, safe},
    screen::Screen,
};
use crate::{
    child,
    commands::rewind::summary_notice,
    failure::Result,
    render,
    request::{Choice, Request, Verb, undo_options},
};

#[derive(Clone)]
pub(super) enum Job {
    /// With what a summary should keep.
    Rewind(String, Mode, Option<String>),
    Request(Request),
}

#[derive(Clone, Default)]
struct Decisions {
    on_conflict: Option<Choice>,
    unclear: bool,
    exact: bool,
    unticked: HashSet<RelPath>,
}

pub(super) struct Review {
    job: Job,
    decisions: Decisions,
    plan: Plan,
    rewind: Option<Rewind>,
    cursor: usize,
    /// Why the last yes was not enough.
    objection: Option<String>,
    /// The next one overrules that.
    force: bool,
}

impl Menu<'_> {
    pub(super) fn review(&mut self, job: Job, screen: &mut Screen) -> Result<Dialog> {
        let review = self.plan(job, Decisions::default(), screen)?;
        if review.plan.is_empty() && review.plan.conflicts.is_empty() && review.rewind.is_none() {
            return Ok(Dialog::Notice(
                "Nothing to do",
                vec![format!("The {} would change nothing.", review.plan.summary)],
            ));
        }
        Ok(Dialog::Review(review.into()))
    }

    fn plan(&mut self, job: Job, decisions: Decisions, screen: &mut Screen) -> Result<Review> {
        self.busy(screen, "Making the plan…")?;
        let Decisions { on_conflict, unclear, exact, .. } = decisions;
        let (plan, rewind) = match &job {
            Job::Request(request) => {
                (Request { on_conflict, unclear, ..request.clone() }.plan(self.workspace)?, None)
            }
            Job::Rewind(turn, mode, _) => {
                let files = if exact {
                    Files::Exact
                } else {
                    Files::Undo(undo_options(on_conflict, unclear))
                };
                let rewind = Rewind::plan(self.workspace, turn, *mode, files)?;
                (rewind.plan.clone(), Some(rewind))
            }
        };
        Ok(Review { job, decisions, plan, rewind, cursor: 0, objection: None, force: false })
    }

    pub(super) fn answer_review(
        &mut self,
        mut review: Review,
        key: KeyEvent,
        screen: &mut Screen,
    ) -> Result<Option<Next>> {
        let (last, mut decisions) =
            (review.plan.changes.len().saturating_sub(1), review.decisions.clone());
        let mut replans = true;
        match key.code {
            KeyCode::Char('c') if !review.plan.conflicts.is_empty() => {
                decisions.on_conflict = Some(match decisions.on_conflict {
                    Some(Choice::Keep) => Choice::Revert,
                    Some(Choice::Revert) => Choice::Markers,
                    _ => Choice::Keep,
                });
            }
            KeyCode::Char('u') if review.has_unclear() => decisions.unclear ^= true,
            KeyCode::Char('x') if review.can_be_exact() => decisions.exact ^= true,
            KeyCode::Enter if !review.plan.blocked => return self.carry_out(review, screen),
            KeyCode::Char('q') => return Ok(None),
            code => {
                replans = false;
                match (code, review.plan.changes.get(review.cursor)) {
                    (KeyCode::Up | KeyCode::Char('k'), _) => {
                        review.cursor = review.cursor.saturating_sub(1)
                    }
                    (KeyCode::Down | KeyCode::Char('j'), _) => {
                        review.cursor = (review.cursor + 1).min(last)
                    }
                    (KeyCode::Char(' '), Some(change))
                        if !review.decisions.unticked.remove(&change.path) =>
                    {
                        review.decisions.unticked.insert(change.path.clone());
                    }
                    _ => {}
                }
            }
        }
        let review = if replans { self.plan(review.job, decisions, screen)? } else { review };
        self.dialog = Some(Dialog::Review(review.into()));
        Ok(None)
    }

    fn carry_out(&mut self, mut review: Review, screen: &mut Screen) -> Result<Option<Next>> {
        let (workspace, plan) = (self.workspace, review.ticked());
        if plan.is_empty() && review.rewind.is_none() {
            return Ok(Some(Next::Done("Nothing was changed.".to_owned(), false)));
        }
        if let Some(refusal) = plan.refusal() {
            review.objection = Some(refusal.to_string());
            self.dialog = Some(Dialog::Review(review.into()));
            return Ok(None);
        }
        if let Err(cause) = workspace.check_plan(&plan, review.force) {
            review.force = cause.kind() == ErrorKind::Refused;
            review.objection = Some(format!("{cause}. Enter goes ahead all the same."));
            self.dialog = Some(Dialog::Review(review.into()));
            return Ok(None);
        }
        let rewinds_conversation =
            matches!(review.job, Job::Rewind(_, mode, _) if mode != Mode::Code);
        let done = render::plan::verdict_with_name(&plan, rewinds_conversation);
        let outcome = match (review.rewind.take(), &review.job) {
            (Some(mut rewind), Job::Rewind(_, mode, keep)) => {
                rewind.plan = plan;
                let summarized =
                    self.summarize(&rewind, keep.as_deref(), mode.summarizes(), screen)?;
                self.busy(screen, "Going back…")?;
                rewind.carry_out(workspace, summarized, review.force).map(|rewound| {
                    let sizes = rewound.summarized.map(|summary| {
                        format!(
                            " It had {} characters, and now has {}.",
                            summary.before, summary.after
                        )
                    });
                    let prompt = (*mode != Mode::SummarizeBefore).then_some(rewind.point.prompt);
                    match mode {
                        Mode::Code => Next::Done(done, true),
                        _ => Next::Switch(
                            done + &sizes.unwrap_or_default(),
                            Switch { session: rewound.session, agent: rewound.agent, prompt },
                        ),
                    }
                })
            }
            _ => workspace.apply(&plan, review.force).and_then(|_| {
                let Some(session) = plan.continues_in() else { return Ok(Next::Done(done, false)) };
                let agent =
                    workspace.conversation(Some(session))?.agent.as_deref().and_then(Agent::named);
                Ok(Next::Switch(done, Switch { session: session.to_owned(), agent, prompt: None }))
            }),
        };
        match outcome {
            Err(cause) if cause.kind() == ErrorKind::Stale => {
                let anew = self.plan(review.job, review.decisions, screen)?;
                self.dialog = Some(Dialog::Review(
                    Review { objection: Some(format!("{cause}. This is the new plan.")), ..anew }
                        .into(),
                ));
                Ok(None)
            }
            outcome => Ok(Some(outcome?)),
        }
    }

    /// Waits for the model, while Esc can still give up.
    fn summarize(
        &mut self,
        rewind: &Rewind,
        keep: Option<&str>,
        is_needed: bool,
        screen: &mut Screen,
    ) -> Result<Option<Summarized>> {
        let (workspace, stop) = (self.workspace, AtomicBool::new(false));
        std::thread::scope(|scope| {
            let asking = scope.spawn(|| rewind.summarize(workspace, keep, &stop));
            while is_needed && !asking.is_finished() {
                let input = self
                    .busy(screen, "Waiting for the summary…   Esc gives up")
                    .and_then(|()| screen.next_input());
                let gives_up = input.map_or(true, |input| {
                    input
                        .and_then(|input| input.as_key_press_event())
                        .is_some_and(|key| matches!(key.code, KeyCode::Esc | KeyCode::Char('c')))
                });
                stop.fetch_or(gives_up || child::hold_signals().load(Relaxed), Relaxed);
            }
            Ok(asking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
        })
    }
}

impl Review {
    fn has_unclear(&self) -> bool {
        let is_redo = matches!(&self.job, Job::Request(request) if request.action == Verb::Redo);
        !is_redo && (self.decisions.unclear || !self.plan.unclear.is_empty())
    }

    fn can_be_exact(&self) -> bool {
        matches!(self.job, Job::Rewind(_, mode, _) if mode.changes_files())
    }

    /// The plan without the unticked files.
    fn ticked(&self) -> Plan {
        let mut plan = self.plan.clone();
        self.plan
            .changes
            .iter()
            .filter(|change| self.decisions.unticked.contains(&change.path))
            .for_each(|change| plan.leave_out(change));
        plan
    }

    pub(super) fn keys(&self) -> String {
        let keys = [
            (!self.plan.blocked, "Enter go ahead"),
            (!self.plan.changes.is_empty(), "Space tick"),
            (!self.plan.conflicts.is_empty(), "c conflicts"),
            (self.has_unclear(), "u unclear"),
            (self.can_be_exact(), "x exact"),
            (true, "Esc cancel"),
        ];
        keys.iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, words)| *words)
            .collect::<Vec<_>>()
            .join("   ")
    }

    /// The lines, with no more files than fit in `height`, and the one that must be in view.
    pub(super) fn lines(&self, width: usize, height: usize) -> (Vec<Line<'static>>, usize) {
        let (plan, mut head) = (&self.plan, Vec::new());
        let mut say = |text: String, style: fn(Span<'static>) -> Span<'static>| {
            head.extend(
                wrap(&safe(text), width)
                    .into_iter()
                    .take(3)
                    .map(|line| Line::from(style(line.into()))),
            );
        };
        let names =
            |names: &mut dyn Iterator<Item = String>| names.take(20).collect::<Vec<_>>().join(", ");
        say(render::plan::title(plan), Stylize::bold);
        if let Some(lost) = render::changes::losses(&plan.lost) {
            say(lost, Stylize::red);
        }
        self.objection.iter().for_each(|objection| say(objection.clone(), Stylize::red));
        if let Job::Rewind(_, mode, _) = self.job {
            say(render::plan::conversation_half(mode).to_owned(), Stylize::dim);
        }
        if let Some(destination) = self.rewind.as_ref().and_then(Rewind::summary_destination) {
            say(summary_notice(destination), Stylize::yellow);
        }
        if self.decisions.exact {
            say("Exactly that state: your own edits go back too.".to_owned(), Stylize::yellow);
        }
        if !plan.conflicts.is_empty() {
            say(
                format!(
                    "Conflicts: {}",
                    names(&mut plan.conflicts.iter().map(render::plan::conflict))
                ),
                Stylize::red,
            );
            let decided = match self.decisions.on_conflict {
                None => "Press c to decide them.",
                Some(Choice::Keep) => {
                    "There, what is in the file now stays. Press c for another way."
                }
                Some(Choice::Revert) => {
                    "There, the change goes back anyway. Press c for another way."
                }
                Some(Choice::Markers) => {
                    "There, both are written between markers. Press c for another way."
                }
            };
            say(decided.to_owned(), Stylize::yellow);
        }
        let lists = [
            (
                "Later changes that are kept",
                names(&mut plan.kept.iter().map(|kept| kept.path.to_string())),
            ),
            (
                "Kept, since it is unclear whose they are",
                names(&mut plan.unclear.iter().map(ToString::to_string)),
            ),
            (
                "Left alone, since no checkpoint holds them",
                names(&mut plan.left.iter().map(|left| left.path.to_string())),
            ),
        ];
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .for_each(|(words, list)| say(format!("{words}: {list}"), Stylize::magenta));
        for skipped in plan.skipped.iter().take(3) {
            say(format!("{} stays: {}", skipped.path, skipped.describe()), Stylize::yellow);
        }
        if let Some(removed) = render::changes::regenerable(&plan.regenerable) {
            say(format!("Note: {removed}"), Stylize::yellow);
        }
        plan.warnings.iter().for_each(|warning| say(format!("Note: {warning}"), Stylize::yellow));

        let going: HashSet<RelPath> =
            self.ticked().changes.into_iter().map(|change| change.path).collect();
        head.extend([
            Line::default(),
            Line::from(format!(
                "{} of {} will change",
                going.len(),
                render::count(plan.changes.len(), "file")
            )),
        ]);
        if plan.changes.is_empty() {
            head.pop();
            head.push("No file changes.".into());
        }
        let room = height.saturating_sub(head.len() + 3).max(1);
        let top = (self.cursor + 1).saturating_sub(room);
        let focus = head.len() + self.cursor - top;
        head.extend(plan.changes.iter().enumerate().skip(top).take(room).map(|(index, change)| {
            let marks = format!(
                "{} [{}] ",
                if index == self.cursor { '❯' } else { ' ' },
                if going.contains(&change.path) { 'x' } else { ' ' }
            );
            [marks.cyan()].into_iter().chain(file_line(change).spans).collect::<Line<'_>>()
        }));
        (head, focus)
    }
}
