//! The rewind menu: a list of the session's turns, the selected turn's diff, and dialogs over them.

mod dialog;
mod draw;
mod draw_dialog;
mod highlight;
mod hunk_view;
mod list;
mod loader;
mod review;
mod screen;
mod text;

use std::sync::atomic::Ordering::Relaxed;

use backturn_core::{Timeline, Workspace, internal::WorkspaceExt};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

pub use self::text::fit_text;
use self::{dialog::Dialog, list::List, loader::Loader, screen::Screen};
use crate::{
    context::Opener,
    failure::{Failure, Result},
    go_back::{Continuation, FrontEnd},
};

#[derive(Clone, Copy)]
pub struct Options {
    pub color: bool,
    /// The terminal already shows its alternate screen, and the caller will repaint that.
    pub in_alternate_screen: bool,
}

/// A move to another conversation, after a rewind or the redo of one.
pub struct Switch {
    pub to: Continuation,
    /// The prompt to put back into the agent's input box.
    pub prompt: Option<String>,
}

/// What the user did in the menu.
#[derive(Default)]
pub struct Report {
    /// One sentence for each thing that was done.
    pub messages: Vec<String>,
    pub switch: Option<Switch>,
}

/// What comes after the timeline that is on the screen.
enum Next {
    Quit,
    /// The history has changed, so the timeline is read again.
    Reload {
        message: String,
    },
    ShowSession(String),
    /// A rewind is done, and the menu closes.
    Finish {
        message: String,
        switch: Option<Switch>,
    },
}

struct Menu<'a> {
    workspace: &'a Workspace,
    timeline: &'a Timeline<'a>,
    list: List<'a>,
    loader: Loader,
    dialog: Option<Dialog>,
    /// A message that takes the place of the key hints until the next key is pressed.
    status: Option<String>,
}

/// Shows the menu for `session`, or for the default session, until the user is done with it.
pub fn open(opener: &Opener, mut session: Option<String>, options: Options) -> Result<Report> {
    let mut report = Report::default();
    let mut screen = None;
    let mut selected_entry = None;
    loop {
        let workspace = opener.open(session.as_deref())?.as_bystander();
        let timeline = workspace.timeline(None)?;
        // The terminal is taken only now, so that an error above is printed in the usual way.
        let screen = match &mut screen {
            Some(screen) => screen,
            None => screen.insert(Screen::take(options)?),
        };
        let next = std::thread::scope(|scope| {
            let mut menu = Menu {
                workspace: &workspace,
                timeline: &timeline,
                list: List::new(timeline.entries(), selected_entry),
                loader: Loader::start(scope, &workspace, &timeline),
                dialog: None,
                status: report.messages.last().cloned(),
            };
            menu.dialog = menu.first_dialog()?;
            let next = menu.run(screen);
            selected_entry = menu.list.selected().map(|row| row.entry);
            next
        });
        // The next timeline shows these, or else the next command or hook does.
        for notice in workspace.take_own_notices() {
            workspace.keep_notice(notice);
        }
        match next? {
            Next::Quit => return Ok(report),
            Next::Reload { message } => report.messages.push(message),
            Next::ShowSession(other) => {
                session = Some(other);
                selected_entry = None;
            }
            Next::Finish { message, switch } => {
                report.messages.push(message);
                report.switch = switch;
                return Ok(report);
            }
        }
    }
}

/// Shows why the menu cannot open, until a key is pressed.
pub fn show_failure(failure: &Failure, options: Options) -> Result {
    let mut screen = Screen::take(Options { color: false, ..options })?;
    let notice = Dialog::Notice { title: "backturn", lines: failure.lines() };
    while !backturn_sys::signal::hold_termination().load(Relaxed) {
        if screen.next_input()?.is_some_and(|input| input.is_key_press()) {
            break;
        }
        screen.draw(|frame| {
            let last_row = frame.area().rows().next_back().unwrap_or_default();
            notice.draw(frame, last_row);
        })?;
    }
    Ok(())
}

impl Menu<'_> {
    /// The notices that wait for the user, or else the choice between several live sessions.
    fn first_dialog(&self) -> Result<Option<Dialog>> {
        let notices = FrontEnd::Menu.take_notices(self.workspace);
        if !notices.is_empty() {
            return Ok(Some(Dialog::Notice { title: "Note", lines: notices }));
        }
        if self.workspace.rival_sessions()?.is_empty() {
            return Ok(None);
        }
        self.session_choices("Several sessions are live. Which one?").map(Some)
    }

    fn run(&mut self, screen: &mut Screen) -> Result<Next> {
        let mut needs_redraw = true;
        while !backturn_sys::signal::hold_termination().load(Relaxed) {
            needs_redraw |= self.loader.collect();
            // Waiting keys come before drawing, so that a key that is held down never lags.
            if needs_redraw && !screen.has_input()? {
                screen.draw(|frame| self.draw(frame))?;
                needs_redraw = false;
            }
            let Some(input) = screen.next_input()? else { continue };
            needs_redraw = true;
            let Some(key) = input.as_key_press_event() else { continue };
            if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL {
                break;
            }
            self.status = None;
            let next = match self.dialog.take() {
                Some(dialog) => self.handle_dialog_key(dialog, key, screen),
                None => self.handle_list_key(key, screen),
            };
            match next {
                Ok(Some(next)) => return Ok(next),
                Ok(None) => {}
                Err(failure) => {
                    let lines = failure.lines();
                    self.dialog = Some(Dialog::Notice { title: "That did not work", lines });
                }
            }
        }
        Ok(Next::Quit)
    }

    fn handle_list_key(&mut self, key: KeyEvent, screen: &mut Screen) -> Result<Option<Next>> {
        use KeyCode::*;
        let page = self.list.page_height as isize;
        match key.code {
            Char('d') | Tab => self.list.scroll_diff(page),
            Char('u') | BackTab => self.list.scroll_diff(-page),
            Char('>') => self.list.scroll_diff(isize::MAX),
            Char('<') => self.list.scroll_diff(isize::MIN),
            Char('J') => self.list.scroll_diff(1),
            Char('K') => self.list.scroll_diff(-1),
            Up | Char('k') => self.list.move_selection(-1),
            Down | Char('j') => self.list.move_selection(1),
            PageUp => self.list.move_selection(-page),
            PageDown => self.list.move_selection(page),
            Home | Char('g') => self.list.move_selection(isize::MIN),
            End | Char('G') => self.list.move_selection(isize::MAX),
            Char('e') => self.list.toggle_expanded(),
            Right | Enter | Char(' ') if self.list.selected_fold().is_some() => {
                self.list.toggle_expanded()
            }
            Right => self.list.set_unfolded(true),
            Left => self.list.set_unfolded(false),
            Char(' ') => self.list.toggle_unfolded(),
            Esc if !self.list.search.is_empty() => self.list.search_for(String::new()),
            Esc | Char('q') => return Ok(Some(Next::Quit)),
            other => self.dialog = self.dialog_for(other, screen)?,
        }
        Ok(None)
    }

    /// Shows `message` in the status line, before work that takes a moment.
    fn show_busy(&mut self, screen: &mut Screen, message: &str) -> Result {
        self.status = Some(message.to_owned());
        screen.draw(|frame| self.draw(frame))?;
        self.status = None;
        Ok(())
    }
}
