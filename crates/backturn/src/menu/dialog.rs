//! What opens over the list: choices, a line to type, a plan to review, or a notice.

use backturn_agents::{Mode, Rewind};
use backturn_core::{EntryKind, Files, UndoOptions};
use ratatui::{
    Frame,
    crossterm::event::{KeyCode, KeyEvent, KeyModifiers},
    layout::{Constraint, Rect},
    style::Stylize,
    text::{Line, Span},
    widgets::{Clear, Padding, Paragraph},
};

use super::{
    Menu, Next,
    draw::{frame_of, safe},
    review::{Job, Review},
    screen::Screen,
};
use crate::{
    failure::Result,
    render,
    request::{Request, Verb},
};

const WIDTH: u16 = 76;

const HELP: &str = "\
↑ ↓ j k     move; PgUp, PgDn, Home and End go further
→ ← Space   unfold a turn into its steps, and fold it
Tab d, u    scroll the diff by a page; J K by a line; < > to its ends
Enter       go back to before this prompt, or to this point
/           search prompts, labels and edited paths
l           label this point
r           revert this one turn or step, and keep all later work
R           redo: take back the last undo, revert, restore or rewind
s           switch session
Esc q       close";

const REWINDS: [(Mode, &str); 5] = [
    (Mode::Both, "Restore code and conversation"),
    (Mode::Conversation, "Restore conversation only"),
    (Mode::Code, "Restore code only"),
    (Mode::Summarize, "Summarize from here"),
    (Mode::SummarizeBefore, "Summarize up to here"),
];

pub(super) enum Dialog {
    Notice(&'static str, Vec<String>),
    Choices { title: String, choices: Vec<Choice>, selected: usize },
    Typing(Purpose, String),
    Review(Box<Review>),
}

pub(super) enum Purpose {
    Search,
    Label(String),
    Instructions(String, Mode),
}

pub(super) struct Choice {
    words: String,
    /// What it does, or why it cannot.
    action: std::result::Result<Action, String>,
}

enum Action {
    Rewind(String, Mode),
    Request(Request),
    Show(String),
    Cancel,
}

impl Menu<'_> {
    pub(super) fn dialog_for(
        &mut self,
        key: KeyCode,
        screen: &mut Screen,
    ) -> Result<Option<Dialog>> {
        let selected = self.list.selected().map(|row| (&self.list.entries[row.entry], row.step));
        let point = selected.and_then(|(entry, step)| match (entry.turn, step) {
            (Some(turn), Some(step)) => Some(format!("{}/{turn}.{step}", entry.session)),
            (Some(turn), None) => Some(format!("{}/{turn}", entry.session)),
            (None, _) => entry.id.map(|id| id.to_string()),
        });
        let is_turn = selected.is_some_and(|(entry, _)| entry.kind == EntryKind::Turn);
        Ok(Some(match (key, point) {
            (KeyCode::Char('?'), _) => {
                Dialog::Notice("Keys", HELP.lines().map(String::from).collect())
            }
            (KeyCode::Char('/'), _) => Dialog::Typing(Purpose::Search, self.list.search.clone()),
            (KeyCode::Char('s'), _) => self.sessions()?,
            (KeyCode::Char('R'), _) => {
                self.review(Job::Request(Request::new(Verb::Redo, String::new())), screen)?
            }
            (KeyCode::Char('l'), point) => {
                Dialog::Typing(Purpose::Label(point.unwrap_or("now".to_owned())), String::new())
            }
            (KeyCode::Char('r'), Some(point)) if is_turn => {
                self.review(Job::Request(Request::new(Verb::Revert, point)), screen)?
            }
            (KeyCode::Enter, Some(point))
                if is_turn && selected.is_some_and(|(_, step)| step.is_none()) =>
            {
                self.rewinds(point, screen)?
            }
            (KeyCode::Enter, Some(point)) => {
                let choice = |words: &str, verb| Choice {
                    words: words.to_owned(),
                    action: Ok(Action::Request(Request::new(verb, point.clone()))),
                };
                let revert = is_turn
                    .then(|| choice("Revert this step, and keep all later work", Verb::Revert));
                choices(
                    "Go back".to_owned(),
                    revert
                        .into_iter()
                        .chain([choice("Restore all files to just after this", Verb::Restore)]),
                )
            }
            _ => return Ok(None),
        }))
    }

