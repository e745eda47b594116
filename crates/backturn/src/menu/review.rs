//! The menu's front end to `go_back`: a proposal, in which the user can untick files and hunks, and
//! decide conflicts, before going ahead.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use backturn_agents::{Mode, Summarized};
use backturn_core::RelPath;
use ratatui::{
    crossterm::event::{KeyCode, KeyEvent},
    style::{Style, Stylize},
    text::Line,
};

use super::{
    Menu, Next, Switch,
    dialog::Dialog,
    draw_dialog::Content,
    hunk_view,
    screen::Screen,
    text::{file_line, paragraph},
};
use crate::{
    failure::Result,
    go_back::{
        Action, Completed, ConflictChoice, Consent, FrontEnd, GitChoice, Outcome, Proposal, Request,
    },
    render,
};

/// A remark above the files is cut to this many lines.
const MAX_REMARK_LINES: usize = 3;

pub(super) struct Review {
    proposal: Proposal,
    /// The index of the change that the cursor is on.
    cursor: usize,
    /// The hunk that is shown in place of the plan.
    open_hunk: Option<OpenHunk>,
    /// What the next Enter agrees to. It grows with each objection that the user is shown.
    consent: Consent,
    /// Why the last Enter did not go ahead.
    objection: Option<String>,
}

#[derive(Clone, Copy)]
struct OpenHunk {
    /// Its index among the proposal's picks.
    index: usize,
    /// The index of its first line on the screen.
    top: usize,
}

impl Menu<'_> {
    /// Plans `request`, and returns the dialog that shows the plan.
    pub(super) fn review(&mut self, request: Request, screen: &mut Screen) -> Result<Dialog> {
        self.show_busy(screen, "Making the plan…")?;
        let proposal = Proposal::new(self.workspace, request, FrontEnd::Menu)?;
        if !proposal.has_nothing_to_do() || proposal.plan().git.is_some() {
            return Ok(Dialog::Review(Review::new(proposal)));
        }
        let plan = proposal.plan();
        let mut lines = Vec::new();
        if let Some(lost) = render::changes::losses(&plan.lost) {
            lines.push(lost);
        }
        lines.push(format!("The {} would change nothing.", plan.summary));
        lines.extend(plan.warnings.iter().map(|warning| format!("Note: {warning}")));
        Ok(Dialog::Notice { title: "Nothing to do", lines })
    }

    pub(super) fn handle_review_key(
        &mut self,
        mut review: Box<Review>,
        key: KeyEvent,
        screen: &mut Screen,
    ) -> Result<Option<Next>> {
        if let Some(open) = review.open_hunk {
            review.open_hunk = review.handle_hunk_key(open, key.code);
            self.dialog = Some(Dialog::Review(review));
            return Ok(None);
        }
        let plan = review.proposal.plan();
        match key.code {
            KeyCode::Enter if !review.is_blocked() => return self.go_ahead(review, screen),
            KeyCode::Enter if !plan.blocked || review.proposal.has_separate_conflicts() => {
                review.proposal.split_into_hunks(self.workspace)?;
                review.cursor = 0;
                review.open_hunk = review.next_undecided();
            }
            KeyCode::Right | KeyCode::Tab | KeyCode::Char('d') => {
                let path = plan.changes.get(review.cursor).map(|change| change.path.clone());
                let (plan, picks) = review.proposal.split_into_hunks(self.workspace)?;
                let file = plan.changes.iter().position(|it| Some(&it.path) == path.as_ref());
                review.cursor = file.unwrap_or(0);
                let index = picks.0.iter().position(|pick| pick.file == file.unwrap_or(0));
                review.open_hunk = index.map(|index| OpenHunk { index, top: 0 });
            }
            KeyCode::Esc | KeyCode::Char('q') => return Ok(None),
            KeyCode::Up | KeyCode::Char('k') => review.cursor = review.cursor.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => {
                review.cursor = (review.cursor + 1).min(plan.changes.len().saturating_sub(1));
            }
            KeyCode::Char(' ') => review.toggle_tick(),
            KeyCode::Char(letter) => {
                if let Some(request) = review.request_changed_by(letter) {
                    self.show_busy(screen, "Making the plan…")?;
                    review = Review::new(review.proposal.revise(self.workspace, request)?);
                }
            }
            _ => {}
        }
        self.dialog = Some(Dialog::Review(review));
        Ok(None)
    }

    fn go_ahead(&mut self, mut review: Box<Review>, screen: &mut Screen) -> Result<Option<Next>> {
        if let Some(objection) = review.proposal.objection(self.workspace, review.consent) {
            let mut text = objection.cause.to_string();
            if let Some(consent) = objection.overruled_by {
                review.consent = consent;
                text += ". Enter goes ahead all the same.";
            }
            review.objection = Some(text);
            self.dialog = Some(Dialog::Review(review));
            return Ok(None);
        }
        let mut summary = None;
        if review.proposal.needs_summary() {
            summary = self.wait_for_summary(&review.proposal, screen)?;
        }
        self.show_busy(screen, "Going back…")?;
        match review.proposal.carry_out(self.workspace, review.consent, summary)? {
            Outcome::Completed(completed) => Ok(Some(next_after(&completed))),
            Outcome::Stale { cause, new } => {
                let mut review = Review::new(*new);
                review.objection = Some(render::plan::stale(&cause));
                self.dialog = Some(Dialog::Review(review));
                Ok(None)
            }
        }
    }

    /// Asks the model on another thread, so that Esc can still give up.
    fn wait_for_summary(
        &mut self,
        proposal: &Proposal,
        screen: &mut Screen,
    ) -> Result<Option<Summarized>> {
        let workspace = self.workspace;
        let stop = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let summarizer = scope.spawn(|| proposal.summarize(workspace, &stop));
            while !summarizer.is_finished() {
                // If the terminal fails, no one is left to wait for the summary.
                if self.user_gives_up(screen).unwrap_or(true) {
                    stop.store(true, Relaxed);
                }
            }
            summarizer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Waits a moment for Esc, Ctrl-C or a signal.
    fn user_gives_up(&mut self, screen: &mut Screen) -> Result<bool> {
        self.show_busy(screen, "Waiting for the summary…   Esc gives up")?;
        let key = screen.next_input()?.and_then(|input| input.as_key_press_event());
        let cancels = key.is_some_and(|key| matches!(key.code, KeyCode::Esc | KeyCode::Char('c')));
        Ok(cancels || backturn_sys::signal::hold_termination().load(Relaxed))
    }
}

