//! `backturn hook`: what an agent runs at each event.
//!
//! Whatever happens, it exits with 0, in time, and prints nothing but its reply. So it parses its
//! arguments by hand, and leaves the recording to a worker that it need not wait for.

mod command;
pub mod inherit;
pub mod status;
mod worker;

use std::{
    io::{self, IsTerminal, Write},
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use backturn_agents::{
    Agent, Answer, HOOKS_VARIABLE, Hook, Moment,
    internal::{self, HookExt},
};
use backturn_core::{Environment, Workspace, internal::WorkspaceExt};
use backturn_sys::{background, deadline::DeadlineReader};

use self::{status::HookStatus, worker::Outcome};
use crate::{child, context::SESSION_VARIABLE, debug_log, wrap};

const USUAL_LIMIT: Duration = Duration::from_secs(10);
/// The limit before the agent's first write, while the session's first checkpoint is unfinished.
const BASELINE_LIMIT: Duration = Duration::from_secs(120);
/// Agents allow about a second at an interrupt and at their end, and should not start slowly.
const BRIEF_LIMIT: Duration = Duration::from_millis(600);

/// The arguments of `backturn hook`.
#[derive(Default)]
pub struct Invocation {
    agent: Option<Agent>,
    /// The id of the agent's process.
    pid: Option<u32>,
    /// Where relative paths start.
    dir: PathBuf,
    /// If this process is itself a worker: the id of the hook's process.
    worker_of: Option<u32>,
    /// The plugin runs this hook, and not a registration that `install` has made.
    is_from_plugin: bool,
}

impl Invocation {
    /// Returns `None` if the command is another one, or if only its help is wanted.
    pub fn from_arguments() -> Option<Self> {
        let mut arguments = std::env::args_os().skip(1);
        let mut invocation = Self::default();
        let mut is_hook = false;
        while let Some(argument) = arguments.next() {
            match argument.to_str().unwrap_or_default() {
                "-h" | "--help" => return None,
                "-C" => invocation.dir = arguments.next().unwrap_or_default().into(),
                "--pid" => {
                    invocation.pid = arguments.next().and_then(|pid| pid.to_str()?.parse().ok());
                }
                worker::OPTION => {
                    invocation.worker_of =
                        arguments.next().and_then(|pid| pid.to_str()?.parse().ok());
                }
                "--plugin" => invocation.is_from_plugin = true,
                "--session" | "--color" => {
                    arguments.next();
                }
                option if option.starts_with('-') => {}
                "hook" if !is_hook => is_hook = true,
                _ if !is_hook => return None,
                name => invocation.agent = invocation.agent.or(Agent::named(name)),
            }
        }
        is_hook.then_some(invocation)
    }

    pub fn run(self) {
        if let Some(pid) = self.pid.filter(|_| self.agent.is_some_and(internal::strips_variables)) {
            inherit::inherit_variables(pid);
        }
        let _ = debug_log::start(); // A hook may not complain. `doctor` reports the problem.
        // A panic's message may quote the payload, so only its place is logged.
        panic::set_hook(Box::new(|panic| {
            if let Some(location) = panic.location() {
                log::debug!("hook failed: a panic at {location}");
            }
        }));
        let Some(agent) = self.agent.filter(|_| !io::stdin().is_terminal()) else {
            log::debug!("hook skipped: no known agent is named, or stdin is a terminal");
            if io::stderr().is_terminal() {
                let note =
                    "`backturn hook AGENT` is for agents to run. `backturn install` sets that up.";
                let _ = writeln!(io::stderr(), "{note}");
            }
            return;
        };
        if let Some(hook_pid) = self.worker_of {
            let _ = panic::catch_unwind(AssertUnwindSafe(|| self.work(agent, hook_pid)));
            return;
        }
        if let Ok(Some(reply)) = panic::catch_unwind(AssertUnwindSafe(|| self.handle(agent))) {
            let _ = writeln!(io::stdout(), "{reply}"); // The agent may have stopped listening.
        }
    }

    /// Reads the event from stdin and acts on it. Returns the reply for the agent, if there is one.
    fn handle(&self, agent: Agent) -> Option<String> {
        let began = Instant::now();
        log::debug!(
            "hook started by {}, with backturn {}",
            agent.name(),
            env!("CARGO_PKG_VERSION")
        );
        // The payload is read even if hooks are off, so that the agent's write does not fail.
        let input = DeadlineReader::stdin(began + USUAL_LIMIT).ok()?;
        let parsed = internal::hear_any_host(agent, input);
        if std::env::var_os(HOOKS_VARIABLE).is_some_and(|value| value == "off") {
            log::debug!("hook skipped: {HOOKS_VARIABLE} is off");
            return None;
        }
        let hook = match parsed {
            Ok(Some(hook)) => hook,
            Ok(None) => {
                log::debug!(
                    "hook skipped: the event needs no record, as for a tool that only reads"
                );
                return None;
            }
            Err(cause) => {
                log::debug!("hook failed: {cause}");
                HookStatus::new(&environment().ok()?, agent).record_run(Some(&cause.to_string()));
                return None;
            }
        };
        let agent = hook.agent();
        log::debug!(
            "hook received: {:?} of session {}, in {}",
            hook.moment(),
            hook.session(),
            hook.dir().display()
        );
        let env = environment();
        if let Ok(env) = &env
            && self.is_from_plugin
        {
            let root = Workspace::root_of(env, hook.dir()).unwrap_or_else(|_| hook.dir().into());
            if internal::has_installed_hooks(agent, &root) {
                log::debug!("hook skipped: the installed hook records, so the plugin's does not");
                return None;
            }
            HookStatus::new(env, agent).record_plugin_run();
            let _ = internal::keep_program(env); // The plugin then goes on using the launcher.
        }
        wrap::hook_events::send(agent, self.pid, &hook);

        if let Some(arguments) = hook.command() {
            log::debug!("hook skipped: the prompt is the /backturn command, which is no turn");
            return self.answer_command(env.as_ref().ok(), &hook, arguments);
        }
        if !matches!(hook.moment(), Moment::BeforeWrite | Moment::Within)
            && env.as_ref().is_ok_and(|env| self.enclosing_command(env, &hook).is_some())
        {
            log::debug!("hook skipped: the turn is that of the command which started the agent");
            return None;
        }
        let answer = match &env {
            Ok(env) => self.record(env, agent, &hook, began),
            Err(cause) => {
                log::debug!("hook failed: {cause}");
                warning(format!("this turn is not protected: {cause}"))
            }
        };
        hook.reply(&answer)
    }

    /// Records the event on stdin for the hook that started this process. The hook has read the
    /// same event and settings already. Should they fail here, it sees its worker end and says so.
    fn work(&self, agent: Agent, hook_pid: u32) {
        background::detach();
        if let (Ok(Some(hook)), Ok(env)) = (agent.hear(io::stdin()), environment()) {
            let status = HookStatus::new(&env, agent);
            worker::work(&hook, hook_pid, self.open(&env, &hook), &status, io::stdout());
        }
    }

    /// The command that runs [`Self::work`].
    fn worker_command(&self, agent: Agent) -> io::Result<Command> {
        let mut command = child::backturn(&self.dir)?;
        command.args(["hook", agent.name(), worker::OPTION, &std::process::id().to_string()]);
        if let Some(pid) = self.pid {
            command.args(["--pid", &pid.to_string()]);
        }
        Ok(command)
    }

    fn open(&self, env: &Environment, hook: &Hook) -> backturn_core::Result<Workspace> {
        match self.enclosing_command(env, hook) {
            Some(workspace) => Ok(workspace),
            None => hook.open_workspace(env, &self.dir, self.pid),
        }
    }

    /// The workspace in the session of the `run` or `fork` that has started the agent in it, if one
    /// has. The agent's tool calls are then the steps of that command's turn. In a session of their
    /// own, they would overlap that turn, and no change could be told to be either's.
    fn enclosing_command(&self, env: &Environment, hook: &Hook) -> Option<Workspace> {
        let session = std::env::var(SESSION_VARIABLE).ok()?;
        let workspace = Workspace::open(env, self.dir.join(hook.dir())).ok()?;
        workspace.runs_command_in(&session).then(|| workspace.with_session(&session).ok())?
    }

    fn answer_command(
        &self,
        env: Option<&Environment>,
        hook: &Hook,
        arguments: &str,
    ) -> Option<String> {
        let is_first = env.zip(hook.key_of_shared_prompt()).is_none_or(|(env, key)| {
            HookStatus::new(env, hook.agent()).claim_command(hook.session(), key)
        });
        is_first.then(|| {
            let dir = self.dir_for_command(env, hook);
            hook.reply_in_place(&command::answer(&dir, hook.session(), arguments))
        })
    }

    /// Where `/backturn` runs: in the agent's folder, unless that has left the session's workspace.
    fn dir_for_command(&self, env: Option<&Environment>, hook: &Hook) -> PathBuf {
        let dir = self.dir.join(hook.dir());
        // The command itself reports a workspace that cannot be opened.
        let Some(workspace) = env.and_then(|env| self.open(env, hook).ok()) else { return dir };
        match Workspace::root_of(workspace.environment(), &dir) {
            Ok(root) if root == workspace.root() => dir,
            _ => workspace.root().to_owned(),
        }
    }

    /// Has a worker record the event, and warns the user if it fails or is late.
    fn record(&self, env: &Environment, agent: Agent, hook: &Hook, began: Instant) -> Answer {
        let status = HookStatus::new(env, agent);
        let is_prompt = hook.moment() == Moment::Prompt;
        let open = || self.open(env, hook);
        let deadline = |has_baseline| began + time_limit(hook, has_baseline);
        let worker = if background::CAN_FORK {
            worker::fork(hook, open, &status)
        } else {
            self.worker_command(agent).and_then(|command| worker::spawn(hook, command))
        };
        let problem = match worker::wait(worker, &status, deadline) {
            Outcome::Recorded(answer) => {
                if is_prompt {
                    status.clear_warned(hook.session());
                }
                return answer;
            }
            _ if must_be_brief(hook) => return Answer::default(),
            // The first tool that writes will wait for the baseline.
            Outcome::Late { has_baseline: false } if !hook.precedes_writes() => {
                return Answer::default();
            }
            Outcome::Late { has_baseline } => {
                let _ = open().and_then(|workspace| workspace.let_agent_go()); // The user is told anyway.
                let seconds = time_limit(hook, has_baseline).as_secs();
                format!(
                    "a checkpoint is taking over {seconds} s and goes on in the background, \
                     so this turn is not fully protected"
                )
            }
            Outcome::Failed(cause) => format!("this turn is not protected: {cause}"),
        };
        // The user is warned once in a turn, and not at each of its tools.
        let is_first_warning = status.mark_warned(hook.session());
        if is_first_warning || is_prompt { warning(problem) } else { Answer::default() }
    }
}

fn environment() -> backturn_core::Result<Environment> {
    Environment::from_process().map(Environment::skipping_broken_settings)
}

fn must_be_brief(hook: &Hook) -> bool {
    matches!(hook.moment(), Moment::Start | Moment::Interrupt | Moment::End)
}

/// How long the agent is kept waiting for the event to be recorded.
fn time_limit(hook: &Hook, has_baseline: bool) -> Duration {
    if must_be_brief(hook) {
        BRIEF_LIMIT
    } else if hook.precedes_writes() && !has_baseline {
        BASELINE_LIMIT
    } else {
        USUAL_LIMIT
    }
}

fn warning(text: String) -> Answer {
    let mut answer = Answer::default();
    answer.warnings.push(text);
    answer
}