    fn rewinds(&mut self, turn: String, screen: &mut Screen) -> Result<Dialog> {
        self.busy(screen, "Looking at the conversation…")?;
        let point = self.workspace.rewind_point(&turn)?;
        let why_no_code =
            match self.workspace.plan_rewind(&point, Files::Undo(UndoOptions::default())) {
                Ok(plan)
                    if plan.changes.len()
                        + plan.conflicts.len()
                        + plan.unclear.len()
                        + plan.skipped.len()
                        > 0 =>
                {
                    None
                }
                Ok(plan) => Some(
                    render::changes::losses(&plan.lost)
                        .unwrap_or("the agent has changed no files since".to_owned()),
                ),
                Err(cause) => Some(cause.to_string()),
            };
        let checks = Rewind::check(self.workspace, &point, &REWINDS.map(|(mode, _)| mode));
        let offered = REWINDS.into_iter().zip(checks).map(|((mode, words), check)| {
            let action = match (check, &why_no_code) {
                (Err(cause), _) => Err(cause.to_string()),
                (_, Some(why)) if mode.changes_files() => Err(why.clone()),
                _ => Ok(Action::Rewind(turn.clone(), mode)),
            };
            Choice { words: words.to_owned(), action }
        });
        Ok(choices(
            format!("Before turn {}: {}", point.turn, render::headline(&point.prompt, 48)),
            offered,
        ))
    }

    fn sessions(&self) -> Result<Dialog> {
        let sessions = self.workspace.sessions()?.into_iter().rev().map(|session| {
            let (time, agent) =
                (render::time(session.last_used), session.agent.unwrap_or_default());
            let prompt = render::headline(&session.first_prompt.unwrap_or_default(), 22);
            Choice {
                words: format!(
                    "{:8.8} {time} {agent:8.8} {:>9} {prompt}",
                    session.id,
                    render::count(session.turns, "turn")
                ),
                action: Ok(Action::Show(session.id)),
            }
        });
        Ok(choices("Sessions".to_owned(), sessions))
    }

    /// Acts on a key, and puts back the dialog or the next one unless it closes.
    pub(super) fn answer(
        &mut self,
        dialog: Dialog,
        key: KeyEvent,
        screen: &mut Screen,
    ) -> Result<Option<Next>> {
        self.dialog = match (dialog, key.code) {
            (Dialog::Typing(Purpose::Search, _), KeyCode::Esc) => {
                self.list.search_for(String::new());
                None
            }
            (Dialog::Notice(..), _) | (_, KeyCode::Esc) => None,
            (Dialog::Review(review), _) => return self.answer_review(*review, key, screen),
            (Dialog::Typing(purpose, text), KeyCode::Enter) => match purpose {
                Purpose::Label(point) if !text.is_empty() => {
                    self.workspace.label(&point, &text)?;
                    return Ok(Some(Next::Done(format!("Labelled it \"{text}\"."), false)));
                }
                Purpose::Instructions(turn, mode) => Some(self.review(
                    Job::Rewind(turn, mode, Some(text).filter(|text| !text.is_empty())),
                    screen,
                )?),
                _ => None,
            },
            (Dialog::Typing(purpose, mut text), code) => {
                match code {
                    KeyCode::Char('u') if key.modifiers == KeyModifiers::CONTROL => text.clear(),
                    KeyCode::Char(c) if !key.modifiers.contains(KeyModifiers::CONTROL) => {
                        text.push(c)
                    }
                    KeyCode::Backspace => drop(text.pop()),
                    _ => {}
                }
                if matches!(purpose, Purpose::Search) {
                    self.list.search_for(text.clone());
                }
                Some(Dialog::Typing(purpose, text))
            }
            (Dialog::Choices { title, mut choices, selected }, code) => {
                let usable =
                    |index: &usize| choices.get(*index).is_some_and(|choice| choice.action.is_ok());
                let (selected, is_chosen) = match code {
                    KeyCode::Up | KeyCode::Char('k') => {
                        ((0..selected).rfind(usable).unwrap_or(selected), false)
                    }
                    KeyCode::Down | KeyCode::Char('j') => {
                        ((selected + 1..choices.len()).find(usable).unwrap_or(selected), false)
                    }
                    KeyCode::Char(digit @ '1'..='9') => Some(digit as usize - '1' as usize)
                        .filter(usable)
                        .map_or((selected, false), |index| (index, true)),
                    code => (selected, code == KeyCode::Enter),
                };
                match is_chosen.then(|| choices.swap_remove(selected).action) {
                    None => Some(Dialog::Choices { title, choices, selected }),
                    Some(Ok(Action::Show(session))) => return Ok(Some(Next::Show(session))),
                    Some(Ok(Action::Rewind(turn, mode))) if mode.summarizes() => {
                        Some(Dialog::Typing(Purpose::Instructions(turn, mode), String::new()))
                    }
                    Some(Ok(Action::Rewind(turn, mode))) => {
                        Some(self.review(Job::Rewind(turn, mode, None), screen)?)
                    }
                    Some(Ok(Action::Request(request))) => {
                        Some(self.review(Job::Request(request), screen)?)
                    }
                    Some(Ok(Action::Cancel) | Err(_)) => None,
                }
            }
        };
        Ok(None)
    }
}