fn next_after(completed: &Completed) -> Next {
    let mut message = completed.verdict_with_name();
    if let Some(summary) = &completed.summary {
        message += &format!(" It {}.", render::plan::summary_sizes(summary));
    }
    match completed.new_session() {
        Some(session) => {
            let switch = Switch { to: session.clone(), prompt: completed.prompt.clone() };
            Next::Finish { message, switch: Some(switch) }
        }
        None if completed.is_rewind() => Next::Finish { message, switch: None },
        None => Next::Reload { message },
    }
}

impl Review {
    fn new(proposal: Proposal) -> Box<Self> {
        let (open_hunk, objection) = (None, None);
        Box::new(Self { proposal, cursor: 0, open_hunk, consent: Consent::Plan, objection })
    }

    fn is_blocked(&self) -> bool {
        self.proposal.selected_plan().blocked
    }

    /// The first conflict that is not decided, in a file that is ticked.
    fn next_undecided(&self) -> Option<OpenHunk> {
        let changes = &self.proposal.plan().changes;
        let index = self.proposal.picks.as_ref()?.0.iter().position(|pick| {
            pick.goes_back.is_none() && !self.proposal.excluded.contains(&changes[pick.file].path)
        })?;
        Some(OpenHunk { index, top: 0 })
    }

