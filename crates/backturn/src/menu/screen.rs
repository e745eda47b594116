//! The terminal while the menu has it. Dropping this gives it back.

use std::{
    io::{self, Stdout},
    sync::{
        Once,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use backturn_sys::terminal as system_terminal;
use ratatui::{
    Frame, Terminal,
    backend::CrosstermBackend,
    crossterm::{
        event::{self, Event},
        execute, terminal,
    },
    style::Color,
};

use crate::failure::{Failure, Result};

const TICK: Duration = Duration::from_millis(15);

pub(super) struct Screen {
    terminal: Terminal<CrosstermBackend<Stdout>>,
    color: bool,
    was_alternate: bool,
}

fn terminal_failure(cause: io::Error) -> Failure {
    Failure::io(
        "use the terminal",
        cause,
        "Without one, use `backturn log` and `backturn rewind TURN --both`.",
    )
}

/// Runs `read`, and ends the process if the terminal hangs up meanwhile, since crossterm would then
/// read for ever. No change to the workspace is under way during a read.
fn reading<T>(read: impl FnOnce() -> io::Result<T>) -> Result<T> {
    static IS_READING: AtomicBool = AtomicBool::new(false);
    static WATCHDOG: Once = Once::new();
    WATCHDOG.call_once(|| {
        std::thread::spawn(|| {
            system_terminal::wait_for_hangup();
            loop {
                std::thread::sleep(10 * TICK);
                if IS_READING.load(SeqCst) && system_terminal::is_closed() {
                    std::process::exit(system_terminal::CLOSED_EXIT_CODE.into());
                }
            }
        });
    });
    IS_READING.store(true, SeqCst);
    let outcome = read();
    IS_READING.store(false, SeqCst);
    outcome.map_err(terminal_failure)
}

impl Screen {
    pub(super) fn take(options: super::Options) -> Result<Self> {
        let super::Options { color, in_alternate_screen: was_alternate } = options;
        backturn_sys::signal::hold_termination();
        let screen = Self {
            terminal: Terminal::new(CrosstermBackend::new(io::stdout()))
                .map_err(terminal_failure)?,
            color,
            was_alternate,
        };
        terminal::enable_raw_mode().map_err(terminal_failure)?;
        if !was_alternate {
            execute!(io::stdout(), terminal::EnterAlternateScreen).map_err(terminal_failure)?;
        }
        execute!(
            io::stdout(),
            ratatui::crossterm::style::ResetColor,
            terminal::Clear(terminal::ClearType::All)
        )
        .map_err(terminal_failure)?;
        Ok(screen)
    }

    pub(super) fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> Result {
        let drawn = self.terminal.draw(|frame| {
            draw(frame);
            if !self.color {
                for cell in &mut frame.buffer_mut().content {
                    cell.fg = Color::Reset;
                    cell.bg = Color::Reset;
                }
            }
        });
        drawn.map(drop).map_err(terminal_failure)
    }

    pub(super) fn has_input(&self) -> Result<bool> {
        reading(|| event::poll(Duration::ZERO))
    }

    /// Waits only briefly, since results come from another thread.
    pub(super) fn next_input(&self) -> Result<Option<Event>> {
        reading(|| if event::poll(TICK)? { event::read().map(Some) } else { Ok(None) })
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
