//! Showing what the commands in the forks are doing.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use crate::{
    menu::fit_text,
    ui::{Ui, style},
};

/// How many of a failed command's last lines are shown at the end.
const KEPT_LINES: usize = 10;
pub(super) const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

/// On a terminal, a row for each fork that is drawn again and again. Otherwise every line of
/// output, after its fork's name.
pub(super) struct Progress<'a> {
    ui: &'a Ui,
    rows: Vec<Row>,
    is_live: bool,
    began: Instant,
    last_drawn: Option<Instant>,
}

struct Row {
    name: String,
    last_lines: VecDeque<String>,
    /// The exit status, and how long the command took.
    ending: Option<(u8, Duration)>,
}

/// The terminal's columns and rows.
fn terminal_size() -> (usize, usize) {
    let (columns, rows) = ratatui::crossterm::terminal::size().unwrap_or((80, 24));
    (columns.into(), rows.into())
}

impl<'a> Progress<'a> {
    pub(super) fn new(ui: &'a Ui, names: Vec<String>, may_redraw: bool) -> Self {
        let is_live = may_redraw
            && io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
            && names.len() < terminal_size().1;
        let row = |name| Row { name, last_lines: VecDeque::new(), ending: None };
        let rows = names.into_iter().map(row).collect();
        Self { ui, rows, is_live, began: Instant::now(), last_drawn: None }
    }

    pub(super) fn add_line(&mut self, fork: usize, text: &[u8]) {
        let row = &mut self.rows[fork];
        if !self.is_live {
            let prefix = format!("{} | ", row.name);
            self.ui.err().put(style::PLACE, prefix).bytes(style::PLAIN, text).end();
        } else if !text.trim_ascii().is_empty() {
            row.last_lines.push_back(String::from_utf8_lossy(text.trim_ascii_end()).into_owned());
            row.last_lines.drain(..row.last_lines.len().saturating_sub(KEPT_LINES));
        }
    }

    pub(super) fn end(&mut self, fork: usize, status: u8) {
        self.rows[fork].ending = Some((status, self.began.elapsed()));
    }

    pub(super) fn draw_if_due(&mut self) {
        if self.last_drawn.is_none_or(|time| time.elapsed() >= REDRAW_INTERVAL) {
            self.draw();
        }
    }

    fn draw(&mut self) {
        if !self.is_live {
            return;
        }
        let mut err = self.ui.err();
        if self.last_drawn.replace(Instant::now()).is_some() {
            err.raw(format!("\x1b[{}A", self.rows.len()).as_bytes());
        }
        for row in &self.rows {
            let (state, time) = match row.ending {
                None => ("running".to_owned(), self.began.elapsed()),
                Some((0, time)) => ("done".to_owned(), time),
                Some((status, time)) => (format!("exit {status}"), time),
            };
            let time = super::duration(time.as_millis() as i64);
            let last_line = row.last_lines.back().map_or("", String::as_str);
            let line = format!("{:>2}  {state:<8} {time:>11}  {last_line}", row.name);
            // A line that wrapped would put the next drawing in the wrong place.
            err.raw(b"\r\x1b[2K").text(fit_text(&line, terminal_size().0.saturating_sub(1))).end();
        }
    }

    /// Draws the rows for the last time, and shows how each failed command ended.
    pub(super) fn finish(mut self) {
        self.draw();
        let mut err = self.ui.err();
        for row in self.rows.iter().filter(|row| row.ending.is_some_and(|(status, _)| status != 0))
        {
            for line in &row.last_lines {
                err.put(style::PLACE, format!("{} | ", row.name)).text(line).end();
            }
        }
    }
}