    /// Returns the hunk that is open after `key`.
    fn handle_hunk_key(&mut self, open: OpenHunk, key: KeyCode) -> Option<OpenHunk> {
        let picks = &mut self.proposal.picks.as_mut()?.0;
        let last = picks.len() - 1;
        let pick = &mut picks[open.index];
        let moved_to = |index: usize| Some(OpenHunk { index: index.min(last), top: 0 });
        self.cursor = pick.file;
        match key {
            KeyCode::Up | KeyCode::Char('k') => moved_to(open.index.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => moved_to(open.index + 1),
            KeyCode::Char('K') | KeyCode::PageUp => {
                Some(OpenHunk { top: open.top.saturating_sub(5), ..open })
            }
            KeyCode::Char('J') | KeyCode::PageDown => {
                Some(OpenHunk { top: (open.top + 5).min(2 * pick.hunk.text.len()), ..open })
            }
            KeyCode::Char(' ') => {
                pick.goes_back = Some(pick.goes_back == Some(false));
                Some(open)
            }
            KeyCode::Char(answer @ ('y' | 'n')) => {
                pick.goes_back = Some(answer == 'y');
                if pick.is_conflict { self.next_undecided() } else { moved_to(open.index + 1) }
            }
            KeyCode::Esc | KeyCode::Left | KeyCode::Tab | KeyCode::Char('q' | 'd') => None,
            // Enter goes back to the plan only once the conflict is decided.
            KeyCode::Enter if pick.goes_back.is_some() => None,
            _ => Some(open),
        }
    }

    /// The mark of a ticked file: all of it, some of its hunks, or a conflict to decide.
    fn tick_of(&self, file: usize) -> char {
        let picks = self.proposal.picks.as_ref().map_or(&[][..], |picks| picks.of_file(file));
        let has = |choice| picks.iter().any(|pick| pick.goes_back == choice);
        match (has(None), has(Some(false))) {
            (true, _) => '?',
            (_, true) => '-',
            _ => 'x',
        }
    }

    fn toggle_tick(&mut self) {
        let Some(change) = self.proposal.plan().changes.get(self.cursor) else { return };
        let path = change.path.clone();
        if !self.proposal.excluded.remove(&path) {
            self.proposal.excluded.insert(path);
        }
    }

    /// The request with the option that `letter` stands for changed, if that option applies.
    fn request_changed_by(&self, letter: char) -> Option<Request> {
        let mut request = self.proposal.request().clone();
        match (letter, &mut request.action) {
            ('c', _) if !self.proposal.plan().conflicts.is_empty() => {
                request.on_conflict = Some(match request.on_conflict {
                    None | Some(ConflictChoice::Markers) => ConflictChoice::Keep,
                    Some(ConflictChoice::Keep) => ConflictChoice::Revert,
                    Some(ConflictChoice::Revert) => ConflictChoice::Markers,
                });
            }
            ('u', _) if self.has_unclear_changes() => {
                request.include_unclear = !request.include_unclear
            }
            ('g', _) if self.has_git_choice() => {
                let stays = request.git == GitChoice::Stays;
                request.git = if stays { GitChoice::Agreed } else { GitChoice::Stays };
            }
            ('x', Action::Rewind(rewind)) if self.can_be_exact() => rewind.exact = !rewind.exact,
            _ => return None,
        }
        Some(request)
    }

    fn has_unclear_changes(&self) -> bool {
        let request = self.proposal.request();
        !matches!(request.action, Action::Redo)
            && (request.include_unclear || !self.proposal.plan().unclear.is_empty())
    }

    fn has_git_choice(&self) -> bool {
        let (plan, request) = (self.proposal.plan(), self.proposal.request());
        let concerns_git = plan.git.is_some()
            || render::git::leaves_saved_git_data(plan)
            || request.git != GitChoice::Stays;
        concerns_git && !matches!(request.action, Action::Redo)
    }

    fn can_be_exact(&self) -> bool {
        self.proposal.rewind_mode().is_some_and(Mode::changes_files)
    }

    /// The dialog's content, with no more files than fit on a screen of `height` rows.
    pub(super) fn content(&self, width: usize, height: usize) -> Content {
        if let Some((open, picks)) = self.open_hunk.zip(self.proposal.picks.as_ref()) {
            let pick = &picks.0[open.index];
            let change = &self.proposal.plan().changes[pick.file];
            return hunk_view::content(
                change,
                pick,
                (open.index + 1, picks.0.len()),
                open.top,
                width,
            );
        }
        let mut lines = Vec::new();
        for (text, style) in self.remarks() {
            let mut remark = paragraph(text, width, style);
            if remark.len() > MAX_REMARK_LINES {
                remark.truncate(MAX_REMARK_LINES);
                remark[MAX_REMARK_LINES - 1].push_span("…");
            }
            lines.extend(remark);
        }
        lines.push(Line::default());

        let changes = &self.proposal.plan().changes;
        let selected_plan = self.proposal.selected_plan();
        let ticked: HashSet<&RelPath> =
            selected_plan.changes.iter().map(|change| &change.path).collect();
        if changes.is_empty() {
            lines.push("No file changes.".into());
        } else {
            let all = render::count(changes.len(), "file");
            lines.push(format!("{} of {all} will change", ticked.len()).into());
        }
        // The border takes two rows, and the key hints take one.
        let room = height.saturating_sub(lines.len() + 3).max(1);
        let top = (self.cursor + 1).saturating_sub(room);
        let focus = lines.len() + self.cursor - top;
        for (index, change) in changes.iter().enumerate().skip(top).take(room) {
            let pointer = if index == self.cursor { '❯' } else { ' ' };
            let tick = if ticked.contains(&change.path) { self.tick_of(index) } else { ' ' };
            let mut line = Line::from(format!("{pointer} [{tick}] ").cyan());
            line.extend(file_line(change).spans);
            lines.push(line);
        }
        Content { title: "The plan".to_owned(), lines, focus, key_hints: self.key_hints() }
    }

    /// All that the user should read before the list of files, the most important first.
    fn remarks(&self) -> Vec<(String, Style)> {
        let plan = self.proposal.plan();
        let request = self.proposal.request();
        let danger = Style::new().red();
        let caution = Style::new().yellow();

        let mut remarks = vec![(render::plan::title(plan), Style::new().bold())];
        if let Some(lost) = render::changes::losses(&plan.lost) {
            remarks.push((lost, danger));
        }
        if let Some(objection) = &self.objection {
            remarks.push((objection.clone(), danger));
        }
        if let Some(git) = plan.git.as_ref().filter(|git| !git.changes.is_empty()) {
            let changes = render::git::in_one_line(&git.changes);
            if git.is_included {
                remarks.push((format!("In git, these changes are taken back: {changes}"), caution));
            } else {
                let style = if plan.standing_git_losses().is_empty() { caution } else { danger };
                remarks.push((format!("Git stays as it is: {changes}"), style));
                remarks.push((format!("{} Press g.", render::git::QUESTION), caution));
            }
        }
        if let Some(mode) = self.proposal.rewind_mode() {
            let effect = render::plan::effect_on_conversation(mode);
            remarks.push((effect.to_owned(), Style::new().dim()));
        }
        if let Some(destination) = render::plan::summary_destination(&self.proposal) {
            remarks.push((destination, caution));
        }
        if request.as_rewind().is_some_and(|rewind| rewind.exact) {
            let text = "The whole checkpoint is restored, so your own edits go back too.";
            remarks.push((text.to_owned(), caution));
        }
        if !plan.conflicts.is_empty() {
            let conflicts = first_names(&plan.conflicts, render::plan::conflict);
            remarks.push((format!("Conflicts: {conflicts}"), danger));
            let advice = if request.on_conflict.is_none() && !self.is_blocked() {
                "The conflicts are settled as you chose."
            } else if self.can_decide_each_conflict() {
                "Press Enter to decide each conflict, or c to choose for all of them."
            } else {
                describe_choice(request.on_conflict)
            };
            remarks.push((advice.to_owned(), caution));
        }
        let kept = first_names(&render::plan::kept(plan), |kept| kept.path.to_string());
        let unclear = first_names(&plan.unclear, RelPath::to_string);
        let left = first_names(&plan.left, |left| left.path.to_string());
        let (_, outside) = render::changes::split_outside(&plan.changes);
        let outside = first_names(outside, render::changes::name);
        for (heading, names) in [
            ("Outside the workspace", outside),
            ("Later changes that are kept", kept),
            ("Kept, since it is unclear whose they are", unclear),
            ("Left alone, since no checkpoint holds them", left),
        ] {
            if !names.is_empty() {
                remarks.push((format!("{heading}: {names}"), Style::new().magenta()));
            }
        }
        for skipped in plan.skipped.iter().take(3) {
            remarks.push((format!("{} stays: {}", skipped.path, skipped.describe()), caution));
        }
        if let Some(removed) = render::changes::regenerable(&plan.regenerable) {
            remarks.push((format!("Note: {removed}"), caution));
        }
        for warning in &plan.warnings {
            remarks.push((format!("Note: {warning}"), caution));
        }
        remarks
    }

    fn can_decide_each_conflict(&self) -> bool {
        self.is_blocked()
            && (!self.proposal.plan().blocked || self.proposal.has_separate_conflicts())
    }

    fn key_hints(&self) -> String {
        let plan = self.proposal.plan();
        let mut hints = Vec::new();
        for (applies, hint) in [
            (!self.is_blocked(), "Enter go ahead"),
            (self.can_decide_each_conflict(), "Enter decide"),
            (!plan.changes.is_empty(), "Space tick"),
            (!plan.changes.is_empty(), "→ hunks"),
            (!plan.conflicts.is_empty(), "c conflicts"),
            (self.has_unclear_changes(), "u unclear"),
            (self.has_git_choice(), "g git"),
            (self.can_be_exact(), "x exact"),
        ] {
            if applies {
                hints.push(hint);
            }
        }
        hints.push("Esc cancel");
        hints.join("  ")
    }
}

fn first_names<T>(items: &[T], name: impl Fn(&T) -> String) -> String {
    let names: Vec<String> = items.iter().take(render::SHORT_LIST).map(name).collect();
    names.join(", ")
}

fn describe_choice(choice: Option<ConflictChoice>) -> &'static str {
    match choice {
        None => "Press c to choose what happens to the conflicting lines.",
        Some(ConflictChoice::Keep) => {
            "Conflicting lines keep your version. Press c to change this."
        }
        Some(ConflictChoice::Revert) => {
            "In conflicting lines, the change goes back anyway. Press c to change this."
        }
        Some(ConflictChoice::Markers) => {
            "Conflicting lines get both versions, between markers. Press c to change this."
        }
    }
}
