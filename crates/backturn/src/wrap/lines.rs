//! Turns for a program without hooks: each line that the user submits begins one.

use std::{ffi::OsStr, path::Path};

use backturn_agents::Agent;
use backturn_core::{TurnFinish, TurnStart, Workspace};

use backturn_sys::pty::Echo;

use super::{keys::Key, screen::Screen, without_blanks};
use crate::{context::Opener, failure::Result, token};

pub(super) struct LineRecorder {
    pub session: String,
    workspace: Workspace,
    /// The line so far.
    typed: Vec<u8>,
    /// The screen, without blanks, when the line's first key was pressed.
    screen_before: String,
    /// Some of the line was typed while echo was off.
    is_secret: bool,
    /// A key such as the up arrow may have filled the line.
    is_recalled: bool,
    has_open_turn: bool,
}

impl LineRecorder {
    pub(super) fn begin(opener: &Opener, program: &OsStr) -> Result<Self> {
        let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
        let session = format!("{name}-{:.6}", token::generate()?);
        let agent = if Agent::named(&name).is_some() {
            format!("{name} without hooks")
        } else {
            name.into_owned()
        };
        let workspace = opener.open(Some(&session))?.for_agent(&agent, Some(std::process::id()));
        workspace.save(None)?;
        Ok(Self {
            session,
            workspace,
            typed: Vec::new(),
            screen_before: String::new(),
            is_secret: false,
            is_recalled: false,
            has_open_turn: false,
        })
    }

    /// Follows the line as the user edits it.
    pub(super) fn track_key(&mut self, key: &Key, echo: Echo, screen: &Screen) {
        match key {
            Key::Text(_) if echo == Echo::Hidden => self.is_secret = true,
            Key::Text(text) => {
                if self.typed.is_empty() {
                    self.screen_before = without_blanks(&screen.text());
                }
                self.typed.extend(text);
            }
            Key::Backspace => {
                // The last character starts at the last byte that is no UTF-8 continuation byte.
                let start = self.typed.iter().rposition(|byte| byte & 0xc0 != 0x80);
                self.typed.truncate(start.unwrap_or(0));
            }
            Key::Enter | Key::Control(b'c' | b'u') => {
                self.typed.clear();
                self.is_secret = false;
                self.is_recalled = false;
            }
            Key::Other | Key::Control(b'p' | b'r') => self.is_recalled = true,
            _ => {}
        }
    }

    /// Whether the program echoes by itself, and has not shown the line. It may be a password.
    pub(super) fn awaits_echo(&self, echo: Echo, screen: &Screen) -> bool {
        let line = without_blanks(&String::from_utf8_lossy(&self.typed));
        if echo != Echo::ByProgram || line.is_empty() {
            return false;
        }
        let occurrences = |screen: &str| screen.matches(&line).count();
        occurrences(&without_blanks(&screen.text())) <= occurrences(&self.screen_before)
    }

    /// Ends the last turn and begins one for the line, unless the line is secret or empty.
    pub(super) fn submit(&mut self, echo: Echo, screen: &Screen) -> Result {
        let is_empty = self.typed.is_empty() && !self.is_recalled;
        if self.is_secret || echo == Echo::Hidden || (is_empty && self.has_open_turn) {
            return Ok(());
        }
        let prompt = if self.awaits_echo(echo, screen) {
            "".into()
        } else {
            String::from_utf8_lossy(&self.typed).replace('\r', "\n")
        };
        if std::mem::take(&mut self.has_open_turn) {
            self.workspace.end_turn(&TurnFinish::default())?;
        }
        self.workspace.begin_turn(&TurnStart::new(prompt))?;
        self.has_open_turn = true;
        Ok(())
    }

    pub(super) fn end(self) -> Result {
        if self.has_open_turn {
            self.workspace.end_turn(&TurnFinish::default())?;
        }
        crate::child::start_upkeep(&self.workspace);
        Ok(self.workspace.close_session(None)?)
    }
}
