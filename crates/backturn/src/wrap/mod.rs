//! `backturn start`: a program on a pseudo-terminal, with every byte passed on but the menu's key.

mod keys;
mod lines;
pub mod news;
pub mod pty;
mod screen;

use std::{
    ffi::{OsStr, OsString},
    io::{self, Write},
    time::{Duration, Instant},
};

use backturn_agents::{Agent, Launch};

use self::{
    keys::{Key, Trigger},
    lines::Lines,
    news::News,
    pty::{Happening, Pty, Terminal},
    screen::Screen,
};
use crate::{
    context::Opener,
    failure::{Failure, Result},
    menu::{self, Switch},
};

/// A program that has printed nothing for this long is taken to wait for its user.
const QUIET: Duration = Duration::from_millis(700);
/// After this long, a prompt is pasted even if the input box was not recognised.
const LONGEST_START: Duration = Duration::from_secs(20);

/// Who tells of the program's turns.
enum Recorder {
    Hooks(Agent, News),
    Lines(Box<Lines>),
}

struct Wrapper<'a> {
    opener: &'a Opener,
    color: bool,
    terminal: Terminal,
    trigger: Trigger,
    recorder: Recorder,
    pty: Pty,
    screen: Screen,
    last_output: Instant,
    /// The sign of the input box, the text for it, and since when it has waited.
    paste: Option<(&'static str, String, Instant)>,
}

fn lost(cause: io::Error) -> Failure {
    Failure::io(
        "use the terminal",
        cause,
        "Start the agent without `backturn start`; its hooks still record.",
    )
}

/// Runs `program` to its end, and returns its exit status. Without `agent`, it has no hooks.
pub fn run(
    opener: &Opener,
    color: bool,
    agent: Option<Agent>,
    program: &OsStr,
    arguments: &[OsString],
) -> Result<u8> {
    let trigger = Trigger::parse(opener.open(None)?.settings().text("menu.key").unwrap_or("off"))?;
    let (recorder, launch) = match agent {
        Some(agent) => (
            Recorder::Hooks(agent, News::new(agent).map_err(lost)?),
            agent.launch(arguments).arguments,
        ),
        None => (Recorder::Lines(Lines::begin(opener, program)?.into()), arguments.to_vec()),
    };
    let terminal = Terminal::take().map_err(lost)?;
    let pty =
        Pty::spawn(&terminal, opener.dir(), program, &launch, recorder.variable()).map_err(lost)?;
    let mut wrapper = Wrapper {
        opener,
        color,
        screen: Screen::new(terminal.size()),
        terminal,
        trigger,
        recorder,
        pty,
        last_output: Instant::now(),
        paste: None,
    };
    let status = loop {
        match wrapper.relay().map_err(lost)? {
            Ok(status) => break status,
            Err(switch) => wrapper.relaunch(program, arguments, &switch).map_err(lost)?,
        }
    };
    drop(wrapper.terminal);
    if let Recorder::Lines(lines) = wrapper.recorder {
        lines.end()?;
    }
    Ok(status)
}

impl Recorder {
    fn variable(&self) -> (&'static str, OsString) {
        match self {
            Self::Hooks(_, news) => (news::VARIABLE, news.path().into()),
            Self::Lines(lines) => (crate::context::SESSION_VARIABLE, lines.session.clone().into()),
        }
    }
}

fn show(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush())
}

