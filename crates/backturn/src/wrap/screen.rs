//! What the program has made of the terminal, so that the menu can borrow it and give it back.

use std::{cmp::Ordering, collections::BTreeSet, num::NonZeroU16};

use backturn_sys::terminal::Size;

/// The private modes that change what the terminal sends, or hold back its drawing.
const MODES: [u16; 13] =
    [1, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2026, 2031, 2048];

const BRACKETED_PASTE: u16 = 2004;

/// An agent shows its mode within this many lines from the end of its screen.
const FOOTER_LINES: usize = 8;

pub(super) struct Screen {
    /// Keeps the screen's text and the cursor.
    emulator: vt100::Parser,
    /// Feeds `modes`, which the emulator does not all keep.
    parser: vte::Parser,
    modes: Modes,
}

#[derive(Default)]
struct Modes {
    /// Which of [`MODES`] are set.
    on: BTreeSet<u16>,
    uses_kitty_keys: bool,
    /// xterm's `modifyOtherKeys`.
    other_keys: u16,
    scrolling_region: Option<(u16, u16)>,
}

impl vte::Perform for Modes {
    fn csi_dispatch(&mut self, params: &vte::Params, prefix: &[u8], _: bool, action: char) {
        let numbers: Vec<u16> = params.iter().filter_map(|param| param.first().copied()).collect();
        match (prefix, action, &numbers[..]) {
            (b"?", 'h', _) => self.on.extend(numbers.iter().filter(|mode| MODES.contains(mode))),
            (b"?", 'l', _) => self.on.retain(|mode| !numbers.contains(mode)),
            (b">" | b"=", 'u', _) => self.uses_kitty_keys = true,
            (b">", 'm', [4, level @ ..]) => self.other_keys = level.first().copied().unwrap_or(0),
            (b"", 'r', &[top, bottom]) => self.scrolling_region = Some((top, bottom)),
            (b"", 'r', _) => self.scrolling_region = None,
            _ => {}
        }
    }
}

fn cells(size: Size) -> (NonZeroU16, NonZeroU16) {
    let at_least = |cells: u16| NonZeroU16::new(cells.max(2)).expect("at least 2");
    (at_least(size.rows()), at_least(size.columns()))
}

impl Screen {
    pub(super) fn new(size: Size) -> Self {
        let (rows, columns) = cells(size);
        Self {
            emulator: vt100::Parser::new(rows, columns, 0),
            parser: vte::Parser::new(),
            modes: Modes::default(),
        }
    }

    pub(super) fn process_output(&mut self, bytes: &[u8]) {
        self.emulator.process(bytes);
        self.parser.advance(&mut self.modes, bytes);
    }

    pub(super) fn resize(&mut self, size: Size) {
        let (rows, columns) = cells(size);
        if self.emulator.screen().size() != (rows, columns) {
            self.emulator.screen_mut().set_size(rows, columns);
        }
    }

    pub(super) fn text(&self) -> String {
        self.emulator.screen().contents()
    }

    /// The text of the last lines that are not empty.
    pub(super) fn footer(&self) -> String {
        let text = self.text();
        let lines = text.lines().rev().filter(|line| !line.trim().is_empty());
        lines.take(FOOTER_LINES).collect::<Vec<_>>().join("\n")
    }

    /// The escape sequence that puts `text` over the last line that is not empty.
    pub(super) fn cover_last_line_sequence(&self, text: &str) -> String {
        let columns = usize::from(self.emulator.screen().size().1.get());
        let text = crate::render::headline(text, columns - 1);
        // Wide characters could make the line wrap and scroll the screen, so wrapping is off.
        self.on_last_line(|_| format!("\x1b[?7l\x1b[7m{text}\x1b[?7h"))
    }

    /// The escape sequence that draws that line as the program did.
    pub(super) fn redraw_last_line_sequence(&self) -> String {
        let screen = self.emulator.screen();
        let rows = |row| screen.rows_formatted(0, screen.size().1.get()).nth(row);
        self.on_last_line(|row| rows(row).unwrap_or_default())
    }

    /// A program on the main screen began at some line of the terminal that the emulator does not
    /// know, so the line is reached from the cursor.
    fn on_last_line(&self, content: impl Fn(usize) -> String) -> String {
        let screen = self.emulator.screen();
        let rows: Vec<String> = screen.rows(0, screen.size().1.get()).collect();
        let cursor = usize::from(screen.cursor_position().0);
        let row = rows.iter().rposition(|row| !row.trim().is_empty()).unwrap_or(cursor);
        let movement = match row.cmp(&cursor) {
            Ordering::Less => format!("\x1b[{}A", cursor - row),
            Ordering::Equal => String::new(),
            Ordering::Greater => format!("\x1b[{}B", row - cursor),
        };
        format!("\x1b7{movement}\r\x1b[0m\x1b[2K{}\x1b8", content(row))
    }

    pub(super) fn is_alternate(&self) -> bool {
        self.emulator.screen().alternate_screen()
    }

    pub(super) fn has_bracketed_paste(&self) -> bool {
        self.modes.on.contains(&BRACKETED_PASTE)
    }

    /// The escape sequence that switches the program's modes off, or on again.
    fn mode_sequence(&self, on: bool) -> String {
        let mut sequence = String::new();
        for mode in &self.modes.on {
            sequence += &format!("\x1b[?{mode}{}", if on { 'h' } else { 'l' });
        }
        if self.modes.uses_kitty_keys {
            // Plain keys are pushed onto kitty's stack, and popping them restores the program's.
            sequence += if on { "\x1b[<1u" } else { "\x1b[>0u" };
        }
        if self.modes.other_keys > 0 {
            sequence += &format!("\x1b[>4;{}m", if on { self.modes.other_keys } else { 0 });
        }
        if let Some((top, bottom)) = self.modes.scrolling_region {
            let region = if on { format!("{top};{bottom}") } else { String::new() };
            // Setting a region moves the cursor, so that is saved and restored.
            sequence += &format!("\x1b7\x1b[{region}r\x1b8");
        }
        sequence
    }

    /// The escape sequence that makes the terminal fit for the menu.
    pub(super) fn suspend_sequence(&self) -> String {
        self.mode_sequence(false)
    }

    /// The escape sequence that gives the terminal back to the program after the menu.
    pub(super) fn restore_sequence(&self) -> String {
        let screen = self.emulator.screen();
        // The terminal keeps the main screen by itself, but the menu has drawn over the alternate one.
        let content = if self.is_alternate() { screen.contents_formatted() } else { String::new() };
        let cursor = if screen.hide_cursor() { "\x1b[?25l" } else { "" };
        content + &self.mode_sequence(true) + cursor
    }

    /// The escape sequence that cleans up after a program that was ended, and clears the screen.
    pub(super) fn reset_sequence(&self) -> String {
        let pop_keys = if self.modes.uses_kitty_keys { "\x1b[<99u" } else { "" };
        let leave = if self.is_alternate() { "\x1b[?1049l" } else { "" };
        format!(
            "{}{pop_keys}{leave}{pop_keys}\x1b[0m\x1b[?25h\x1b[H\x1b[2J",
            self.mode_sequence(false)
        )
    }
}
