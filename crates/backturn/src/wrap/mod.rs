//! `backturn start`: runs a program on a pseudo-terminal, and passes on every byte but the menu's key.

mod banner;
pub mod hook_events;
mod keys;
mod lines;
mod screen;
mod switch;

use std::{
    ffi::{OsStr, OsString},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use backturn_agents::{Agent, internal::TerminalExt};
use backturn_sys::{
    pty::{self, Event, Pty},
    terminal::RawTerminal,
};

use self::{
    banner::Banner,
    hook_events::HookEvents,
    keys::{Key, MenuKey},
    lines::LineRecorder,
    screen::Screen,
};
use crate::{
    child,
    context::{Opener, SESSION_VARIABLE},
    failure::{Failure, Result},
    menu::{self, Switch},
};

/// A program that has printed nothing for this long is taken to wait for its user.
const QUIET: Duration = Duration::from_millis(700);
/// After this long, a prompt is pasted even if the input box was not recognised.
const LONGEST_START: Duration = Duration::from_secs(20);

/// What records the program's turns.
enum Recorder {
    Hooks(Agent, HookEvents),
    Lines(Box<LineRecorder>),
}

struct Wrapper<'a> {
    opener: &'a Opener,
    /// The folder that the agent's command line tells it to work in, or an empty path.
    named_folder: PathBuf,
    color: bool,
    terminal: RawTerminal,
    menu_key: MenuKey,
    recorder: Recorder,
    pty: Pty,
    screen: Screen,
    last_output: Instant,
    pending_paste: Option<PendingPaste>,
    banner: Banner,
}

/// A prompt that waits for the input box of a relaunched agent.
struct PendingPaste {
    /// Text on the screen that shows that the input box is there.
    marker: &'static str,
    prompt: String,
    since: Instant,
}

/// Why the wrapper stops relaying for the program's current process.
enum Stop {
    Exited(u8),
    /// The user has moved to another conversation in the menu.
    Switch(Switch),
}

fn terminal_failure(cause: io::Error) -> Failure {
    let hint = "Start the agent without `backturn start`; its hooks still record.";
    Failure::io("use the terminal", cause, hint)
}

/// Runs `program` to its end, and returns its exit status. Without `agent`, it has no hooks.
pub fn run(
    opener: &Opener,
    color: bool,
    agent: Option<Agent>,
    program: &OsStr,
    arguments: &[OsString],
) -> Result<u8> {
    let menu_key = MenuKey::parse(opener.open(None)?.settings().text("menu.key").unwrap_or("off"))?;
    let recorder = match agent {
        Some(agent) => Recorder::Hooks(agent, HookEvents::new(agent).map_err(terminal_failure)?),
        None => Recorder::Lines(Box::new(LineRecorder::begin(opener, program)?)),
    };
    let first_arguments = match agent {
        Some(agent) => agent.launch(arguments).arguments,
        None => arguments.to_vec(),
    };
    let terminal = RawTerminal::enter().map_err(terminal_failure)?;
    let pty = spawn(&terminal, opener.dir(), program, &first_arguments, &recorder)
        .map_err(terminal_failure)?;
    let mut wrapper = Wrapper {
        opener,
        named_folder: agent.and_then(|agent| agent.folder_in(arguments)).unwrap_or_default(),
        color,
        screen: Screen::new(terminal.size()),
        terminal,
        menu_key,
        recorder,
        pty,
        last_output: Instant::now(),
        pending_paste: None,
        banner: Banner::default(),
    };
    let status = loop {
        match wrapper.relay().map_err(terminal_failure)? {
            Stop::Exited(status) => break status,
            Stop::Switch(switch) => {
                wrapper.switch(program, arguments, &switch).map_err(terminal_failure)?
            }
        }
    };
    drop(wrapper.terminal);
    if let Recorder::Lines(lines) = wrapper.recorder {
        lines.end()?;
    }
    Ok(status)
}

