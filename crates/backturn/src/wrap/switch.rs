//! Moving the agent to another session after a rewind.
//!
//! The wrapper types the agent's own command for that, so that its dev servers and its settings
//! stay. Enter is only pressed on a line that the screen shows, so no dialog is ever answered and
//! no prompt is sent.

use std::{
    ffi::{OsStr, OsString},
    io,
    time::{Duration, Instant},
};

use backturn_agents::{
    Agent,
    internal::{Input, PlanMode, TerminalExt, safe_to_paste},
};
use backturn_sys::pty::Echo;

use super::{
    PendingPaste, QUIET, Recorder, Wrapper, screen::Screen, spawn, without_blanks,
    write_to_terminal,
};
use crate::{child::command_line, menu::Switch};

/// How long the agent may take to show what was typed.
const PATIENCE: Duration = Duration::from_secs(8);
/// Agents take an Enter that follows text at once for a part of a paste.
const BEFORE_ENTER: Duration = Duration::from_millis(250);
/// How many modes to step through in search of plan mode. Users can add their own.
const MOST_MODES: usize = 10;
/// Empties the input box of every agent. In an empty box it would end some of them.
const CTRL_C: &[u8] = b"\x03";

impl Wrapper<'_> {
    /// Makes the agent go on in the session of `switch`, with the prompt back in its box. It is only
    /// started again if it has no other way.
    pub(super) fn switch(
        &mut self,
        program: &OsStr,
        arguments: &[OsString],
        switch: &Switch,
    ) -> io::Result<()> {
        let Recorder::Hooks(agent, events) = &mut self.recorder else { return Ok(()) };
        let (agent, session) = (*agent, &switch.to.session);
        let was_planning = switch.prompt.as_ref().is_some_and(|prompt| events.was_planning(prompt));
        let inputs = agent.switch_to(self.opener.dir(), session);
        // On a terminal that reads whole lines, Ctrl-C would end the program.
        let Some(inputs) = inputs.filter(|_| self.pty.echo() == Echo::ByProgram) else {
            return self.relaunch(agent, program, arguments, switch);
        };
        if !self.type_all(&inputs)? {
            // The command comes first, so that a narrow terminal shows all of it.
            self.banner.set(&format!(
                "quit, then run {} to leave the old conversation",
                command_line(&switch.to.resume_command())
            ));
            return Ok(());
        }
        if let Recorder::Hooks(_, events) = &mut self.recorder {
            events.switch_to(session);
        }
        if let Some(mode) = agent.plan_mode().filter(|_| was_planning && !self.is_planning()) {
            self.enter_plan_mode(mode)?;
        }
        if let Some(prompt) = &switch.prompt {
            self.paste(&safe_to_paste(prompt));
        }
        Ok(())
    }

    fn enter_plan_mode(&mut self, mode: PlanMode) -> io::Result<()> {
        let input = (mode.enter)();
        // A key goes on to the next mode, and a command straight to this one.
        let tries = if matches!(input, Input::Keys(_)) { MOST_MODES } else { 1 };
        for _ in 0..tries {
            self.type_all(std::slice::from_ref(&input))?;
            if self.is_planning() {
                return Ok(());
            }
        }
        self.banner.set("this prompt was sent in plan mode, which is off now");
        Ok(())
    }

    /// Whether the screen shows that the agent is in its plan mode.
    pub(super) fn is_planning(&self) -> bool {
        let Recorder::Hooks(agent, _) = &self.recorder else { return false };
        // Agents pad the parts of their footer in different ways.
        let footer = self.screen.footer().split_whitespace().collect::<Vec<_>>().join(" ");
        agent.plan_mode().is_some_and(|mode| footer.contains(mode.sign))
    }

    pub(super) fn paste(&mut self, text: &str) {
        if !text.is_empty() {
            self.pty.send(format!("\x1b[200~{text}\x1b[201~").as_bytes());
        }
    }

    /// Returns false as soon as the agent does not show what it should.
    fn type_all(&mut self, inputs: &[Input]) -> io::Result<bool> {
        for input in inputs {
            let has_worked = match input {
                Input::Command(line) => self.enter(line)?,
                Input::Keys(keys) => {
                    self.pty.send(keys.as_bytes());
                    true
                }
                Input::Await(text) => self.wait_until(|screen| screen.text().contains(text))?,
                Input::AwaitSession(session) => self.wait_for_session(session)?,
            };
            if !has_worked {
                log::debug!("the wrapper gave up typing at {input:?}");
                return Ok(false);
            }
            self.wait_for(BEFORE_ENTER)?;
        }
        self.settle()?;
        Ok(true)
    }

    /// Sends `line` alone, whatever the input box held.
    fn enter(&mut self, line: &str) -> io::Result<bool> {
        // This word proves that a box takes text, and then that the box was emptied.
        const PROBE: &str = "[backturn]";
        let count = |screen: &Screen, text: &str| {
            without_blanks(&screen.text()).matches(&without_blanks(text)).count()
        };
        let probes = count(&self.screen, PROBE);
        self.paste(PROBE);
        if !self.wait_until(|screen| count(screen, PROBE) > probes)? {
            return Ok(false);
        }
        self.pty.send(CTRL_C);
        if !self.wait_until(|screen| count(screen, PROBE) <= probes)? {
            return Ok(false);
        }
        self.wait_for(BEFORE_ENTER)?;
        let lines = count(&self.screen, line);
        self.paste(line);
        if !self.wait_until(|screen| count(screen, line) > lines)? {
            return Ok(false);
        }
        self.wait_for(BEFORE_ENTER)?;
        self.pty.send(b"\r");
        Ok(true)
    }

    /// Relays the agent's output until the screen meets `condition`. Returns whether it did in time.
    fn wait_until(&mut self, mut condition: impl FnMut(&Screen) -> bool) -> io::Result<bool> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Some(bytes) = self.pty.next_output(QUIET / 20)? {
                self.relay_output(&bytes)?;
            }
            if condition(&self.screen) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether a hook has reported `session` in time.
    fn wait_for_session(&mut self, session: &str) -> io::Result<bool> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Recorder::Hooks(_, events) = &mut self.recorder
                && events.session().as_deref() == Some(session)
            {
                return Ok(true);
            }
            self.wait_for(QUIET / 10)?;
        }
        Ok(false)
    }

    fn wait_for(&mut self, duration: Duration) -> io::Result<()> {
        let began = Instant::now();
        self.wait_until(|_| began.elapsed() > duration).map(drop)
    }

    /// Waits until the text on the screen has stopped changing. One that never does is left at that.
    fn settle(&mut self) -> io::Result<()> {
        let (mut text, mut since) = (self.screen.text(), Instant::now());
        let has_settled = |screen: &Screen| {
            if screen.text() != text {
                (text, since) = (screen.text(), Instant::now());
            }
            since.elapsed() > QUIET
        };
        self.wait_until(has_settled).map(drop)
    }

    /// Ends the agent, and starts it again in the conversation of `switch`.
    fn relaunch(
        &mut self,
        agent: Agent,
        program: &OsStr,
        arguments: &[OsString],
        switch: &Switch,
    ) -> io::Result<()> {
        self.pty.end()?;
        write_to_terminal(self.screen.reset_sequence())?;
        let session = &switch.to.session;
        let launch = agent.relaunch(arguments, |_| false, session, switch.prompt.as_deref());
        if let Recorder::Hooks(_, events) = &mut self.recorder {
            events.restart(session);
        }
        self.pending_paste = launch.paste.map(|(marker, prompt)| PendingPaste {
            marker,
            prompt,
            since: Instant::now(),
        });
        self.screen = Screen::new(self.terminal.size());
        self.pty =
            spawn(&self.terminal, self.opener.dir(), program, &launch.arguments, &self.recorder)?;
        Ok(())
    }
}
