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
        let setups = setups.collect::<backturn_core::Result<_>>()?;
        context.ui.json(&self.setup.apply(context, setups, " has nothing to remove.")?);
        Ok(())
    }
}
