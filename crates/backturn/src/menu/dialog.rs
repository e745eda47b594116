//! The dialogs that open over the list, and what each key does in them.

use backturn_core::{
    EntryKind,
    internal::{ReviewExt, short_session_id},
};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Menu, Next, review::Review, screen::Screen};
use crate::{
    failure::Result,
    go_back::{Action, Request, RewindRequest, rewind_choices},
    render, search,
};

const HELP: &str = "\
↑ ↓ j k     move; PgUp, PgDn, Home and End go further
→ ← Space   unfold a turn into its steps, and fold it
Tab d, u    scroll the diff by a page; J K by a line; < > to its ends
e           list every undo, redo, restore and rewind, or fold them
Enter       go back to before this prompt
/           search prompts and labels; with Enter also paths, globs,
            changed text, since:TIME and at:TIME
x           restore all files exactly to just after this row
l           label this point
r           revert this one turn or step, and keep all later work
R           redo: take back the last undo, revert, restore or rewind
s           switch session
Esc q       close";

pub(super) enum Dialog {
    Notice { title: &'static str, lines: Vec<String> },
    Choices(Choices),
    Input { purpose: InputPurpose, text: String },
    Review(Box<Review>),
}

/// What a line of typed text is for.
pub(super) enum InputPurpose {
    Search,
    Label { point: String },
    SummaryInstructions(RewindRequest),
}

/// A numbered list to choose from. Its last item is always Cancel.
pub(super) struct Choices {
    pub title: String,
    pub items: Vec<Choice>,
    pub selected: usize,
}

pub(super) struct Choice {
    pub label: String,
    pub effect: Effect,
}

/// What choosing an item does.
pub(super) enum Effect {
    GoBack(Action),
    ShowSession(String),
    Cancel,
    /// The item cannot be chosen, for this reason.
    Unavailable(String),
}

impl Choice {
    fn new(label: impl Into<String>, effect: Effect) -> Self {
        Self { label: label.into(), effect }
    }

    fn is_available(&self) -> bool {
        !matches!(self.effect, Effect::Unavailable(_))
    }
}

impl Choices {
    fn dialog(title: impl Into<String>, mut items: Vec<Choice>) -> Dialog {
        items.push(Choice::new("Cancel", Effect::Cancel));
        let selected = items.iter().position(Choice::is_available).unwrap_or(0);
        Dialog::Choices(Self { title: title.into(), items, selected })
    }

    /// Moves the selection. Returns true if the key chooses the item that is then selected.
    fn handle_key(&mut self, key: KeyCode) -> bool {
        let is_available = |index: &usize| self.items.get(*index).is_some_and(Choice::is_available);
        let target = match key {
            KeyCode::Enter => return true,
            KeyCode::Up | KeyCode::Char('k') => (0..self.selected).rfind(is_available),
            KeyCode::Down | KeyCode::Char('j') => {
                (self.selected + 1..self.items.len()).find(is_available)
            }
            KeyCode::Char(digit @ '1'..='9') => {
                Some(digit as usize - '1' as usize).filter(is_available)
            }
            _ => None,
        };
        let Some(target) = target else { return false };
        self.selected = target;
        matches!(key, KeyCode::Char('1'..='9'))
    }
}

/// The selected row, as something to go back to.
struct Selection {
    point: String,
    /// The row is a turn, or one of its steps.
    is_in_turn: bool,
    is_step: bool,
}

impl Menu<'_> {
    /// The dialog that `key` opens from the list, if it opens one.
    pub(super) fn dialog_for(
        &mut self,
        key: KeyCode,
        screen: &mut Screen,
    ) -> Result<Option<Dialog>> {
        let dialog = match (key, self.selection()) {
            (KeyCode::Char('?'), _) => {
                Dialog::Notice { title: "Keys", lines: HELP.lines().map(String::from).collect() }
            }
            (KeyCode::Char('/'), _) => {
                Dialog::Input { purpose: InputPurpose::Search, text: self.list.search.clone() }
            }
            (KeyCode::Char('s'), _) => self.session_choices("Sessions")?,
            (KeyCode::Char('R'), _) => self.review(Request::new(Action::Redo), screen)?,
            (KeyCode::Char('l'), selection) => {
                let point = selection.map_or("now".to_owned(), |selection| selection.point);
                Dialog::Input { purpose: InputPurpose::Label { point }, text: String::new() }
            }
            (KeyCode::Char('r'), Some(selection)) if selection.is_in_turn => {
                let revert = Action::Revert { turn: selection.point, paths: Vec::new() };
                self.review(Request::new(revert), screen)?
            }
            (KeyCode::Enter, Some(selection)) if selection.is_in_turn && !selection.is_step => {
                self.rewind_choices(&selection.point, screen)?
            }
            (KeyCode::Char('x'), Some(selection)) => {
                let restore = Action::Restore { point: selection.point, paths: Vec::new() };
                self.review(Request::new(restore), screen)?
            }
            (KeyCode::Enter, Some(selection)) if selection.is_step => {
                let revert = Action::Revert { turn: selection.point, paths: Vec::new() };
                let label = "Revert this step, and keep all later work";
                Choices::dialog("Go back", vec![Choice::new(label, Effect::GoBack(revert))])
            }
            // The keys that rewind a turn are pressed without looking, so here they change nothing.
            (KeyCode::Enter, Some(_)) => Dialog::Notice {
                title: "This row is no turn",
                lines: vec![
                    "To rewind, choose a turn. To restore all files exactly as they were just after \
                     this row, with your own edits, close this and press x."
                        .to_owned(),
                ],
            },
            _ => return Ok(None),
        };
        Ok(Some(dialog))
    }

