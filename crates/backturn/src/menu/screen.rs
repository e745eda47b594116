//! The terminal while the menu has it. Dropping this gives it back.

use std::{
    io::{self, Stdout},
    time::Duration,
};

use ratatui::{
    Frame, Terminal,
    backend::CrosstermBackend,
    crossterm::{
        event::{self, Event},
        execute, terminal,
    },
    style::Color,
};

use crate::{
    child,
    failure::{Failure, Result},
};

const TICK: Duration = Duration::from_millis(15);

pub(super) struct Screen {
    terminal: Terminal<CrosstermBackend<Stdout>>,
    color: bool,
    was_alternate: bool,
}

fn lost(cause: io::Error) -> Failure {
    Failure::io(
        "use the terminal",
        cause,
        "Without one, use `backturn log` and `backturn rewind TURN --both`.",
    )
}

impl Screen {
    pub(super) fn take(color: bool, was_alternate: bool) -> Result<Self> {
        child::hold_signals();
        let screen = Self {
            terminal: Terminal::new(CrosstermBackend::new(io::stdout())).map_err(lost)?,
            color,
            was_alternate,
        };
        terminal::enable_raw_mode().map_err(lost)?;
        if !was_alternate {
            execute!(io::stdout(), terminal::EnterAlternateScreen).map_err(lost)?;
        }
        execute!(
            io::stdout(),
            ratatui::crossterm::style::ResetColor,
            terminal::Clear(terminal::ClearType::All)
        )
        .map_err(lost)?;
        Ok(screen)
    }

    pub(super) fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> Result {
        let drawn = self.terminal.draw(|frame| {
            draw(frame);
            for cell in frame.buffer_mut().content.iter_mut().filter(|_| !self.color) {
                (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
            }
        });
        drawn.map(drop).map_err(lost)
    }

    pub(super) fn has_input(&self) -> Result<bool> {
        event::poll(Duration::ZERO).map_err(lost)
    }

    /// Waits only briefly, since results come from another thread.
    pub(super) fn next_input(&self) -> Result<Option<Event>> {
        event::poll(TICK).and_then(|is_ready| is_ready.then(event::read).transpose()).map_err(lost)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // If the terminal is gone, there is nothing to give back.
        let _ = self.terminal.show_cursor();
        if !self.was_alternate {
            let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen);
        }
        let _ = terminal::disable_raw_mode();
    }
}
