//! The rewind menu. It chooses and shows; the engine plans and applies.

mod dialog;
mod draw;
mod highlight;
mod list;
mod loader;
mod review;
mod screen;

use std::sync::atomic::Ordering::Relaxed;

use backturn_agents::Agent;
use backturn_core::{Timeline, Workspace};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use self::{dialog::Dialog, list::List, loader::Loader, screen::Screen};
use crate::{
    child,
    context::Opener,
    failure::{Failure, Result},
};

/// The conversation to go on in.
pub struct Switch {
    pub session: String,
    pub agent: Option<Agent>,
    /// What to put back into the input box.
    pub prompt: Option<String>,
}

#[derive(Default)]
pub struct Outcome {
    /// What was done, in words.
    pub done: Vec<String>,
    pub switch: Option<Switch>,
}

/// What ends the showing of one timeline.
enum Next {
    Quit,
    /// Something was done; `true` if the menu's job is done with it.
    Done(String, bool),
    Show(String),
    Switch(String, Switch),
}

struct Menu<'a> {
    workspace: &'a Workspace,
    timeline: &'a Timeline<'a>,
    list: List<'a>,
    loader: Loader,
    dialog: Option<Dialog>,
    /// Shown in place of the keys until the next one is pressed.
    status: Option<String>,
}

/// `in_alternate_screen` says that the terminal shows that already, and its caller will repaint it.
pub fn open(
    opener: &Opener,
    mut session: Option<String>,
    color: bool,
    in_alternate_screen: bool,
) -> Result<Outcome> {
    let (mut screen, mut outcome, mut place) = (None, Outcome::default(), None);
    loop {
        let workspace = opener.open(session.as_deref())?.as_bystander();
        let timeline = workspace.timeline(None)?;
        let screen = match &mut screen {
            Some(screen) => screen,
            None => screen.insert(Screen::take(color, in_alternate_screen)?),
        };
        let status = outcome.done.last().cloned();
        let notices = workspace.take_notices();
        let dialog = (!notices.is_empty()).then_some(Dialog::Notice("Note", notices));
        let next = std::thread::scope(|scope| {
            let (list, loader) =
                (List::new(timeline.entries(), place), Loader::start(scope, &workspace, &timeline));
            let mut menu =
                Menu { workspace: &workspace, timeline: &timeline, list, loader, dialog, status };
            let next = menu.run(screen);
            place = menu.list.selected().map(|row| row.entry);
            next
        })?;
        match next {
            Next::Quit => return Ok(outcome),
            Next::Show(other) => (session, place) = (Some(other), None),
            Next::Done(words, is_last) => {
                outcome.done.push(words);
                if is_last {
                    return Ok(outcome);
                }
            }
            Next::Switch(words, switch) => {
                outcome.done.push(words);
                return Ok(Outcome { switch: Some(switch), ..outcome });
            }
        }
    }
}

/// Shows why the menu cannot open, until a key is pressed.
pub fn tell(failure: &Failure, in_alternate_screen: bool) -> Result {
    let (mut screen, notice) =
        (Screen::take(false, in_alternate_screen)?, Dialog::Notice("backturn", failure.lines()));
    while !child::hold_signals().load(Relaxed)
        && !screen.next_input()?.is_some_and(|input| input.is_key_press())
    {
        screen.draw(|frame| {
            notice.draw(frame, frame.area().rows().next_back().unwrap_or_default())
        })?;
    }
    Ok(())
}

impl Menu<'_> {
    fn run(&mut self, screen: &mut Screen) -> Result<Next> {
        let mut is_stale = true;
        while !child::hold_signals().load(Relaxed) {
            // Keys that are waiting come first, so that one held down never lags.
            if (self.loader.collect() | is_stale) && !screen.has_input()? {
                screen.draw(|frame| self.draw(frame))?;
                is_stale = false;
            }
            let Some(input) = screen.next_input()? else { continue };
            is_stale = true;
            let Some(key) = input.as_key_press_event() else { continue };
            self.status = None;
            let next = match self.dialog.take() {
                _ if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL => {
                    Ok(Some(Next::Quit))
                }
                Some(dialog) => self.answer(dialog, key, screen),
                None => self.press(key, screen),
            };
            match next {
                Ok(Some(next)) => return Ok(next),
                Ok(None) => {}
                Err(failure) => {
                    self.dialog = Some(Dialog::Notice("That did not work", failure.lines()))
                }
            }
        }
        Ok(Next::Quit)
    }

    fn press(&mut self, key: KeyEvent, screen: &mut Screen) -> Result<Option<Next>> {
        use KeyCode::*;
        let page = self.list.page as isize;
        match key.code {
            Char('d') | Tab => self.list.scroll_diff(page),
            Char('u') | BackTab => self.list.scroll_diff(-page),
            Char('>') => self.list.scroll_diff(isize::MAX),
            Char('<') => self.list.scroll_diff(isize::MIN),
            Char('J') => self.list.scroll_diff(1),
            Char('K') => self.list.scroll_diff(-1),
            Up | Char('k') => self.list.step(-1),
            Down | Char('j') => self.list.step(1),
            PageUp => self.list.step(-page / 2),
            PageDown => self.list.step(page / 2),
            Home | Char('g') => self.list.step(isize::MIN),
            End | Char('G') => self.list.step(isize::MAX),
            Right => self.list.unfold(Some(true)),
            Left => self.list.unfold(Some(false)),
            Char(' ') => self.list.unfold(None),
            Esc if !self.list.search.is_empty() => self.list.search_for(String::new()),
            Esc | Char('q') => return Ok(Some(Next::Quit)),
            other => self.dialog = self.dialog_for(other, screen)?,
        }
        Ok(None)
    }

    /// Says what takes a moment, before it does.
    fn busy(&mut self, screen: &mut Screen, words: &str) -> Result {
        self.status = Some(words.to_owned());
        screen.draw(|frame| self.draw(frame))?;
        self.status = None;
        Ok(())
    }
}