    fn selection(&self) -> Option<Selection> {
        let row = self.list.selected().filter(|_| self.list.selected_fold().is_none())?;
        let entry = &self.list.entries[row.entry];
        let point = match (entry.turn, row.step) {
            (Some(turn), Some(step)) => format!("{}/{turn}.{step}", entry.session),
            (Some(turn), None) => format!("{}/{turn}", entry.session),
            (None, _) => entry.id?.to_string(),
        };
        Some(Selection {
            point,
            is_in_turn: entry.kind == EntryKind::Turn,
            is_step: row.step.is_some(),
        })
    }

    fn rewind_choices(&mut self, turn: &str, screen: &mut Screen) -> Result<Dialog> {
        self.show_busy(screen, "Looking at the conversation…")?;
        let point = self.workspace.rewind_point(turn)?;
        let mut items = Vec::new();
        for way in rewind_choices(self.workspace, &point) {
            let effect = match way.obstacle {
                Some(reason) => Effect::Unavailable(reason),
                None => {
                    Effect::GoBack(Action::Rewind(RewindRequest::new(turn.to_owned(), way.mode)))
                }
            };
            items.push(Choice::new(way.label, effect));
        }
        let title = format!("Before turn {}: {}", point.turn, render::headline(&point.prompt, 48));
        Ok(Choices::dialog(title, items))
    }

    pub(super) fn session_choices(&self, title: &str) -> Result<Dialog> {
        let mut items = Vec::new();
        for session in self.workspace.sessions()?.into_iter().rev() {
            let time = render::time(session.last_used);
            let agent = session.agent.as_deref().unwrap_or_default();
            let turns = render::count(session.turns, "turn");
            let (id, title) = (short_session_id(&session.id), render::session_title(&session, 50));
            let label = format!("{id:8} {time} {agent:8.8} {turns:>9} {title}");
            items.push(Choice::new(label, Effect::ShowSession(session.id)));
        }
        Ok(Choices::dialog(title, items))
    }

    /// Acts on a key in `dialog`, which the caller has taken out of `self.dialog`. The dialog is
    /// closed unless this puts it back.
    pub(super) fn handle_dialog_key(
        &mut self,
        dialog: Dialog,
        key: KeyEvent,
        screen: &mut Screen,
    ) -> Result<Option<Next>> {
        match (dialog, key.code) {
            (Dialog::Input { purpose: InputPurpose::Search, .. }, KeyCode::Esc) => {
                self.list.search_for(String::new());
            }
            (Dialog::Review(review), _) => return self.handle_review_key(review, key, screen),
            (Dialog::Notice { .. }, _) | (_, KeyCode::Esc) => {}
            (Dialog::Input { purpose, text }, KeyCode::Enter) => {
                return self.submit_input(purpose, text, screen);
            }
            (Dialog::Input { purpose, mut text }, _) => {
                edit_line(&mut text, key);
                if matches!(purpose, InputPurpose::Search) {
                    self.list.search_for(text.clone());
                }
                self.dialog = Some(Dialog::Input { purpose, text });
            }
            (Dialog::Choices(mut choices), code) => {
                if choices.handle_key(code) {
                    return self.choose(choices.items.swap_remove(choices.selected).effect, screen);
                }
                self.dialog = Some(Dialog::Choices(choices));
            }
        }
        Ok(None)
    }

    fn submit_input(
        &mut self,
        purpose: InputPurpose,
        text: String,
        screen: &mut Screen,
    ) -> Result<Option<Next>> {
        match purpose {
            InputPurpose::Label { point } if !text.is_empty() => {
                self.workspace.label_once(&point, &text)?;
                return Ok(Some(Next::Reload { message: format!("Labelled it \"{text}\".") }));
            }
            InputPurpose::SummaryInstructions(mut rewind) => {
                rewind.instructions = (!text.is_empty()).then_some(text);
                self.dialog = Some(self.review(Request::new(Action::Rewind(rewind)), screen)?);
            }
            InputPurpose::Search if !text.is_empty() => {
                self.show_busy(screen, "Searching the changes…")?;
                let found = search::by_time_or_changes(self.timeline, &text)?;
                self.list.add_matches(found);
            }
            InputPurpose::Label { .. } | InputPurpose::Search => {}
        }
        Ok(None)
    }

    fn choose(&mut self, effect: Effect, screen: &mut Screen) -> Result<Option<Next>> {
        match effect {
            Effect::ShowSession(session) => return Ok(Some(Next::ShowSession(session))),
            Effect::GoBack(Action::Rewind(rewind)) if rewind.mode.summarizes() => {
                let purpose = InputPurpose::SummaryInstructions(rewind);
                self.dialog = Some(Dialog::Input { purpose, text: String::new() });
            }
            Effect::GoBack(action) => {
                self.dialog = Some(self.review(Request::new(action), screen)?)
            }
            Effect::Cancel | Effect::Unavailable(_) => {}
        }
        Ok(None)
    }
}

fn edit_line(text: &mut String, key: KeyEvent) {
    match key.code {
        KeyCode::Char('u') if key.modifiers == KeyModifiers::CONTROL => text.clear(),
        KeyCode::Char(typed) if !key.modifiers.contains(KeyModifiers::CONTROL) => text.push(typed),
        KeyCode::Backspace => {
            text.pop();
        }
        _ => {}
    }
}