/// Starts `program` on a new pseudo-terminal, by way of `backturn monitor`.
fn spawn(
    terminal: &RawTerminal,
    dir: &Path,
    program: &OsStr,
    arguments: &[OsString],
    recorder: &Recorder,
) -> io::Result<Pty> {
    let mut monitor = child::backturn(dir)?;
    monitor.args(["monitor", "--"]).arg(program).args(arguments);
    match recorder {
        Recorder::Hooks(_, events) => monitor.env(hook_events::VARIABLE, events.path()),
        Recorder::Lines(lines) => monitor.env(SESSION_VARIABLE, &lines.session),
    };
    Pty::spawn(terminal, monitor)
}

/// The job of `backturn monitor`: runs `program` as a shell would, and returns its exit status.
pub fn monitor(program: &mut Command) -> Result<u8> {
    pty::lead_session(program).map_err(terminal_failure)?;
    pty::supervise(&child::spawn(program)?).map_err(terminal_failure)
}

fn write_to_terminal(bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes.as_ref())?;
    out.flush()
}

fn without_blanks(text: &str) -> String {
    text.split_whitespace().collect()
}

impl Wrapper<'_> {
    fn relay(&mut self) -> io::Result<Stop> {
        loop {
            let waits = self.pending_paste.is_some() || self.banner.waits_to_be_drawn();
            let timeout = waits.then_some(QUIET / 4);
            match self.pty.next_event(&self.terminal, timeout)? {
                Event::Output(bytes) => self.relay_output(&bytes)?,
                Event::Input(bytes) => {
                    if let Some(switch) = self.relay_input(&bytes)? {
                        return Ok(Stop::Switch(switch));
                    }
                }
                Event::Resized => self.resize(),
                Event::Suspended => {
                    self.terminal.suspend()?;
                    self.resize();
                    self.pty.resume();
                }
                Event::Exited(status) => {
                    let _ = self.dismiss_banner(); // The terminal may be closed.
                    return Ok(Stop::Exited(status));
                }
                Event::Idle if self.last_output.elapsed() >= QUIET / 4 => {
                    write_to_terminal(self.banner.draw(&self.screen))?;
                }
                Event::Idle => {}
            }
            self.paste_if_ready();
        }
    }

    fn paste_if_ready(&mut self) {
        let Some(paste) = &self.pending_paste else { return };
        let waited = paste.since.elapsed();
        let has_settled = self.last_output.elapsed() > QUIET || waited > LONGEST_START / 2;
        // The input box is enough, since Gemini CLI reads pastes without asking for them to be marked.
        let shows_input_box = has_settled && self.screen.text().contains(paste.marker);
        if shows_input_box || (waited > LONGEST_START && self.screen.has_bracketed_paste()) {
            let prompt = paste.prompt.clone();
            self.paste(&prompt);
            self.pending_paste = None;
        }
    }

    fn dismiss_banner(&mut self) -> io::Result<()> {
        write_to_terminal(self.banner.dismiss(&self.screen))
    }

    fn relay_output(&mut self, bytes: &[u8]) -> io::Result<()> {
        write_to_terminal(self.banner.hide(&self.screen))?;
        write_to_terminal(bytes)?;
        self.screen.process_output(bytes);
        self.last_output = Instant::now();
        Ok(())
    }

    fn resize(&mut self) {
        let size = self.terminal.size();
        self.screen.resize(size);
        self.pty.resize(size);
    }

    /// Passes keys on to the program, unless they open the menu.
    fn relay_input(&mut self, input: &[u8]) -> io::Result<Option<Switch>> {
        let keys = self.menu_key.decode(input);
        let mut keys = keys.iter().peekable();
        while let Some((key, bytes)) = keys.next() {
            // Other sequences may be the terminal's answers to the program.
            if matches!(key, Key::Text(_) | Key::Enter | Key::Escape | Key::Control(_)) {
                self.dismiss_banner()?;
            }
            let is_quiet = self.last_output.elapsed() > QUIET;
            let is_idle = || match &mut self.recorder {
                Recorder::Hooks(_, events) => events.is_idle(is_quiet),
                Recorder::Lines(_) => is_quiet,
            };
            if self.menu_key.opens_menu(key, is_idle) {
                return self.open_menu();
            }
            // If both presses of Esc came together, the agent need not see the first.
            let escape_follows = keys.peek().is_some_and(|(next, _)| *next == Key::Escape);
            if self.menu_key.awaits_second_press() && escape_follows {
                continue;
            }
            if *key == Key::Enter {
                let is_planning = self.is_planning();
                match &mut self.recorder {
                    Recorder::Hooks(_, events) => events.note_mode(is_planning),
                    Recorder::Lines(_) => self.begin_turn_for_line()?,
                }
            }
            if let Recorder::Lines(lines) = &mut self.recorder {
                lines.track_key(key, self.pty.echo(), &self.screen);
            }
            self.pty.send(bytes);
        }
        Ok(None)
    }

    /// Takes the checkpoint before the program sees the end of the line.
    fn begin_turn_for_line(&mut self) -> io::Result<()> {
        let echo = self.pty.echo();
        let began = Instant::now();
        // A line is only recorded once the program has shown it, so give it a moment to do so.
        while let Recorder::Lines(lines) = &self.recorder
            && lines.awaits_echo(echo, &self.screen)
            && began.elapsed() < QUIET / 2
        {
            if let Some(bytes) = self.pty.next_output(QUIET / 20)? {
                self.relay_output(&bytes)?;
            }
        }
        if let Recorder::Lines(lines) = &mut self.recorder
            && let Err(failure) = lines.submit(echo, &self.screen)
        {
            log::debug!("the wrapper cannot begin a turn: {failure}");
            let cause = failure.to_string().escape_debug().to_string();
            write_to_terminal(format!("\r\nbackturn: this turn is not protected: {cause}\r\n"))?;
        }
        Ok(())
    }

    /// Where the program records, which may be a worktree that it has entered, and its session
    /// there. Before any hook has named the session, it is the agent's newest.
    fn current_session(&mut self) -> (Opener, Option<String>) {
        let opener = self.opener.at(&self.named_folder);
        let (agent, events) = match &mut self.recorder {
            Recorder::Lines(lines) => return (opener, Some(lines.session.clone())),
            Recorder::Hooks(agent, events) => (*agent, events),
        };
        if let Some(session) = events.session() {
            return (opener.following(events.process(), Some(&session)), Some(session));
        }
        let sessions = opener.open(None).and_then(|workspace| Ok(workspace.sessions()?));
        let mut sessions = sessions.unwrap_or_default().into_iter();
        let newest = sessions.rfind(|session| session.agent.as_deref() == Some(agent.name()));
        (opener, newest.map(|session| session.id))
    }

    /// Returns the conversation that the user moved to, if the running agent can resume it.
    fn open_menu(&mut self) -> io::Result<Option<Switch>> {
        self.dismiss_banner()?;
        let (opener, session) = self.current_session();
        let options =
            menu::Options { color: self.color, in_alternate_screen: self.screen.is_alternate() };
        write_to_terminal(self.screen.suspend_sequence())?;
        let switch = match menu::open(&opener, session, options) {
            Ok(report) => {
                // Nothing else on the agent's screen shows that files have gone back.
                if let (Some(message), None) = (report.messages.last(), &report.switch) {
                    self.banner.set(message);
                }
                Ok(report.switch)
            }
            Err(failure) => menu::show_failure(&failure, options).map(|()| None),
        };
        write_to_terminal(self.screen.restore_sequence())?;
        self.resize();
        let switch = switch.map_err(|failure| io::Error::other(failure.to_string()))?;
        match &self.recorder {
            Recorder::Hooks(agent, _) => {
                Ok(switch.filter(|switch| switch.to.agent == Some(*agent)))
            }
            Recorder::Lines(_) => Ok(None),
        }
    }
}
