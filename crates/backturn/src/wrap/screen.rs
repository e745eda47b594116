//! What the program has made of the terminal, so that the menu can borrow it and give it back.

use std::{collections::BTreeSet, num::NonZeroU16};

use rustix::termios::Winsize;

/// The private modes that change what the terminal sends, or hold back its drawing.
const MODES: [u16; 13] =
    [1, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2026, 2031, 2048];

pub(super) struct Screen {
    picture: vt100::Parser,
    parser: vte::Parser,
    modes: Modes,
}

#[derive(Default)]
struct Modes {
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

fn cells(size: Winsize) -> (NonZeroU16, NonZeroU16) {
    let at_least = |cells: u16| NonZeroU16::new(cells.max(2)).expect("at least 2");
    (at_least(size.ws_row), at_least(size.ws_col))
}

impl Screen {
    pub(super) fn new(size: Winsize) -> Self {
        let (rows, columns) = cells(size);
        Self {
            picture: vt100::Parser::new(rows, columns, 0),
            parser: vte::Parser::new(),
            modes: Modes::default(),
        }
    }

    pub(super) fn follow(&mut self, bytes: &[u8]) {
        self.picture.process(bytes);
        self.parser.advance(&mut self.modes, bytes);
    }

    pub(super) fn resize(&mut self, size: Winsize) {
        let (rows, columns) = cells(size);
        if self.picture.screen().size() != (rows, columns) {
            self.picture.screen_mut().set_size(rows, columns);
        }
    }

    pub(super) fn text(&self) -> String {
        self.picture.screen().contents()
    }

    pub(super) fn is_alternate(&self) -> bool {
        self.picture.screen().alternate_screen()
    }

    pub(super) fn takes_pastes(&self) -> bool {
        self.modes.on.contains(&2004)
    }

    /// The sequences that switch the program's modes off, or on again.
    fn switch(&self, on: bool) -> String {
        let Modes { uses_kitty_keys, other_keys, scrolling_region, .. } = self.modes;
        let mut text: String = self
            .modes
            .on
            .iter()
            .map(|mode| format!("\x1b[?{mode}{}", if on { 'h' } else { 'l' }))
            .collect();
        text.extend(uses_kitty_keys.then_some(if on { "\x1b[<1u" } else { "\x1b[>0u" }));
        text.extend(
            (other_keys > 0).then(|| format!("\x1b[>4;{}m", if on { other_keys } else { 0 })),
        );
        // Setting a region moves the cursor.
        let region = |(top, bottom)| if on { format!("{top};{bottom}") } else { String::new() };
        text.extend(scrolling_region.map(|rows| format!("\x1b7\x1b[{}r\x1b8", region(rows))));
        text
    }

    pub(super) fn put_modes_aside(&self) -> String {
        self.switch(false)
    }

    /// The terminal keeps the main screen by itself, but the menu has drawn over the alternate one.
    pub(super) fn bring_back(&self) -> String {
        let screen = self.picture.screen();
        let picture = if self.is_alternate() { screen.contents_formatted() } else { String::new() };
        picture + &self.switch(true) + if screen.hide_cursor() { "\x1b[?25l" } else { "" }
    }

    /// What a program that was ended could not do itself, and then an empty screen.
    pub(super) fn reset(&self) -> String {
        let pop_keys = if self.modes.uses_kitty_keys { "\x1b[<99u" } else { "" };
        let leave = if self.is_alternate() { "\x1b[?1049l" } else { "" };
        format!("{}{pop_keys}{leave}{pop_keys}\x1b[0m\x1b[?25h\x1b[H\x1b[2J", self.switch(false))
    }
}