fn choices(title: String, offered: impl Iterator<Item = Choice>) -> Dialog {
    let choices: Vec<Choice> = offered
        .chain([Choice { words: "Cancel".to_owned(), action: Ok(Action::Cancel) }])
        .collect();
    Dialog::Choices {
        title,
        selected: choices.iter().position(|choice| choice.action.is_ok()).unwrap_or(0),
        choices,
    }
}

/// Breaks `text` into lines of at most `width` cells, between words where it can.
pub(super) fn wrap(text: &str, width: usize) -> Vec<String> {
    let cells = |text: &str| Span::raw(text).width();
    let mut lines = vec![String::new()];
    for word in text.split_inclusive(' ') {
        let pieces =
            if cells(word) > width { word.split_inclusive(|_| true).collect() } else { vec![word] };
        for piece in pieces {
            match lines.last_mut().filter(|line| cells(line) + cells(piece.trim_end()) <= width) {
                Some(line) => *line += piece,
                None => lines.push(piece.to_owned()),
            }
        }
    }
    lines
}

impl Dialog {
    /// `bottom` is the line of the keys.
    pub(super) fn draw(&self, frame: &mut Frame<'_>, bottom: Rect) {
        let outer = WIDTH.min(frame.area().width);
        let width = usize::from(outer.saturating_sub(4));
        let (title, lines, focus, keys): (&str, Vec<Line<'_>>, usize, String) = match self {
            Self::Typing(Purpose::Search, text) => {
                frame.render_widget(Clear, bottom);
                return frame.render_widget(
                    Line::from(vec![safe(format!(" /{text}")).into(), " ".reversed()]),
                    bottom,
                );
            }
            Self::Typing(purpose, text) => {
                let mut lines: Vec<Line<'_>> = wrap(&safe(text), width.saturating_sub(1))
                    .into_iter()
                    .map(Line::from)
                    .collect();
                lines.last_mut().into_iter().for_each(|line| line.push_span(" ".reversed()));
                let title = if matches!(purpose, Purpose::Label(_)) {
                    "Label"
                } else {
                    "What should the summary keep? (optional)"
                };
                (title, lines, usize::MAX, "Enter go on   Esc cancel".to_owned())
            }
            Self::Notice(title, lines) => (
                title,
                lines.iter().flat_map(|line| wrap(&safe(line), width)).map(Line::from).collect(),
                0,
                "any key closes this".to_owned(),
            ),
            Self::Choices { title, choices, selected } => {
                let (mut lines, mut focus) = (Vec::new(), 0);
                for (index, Choice { words, action }) in choices.iter().enumerate() {
                    let text = safe(format!(
                        "{} {}. {words}",
                        if index == *selected { '❯' } else { ' ' },
                        index + 1
                    ));
                    if index == *selected {
                        focus = lines.len();
                    }
                    lines.push(Line::from(match action {
                        Err(_) => text.dim(),
                        Ok(_) if index == *selected => text.cyan().bold(),
                        Ok(_) => text.into(),
                    }));
                    let reason = action
                        .as_ref()
                        .err()
                        .into_iter()
                        .flat_map(|why| wrap(&safe(why), width.saturating_sub(5)));
                    lines.extend(
                        reason
                            .take(2)
                            .map(|line| Line::from(format!("     {line}").dim().italic())),
                    );
                }
                (title, lines, focus, "Enter choose   Esc back".to_owned())
            }
            Self::Review(review) => {
                let (lines, focus) = review.lines(width, frame.area().height.into());
                ("The plan", lines, focus, review.keys())
            }
        };
        let height = u16::try_from(lines.len() + 2)
            .unwrap_or(u16::MAX)
            .min(frame.area().height.saturating_sub(1));
        let area = frame.area().centered(Constraint::Length(outer), Constraint::Length(height));
        let top = focus
            .min(lines.len().saturating_sub(1))
            .saturating_sub(usize::from(height.saturating_sub(3)));
        frame.render_widget(Clear, area);
        frame.render_widget(
            Paragraph::new(lines[top..].to_vec())
                .block(frame_of(title).padding(Padding::horizontal(1))),
            area,
        );
        frame.render_widget(Clear, bottom);
        frame.render_widget(format!(" {keys}").dim(), bottom);
    }
}
