//! `backturn hook`: what an agent runs at each event.
//!
//! Whatever happens, it exits with 0, in time, and prints nothing but its reply. So it takes its
//! arguments apart by hand, and leaves the recording to a worker that it need not wait for.

mod command;
pub mod notes;
mod worker;

use std::{
    io::{self, IsTerminal, Read, Write},
    os::fd::AsFd,
    path::PathBuf,
    time::{Duration, Instant},
};

use backturn_agents::{Agent, Answer, HOOKS_VARIABLE, Hook, Moment, internal::HookExt};
use backturn_core::{Environment, Workspace};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::{notes::Notes, worker::Outcome};

const USUAL: Duration = Duration::from_secs(10);
const FOR_BASELINE: Duration = Duration::from_secs(120);
/// Agents allow about a second at an interrupt and at their end, and should not start slowly.
const BRIEF: Duration = Duration::from_millis(600);

#[derive(Default)]
pub struct Call {
    agent: Option<Agent>,
    /// The agent's process.
    pid: Option<u32>,
    dir: Option<PathBuf>,
}

/// A reader that fails once its time is up.
struct Until<R>(R, Instant);

impl<R: Read + AsFd> Read for Until<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = Timespec::try_from(self.1.saturating_duration_since(Instant::now()))
            .map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&left))? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.0.read(buffer),
        }
    }
}

impl Call {
    /// `None` if the command is another, or only its help is wanted.
    pub fn from_arguments() -> Option<Self> {
        let (mut arguments, mut call, mut is_hook) =
            (std::env::args_os().skip(1), Self::default(), false);
        while let Some(argument) = arguments.next() {
            match argument.to_str().unwrap_or_default() {
                "-h" | "--help" => return None,
                "-C" => call.dir = arguments.next().map(PathBuf::from),
                "--pid" => call.pid = arguments.next().and_then(|pid| pid.to_str()?.parse().ok()),
                "--session" | "--color" => drop(arguments.next()),
                option if option.starts_with('-') => {}
                "hook" if !is_hook => is_hook = true,
                _ if !is_hook => return None,
                name => call.agent = call.agent.or(Agent::named(name)),
            }
        }
        is_hook.then_some(call)
    }

    pub fn answer(self) {
        std::panic::set_hook(Box::new(|_| {}));
        match self.agent {
            Some(agent) if !io::stdin().is_terminal() => {
                drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.serve(agent))))
            }
            _ if io::stderr().is_terminal() => {
                let _ = writeln!(
                    io::stderr(),
                    "`backturn hook AGENT` is for agents to run. `backturn install` sets that up."
                );
            }
            _ => {}
        }
    }

    fn serve(&self, agent: Agent) -> Option<()> {
        let began = Instant::now();
        // Unbuffered, or `poll` would wait for what the buffer holds already.
        let input = std::fs::File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
        let heard = agent.hear(Until(input, began + USUAL)).transpose()?;
        if std::env::var_os(HOOKS_VARIABLE).is_some_and(|value| value == "off") {
            return None;
        }
        let env = Environment::from_process().map(Environment::skipping_broken_settings);
        let hook = heard
            .inspect_err(|cause| {
                env.iter().for_each(|env| Notes::new(env, agent).fired(Some(cause.to_string())))
            })
            .ok()?;
        crate::wrap::news::tell(agent, self.pid, &hook);
        if let Some(arguments) = hook.command() {
            let text = command::answer(
                &self.dir_for_command(env.as_ref().ok(), &hook),
                hook.session(),
                arguments,
            );
            return writeln!(io::stdout(), "{}", hook.reply_in_place(&text)).ok();
        }
        let answer = match &env {
            Ok(env) => self.record(env, agent, &hook, began),
            Err(cause) => warning(format!("this turn is not protected: {cause}")),
        };
        writeln!(io::stdout(), "{}", hook.reply(&answer)?).ok()
    }

    fn open(&self, env: &Environment, hook: &Hook) -> backturn_core::Result<Workspace> {
        hook.open_workspace(env, &self.dir.clone().unwrap_or_default(), self.pid)
    }

    /// Where `/backturn` runs: in the agent's folder, unless that has left the session's workspace.
    fn dir_for_command(&self, env: Option<&Environment>, hook: &Hook) -> PathBuf {
        let dir = self.dir.clone().unwrap_or_default().join(hook.dir());
        // The command itself reports a workspace that cannot be opened.
        let Some(workspace) = env.and_then(|env| self.open(env, hook).ok()) else { return dir };
        match Workspace::root_of(workspace.environment(), &dir) {
            Ok(root) if root == workspace.root() => dir,
            _ => workspace.root().to_owned(),
        }
    }

    fn record(&self, env: &Environment, agent: Agent, hook: &Hook, began: Instant) -> Answer {
        let (notes, moment) = (Notes::new(env, agent), hook.moment());
        let open = || self.open(env, hook);
        let is_brief = matches!(moment, Moment::Start | Moment::Interrupt | Moment::End);
        let limit = |has_baseline: bool| match () {
            () if is_brief => BRIEF,
            () if hook.precedes_writes() && !has_baseline => FOR_BASELINE,
            () => USUAL,
        };
        let trouble = match worker::run(hook, open, &notes, |has_baseline| {
            began + limit(has_baseline)
        }) {
            Outcome::Recorded(answer) => {
                if moment == Moment::Prompt {
                    notes.forget_warning(hook.session());
                }
                return answer;
            }
            _ if is_brief => return Answer::default(),
            // The first tool that writes will wait for the baseline.
            Outcome::Late { has_baseline: false } if !hook.precedes_writes() => {
                return Answer::default();
            }
            Outcome::Late { has_baseline } => {
                let _ = open().and_then(|workspace| workspace.let_agent_go()); // The user is told anyway.
                format!(
                    "a checkpoint is taking over {} s and goes on in the background, so this turn is not fully protected",
                    limit(has_baseline).as_secs()
                )
            }
            Outcome::Failed(cause) => format!("this turn is not protected: {cause}"),
        };
        let is_first = notes.note_warning(hook.session());
        if is_first || moment == Moment::Prompt { warning(trouble) } else { Answer::default() }
    }
}

fn warning(text: String) -> Answer {
    let mut answer = Answer::default();
    answer.warnings.push(text);
    answer
}
