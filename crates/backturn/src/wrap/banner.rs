//! One line of backturn's own on the program's screen, until the user presses a key.
//!
//! It covers the last line that the program has drawn. The program knows nothing of it, so it is
//! taken away before each of the program's writes, and drawn again once those pause.

use super::screen::Screen;

#[derive(Default)]
pub(super) struct Banner {
    text: Option<String>,
    is_drawn: bool,
}

impl Banner {
    pub(super) fn set(&mut self, text: &str) {
        self.text = Some(format!("backturn: {}", text.replace(backturn_core::is_unprintable, " ")));
    }

    pub(super) fn waits_to_be_drawn(&self) -> bool {
        self.text.is_some() && !self.is_drawn
    }

    /// The escape sequence that draws it, unless it is there.
    pub(super) fn draw(&mut self, screen: &Screen) -> String {
        let Some(text) = self.text.as_ref().filter(|_| !self.is_drawn) else {
            return String::new();
        };
        self.is_drawn = true;
        screen.cover_last_line_sequence(text)
    }

    /// The escape sequence that takes it away for now.
    pub(super) fn hide(&mut self, screen: &Screen) -> String {
        if std::mem::take(&mut self.is_drawn) {
            screen.redraw_last_line_sequence()
        } else {
            String::new()
        }
    }

    /// The escape sequence that takes it away for good.
    pub(super) fn dismiss(&mut self, screen: &Screen) -> String {
        self.text = None;
        self.hide(screen)
    }
}
