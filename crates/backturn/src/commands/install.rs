use backturn_agents::Agent;
use backturn_core::{ErrorKind, Workspace};
use backturn_sys::pty::Pty;

use crate::{
    context::Context,
    failure::{Failure, Result},
    setup::SetupArgs,
    ui::style,
};

/// Register backturn with your agents, so that every turn is checkpointed
///
/// Your other settings, comments and layout stay as they are. It is safe to run again.
#[derive(clap::Args)]
pub struct Install {
    #[command(flatten)]
    setup: SetupArgs,
    /// Also record your trust in the hooks, where an agent would ask for it
    #[arg(long)]
    trust: bool,
}

impl Install {
    pub fn run(self, context: &Context<'_>) -> Result {
        let agents = self.setup.agents(Agent::is_present);
        let place = self.setup.place(context)?;
        if agents.is_empty() {
            let hint = "Install one, or name it: `backturn install claude`. \
                For any other, use `backturn run -- CMD`.";
            return Err(Failure::of_kind(
                ErrorKind::NotFound,
                "found none of claude, codex, gemini and opencode",
                Some(hint),
            ));
        }
        let setups = agents.iter().map(|agent| agent.plan_install(&context.env, &place));
        let setups = setups.collect::<backturn_core::Result<Vec<_>>>()?;
        let aliases: Vec<_> = agents
            .iter()
            .filter(|_| Pty::IS_SUPPORTED)
            .map(|agent| format!("alias {0}='backturn start {0}'", agent.name()))
            .collect();
        let last_steps: Vec<_> = setups.iter().map(|setup| setup.last_step).collect();
        let mut fields = self.setup.apply(context, setups, " is set up already.")?;
        if !self.setup.dry_run {
            backturn_agents::internal::keep_program(&context.env)?;
        }
        let root = Workspace::root_of(&context.env, context.dir())?;
        for (number, (agent, last_step)) in agents.into_iter().zip(last_steps).enumerate() {
            if self.trust && !self.setup.dry_run && agent.trust(&root)? {
                fields["agents"][number]["last_step"].take();
                context.ui.out().text(format!("{} now trusts the hooks.", agent.title())).end();
            } else if let Some(step) = last_step {
                context.ui.out().put(style::NOTE, "Note: ").text(step).end();
            }
        }
        let mut out = context.ui.out();
        if aliases.is_empty() {
            out.text(super::start::WITHOUT_MENU_KEY).end();
        } else {
            out.text("For Esc Esc to open the rewind menu inside the agent, ");
            out.text("add to your shell's start-up file:").end();
        }
        for alias in &aliases {
            out.text("  ").put(style::STRONG, alias).end();
        }
        fields["aliases"] = aliases.into();
        context.ui.json(&fields);
        Ok(())
    }
}