impl Wrapper<'_> {
    /// Returns the exit status, or the conversation that the menu has moved to.
    fn relay(&mut self) -> io::Result<std::result::Result<u8, Switch>> {
        loop {
            match self.pty.next(Some(&self.terminal), self.paste.as_ref().map(|_| QUIET / 4))? {
                Happening::Printed(bytes) => self.pass_on(&bytes)?,
                Happening::Typed(bytes) => {
                    if let Some(switch) = self.typed(&bytes)? {
                        return Ok(Err(switch));
                    }
                }
                Happening::Resized => self.resize(),
                Happening::Stopped => {
                    self.terminal.suspend()?;
                    self.resize();
                    self.pty.resume();
                }
                Happening::Ended(status) => return Ok(Ok(status)),
                Happening::Nothing => {}
            }
            let is_ready = |(sign, _, since): &mut (&str, String, Instant)| {
                let has_settled =
                    self.last_output.elapsed() > QUIET || since.elapsed() > LONGEST_START / 2;
                // Gemini CLI reads pastes without asking the terminal to mark them.
                (has_settled && self.screen.text().contains(*sign))
                    || (since.elapsed() > LONGEST_START && self.screen.takes_pastes())
            };
            if let Some((_, text, _)) = self.paste.take_if(is_ready) {
                self.pty.send(format!("\x1b[200~{text}\x1b[201~").as_bytes());
            }
        }
    }

    fn pass_on(&mut self, bytes: &[u8]) -> io::Result<()> {
        show(bytes)?;
        self.screen.follow(bytes);
        self.last_output = Instant::now();
        Ok(())
    }

    fn resize(&mut self) {
        self.screen.resize(self.terminal.size());
        self.pty.resize(self.terminal.size());
    }

    fn typed(&mut self, bytes: &[u8]) -> io::Result<Option<Switch>> {
        let keys = self.trigger.split(bytes);
        let mut keys = keys.iter().peekable();
        while let Some((key, bytes)) = keys.next() {
            let is_quiet = self.last_output.elapsed() > QUIET;
            let is_idle = || match &mut self.recorder {
                Recorder::Hooks(_, news) => news.is_idle(is_quiet),
                Recorder::Lines(_) => is_quiet,
            };
            if self.trigger.fires(key, is_idle) {
                return self.open_menu();
            }
            // Of two that came together, the agent need not see the first.
            if self.trigger.is_armed() && keys.peek().is_some_and(|(next, _)| *next == Key::Escape)
            {
                continue;
            }
            if *key == Key::Enter && matches!(self.recorder, Recorder::Lines(_)) {
                self.submit()?;
            }
            if let Recorder::Lines(lines) = &mut self.recorder {
                lines.note(key, self.pty.echo(), &self.screen);
            }
            self.pty.send(bytes);
        }
        Ok(None)
    }

    /// Takes the checkpoint before the program sees the end of the line.
    fn submit(&mut self) -> io::Result<()> {
        let (echo, began) = (self.pty.echo(), Instant::now());
        while matches!(&self.recorder, Recorder::Lines(lines) if lines.awaits_echo(echo, &self.screen))
            && began.elapsed() < QUIET / 2
        {
            if let Happening::Printed(bytes) = self.pty.next(None, Some(QUIET / 20))? {
                self.pass_on(&bytes)?;
            }
        }
        if let Recorder::Lines(lines) = &mut self.recorder
            && let Err(failure) = lines.submit(echo, &self.screen)
        {
            show(
                format!(
                    "\r\nbackturn: this turn is not protected: {}\r\n",
                    failure.to_string().escape_debug()
                )
                .as_bytes(),
            )?;
        }
        Ok(())
    }

    fn open_menu(&mut self) -> io::Result<Option<Switch>> {
        let session = match &mut self.recorder {
            Recorder::Hooks(agent, news) => news.session().or_else(|| {
                let sessions = self.opener.open(None).ok()?.sessions().ok()?;
                sessions
                    .into_iter()
                    .rfind(|session| session.agent.as_deref() == Some(agent.name()))
                    .map(|session| session.id)
            }),
            Recorder::Lines(lines) => Some(lines.session.clone()),
        };
        show(self.screen.put_modes_aside().as_bytes())?;
        let options =
            menu::Options { color: self.color, in_alternate_screen: self.screen.is_alternate() };
        let outcome = menu::open(self.opener, session, options).or_else(|failure| {
            menu::show_failure(&failure, options).map(|()| menu::Report::default())
        });
        show(self.screen.bring_back().as_bytes())?;
        self.resize();
        let switch = outcome.map_err(|failure| io::Error::other(failure.to_string()))?.switch;
        Ok(switch.filter(|switch| matches!(&self.recorder, Recorder::Hooks(agent, _) if switch.to.agent == Some(*agent))))
    }

    fn relaunch(
        &mut self,
        program: &OsStr,
        arguments: &[OsString],
        switch: &Switch,
    ) -> io::Result<()> {
        let Recorder::Hooks(agent, news) = &mut self.recorder else { return Ok(()) };
        self.pty.end()?;
        show(self.screen.reset().as_bytes())?;
        let Launch { arguments, paste, .. } = agent.relaunch(
            arguments,
            |word| news.was_sent(word),
            &switch.to.session,
            switch.prompt.as_deref(),
        );
        news.start_over(&switch.to.session);
        self.paste = paste.map(|(sign, text)| (sign, text, Instant::now()));
        self.screen = Screen::new(self.terminal.size());
        self.pty = Pty::spawn(
            &self.terminal,
            self.opener.dir(),
            program,
            &arguments,
            self.recorder.variable(),
        )?;
        Ok(())
    }
}
