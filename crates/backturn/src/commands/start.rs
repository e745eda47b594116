use std::{
    ffi::OsString,
    io::{self, IsTerminal},
};

use backturn_agents::{
    Agent,
    internal::{self, TerminalExt},
};
use backturn_sys::pty::Pty;

use crate::{
    child,
    context::Context,
    failure::{Failure, Result},
    ui::style,
    wrap,
};

/// What to say on a system where backturn cannot stand between a program and its terminal.
pub(super) const WITHOUT_MENU_KEY: &str = "On this system Esc Esc opens no menu. To go back, type \
    /backturn in the agent, or run `backturn rewind` in another terminal.";

/// Run an agent so that Esc Esc opens the rewind menu inside it
///
/// After a rewind the agent carries on in the new session, with your prompt back in its box. Any
/// other program gets a turn for each line that you submit, and rewinds code only.
#[derive(clap::Args)]
pub struct Start {
    /// An agent such as claude or codex, or any other program, and its arguments
    #[arg(
        value_name = "AGENT",
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    command: Vec<OsString>,
}

impl Start {
    pub fn run(self, context: &Context<'_>) -> Result {
        let (program, arguments) = self.command.split_first().expect("a required argument");
        let named =
            std::path::Path::new(program).file_name().and_then(|name| Agent::named(name.to_str()?));
        // If this command is the agent's alias, it also runs for the agent's subcommands.
        if named.is_some_and(|agent| !agent.converses(arguments)) {
            return Err(self.hand_over(context));
        }
        if !Pty::IS_SUPPORTED {
            context.ui.err().put(style::FAINT, format!("backturn: {WITHOUT_MENU_KEY}")).end();
            let root = context.workspace().map_or(context.dir(), |workspace| workspace.root());
            if !named.is_some_and(|agent| agent.is_installed(&context.env, root)) {
                context.ui.warn(
                    "no turns are recorded without hooks; use `backturn install` or `backturn run -- CMD`",
                );
            }
            return Err(self.hand_over(context));
        }
        // The same goes for an agent that is used in a pipe.
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            if named.is_none() {
                context
                    .ui
                    .warn("without a terminal no turns are recorded; use `backturn run -- CMD`");
            }
            return Err(self.hand_over(context));
        }
        let workspace = context.workspace();
        let root = workspace.as_ref().map_or(context.dir(), |workspace| workspace.root());
        let agent = named.filter(|agent| agent.is_installed(&context.env, root));
        // The alias must start the agent even in a folder where backturn cannot work.
        let can_record = workspace.and_then(|workspace| match agent {
            Some(_) => Ok(()),
            None => Ok(workspace.require_allowed()?),
        });
        match can_record {
            Err(cause) if named.is_some() => {
                context.ui.warn(format!("{cause}; the agent starts without the rewind menu"));
                return Err(self.hand_over(context));
            }
            other => other?,
        }
        if let Some(agent) = agent {
            for obstacle in internal::obstacles(agent, root, arguments) {
                context.ui.warn(format!("{}. {}", obstacle.problem, obstacle.remedy));
            }
        } else {
            let remedy = named.map(|agent| {
                format!(" `backturn install {}` adds the conversation.", agent.name())
            });
            let note = format!(
                "backturn: each line that you submit begins a turn, and the menu rewinds code only.{}",
                remedy.unwrap_or_default()
            );
            context.ui.err().put(style::FAINT, note).end();
        }
        context.exit_with(wrap::run(
            &context.opener()?,
            context.ui.has_color(),
            agent,
            program,
            arguments,
        )?);
        Ok(())
    }

    /// Replaces this process with the program. It returns only if the program cannot be started.
    fn hand_over(&self, context: &Context<'_>) -> Failure {
        let mut command = child::command(&self.command, context.dir());
        let cause = backturn_sys::child::replace_this_process(&mut command);
        child::cannot_start(&command, cause)
    }
}
