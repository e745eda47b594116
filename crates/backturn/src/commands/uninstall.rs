use backturn_agents::{Setup, internal::TerminalExt};
use backturn_sys::pty::Pty;

use crate::{context::Context, failure::Result, setup::SetupArgs};

/// Remove what `install` added; your checkpoints stay
#[derive(clap::Args)]
pub struct Uninstall {
    #[command(flatten)]
    setup: SetupArgs,
}

impl Uninstall {
    pub fn run(self, context: &Context<'_>) -> Result {
        let place = self.setup.place(context)?;
        let setups = self
            .setup
            .agents(|_| true)
            .into_iter()
            .map(|agent| agent.plan_uninstall(&context.env, &place));
        let setups = setups.collect::<backturn_core::Result<Vec<Setup>>>()?;
        let aliases: Vec<String> = setups
            .iter()
            .filter(|setup| {
                Pty::IS_SUPPORTED && setup.agent.can_resume() && !setup.edits.is_empty()
            })
            .map(|setup| super::install::alias(setup.agent))
            .collect();
        context.ui.json(&self.setup.apply(context, setups, false)?);
        let mut out = context.ui.out();
        if !aliases.is_empty() {
            out.text("If your shell's start-up file has these lines, remove them too:").end();
        }
        for alias in aliases {
            out.text(format!("  {alias}")).end();
        }
        Ok(())
    }
}
