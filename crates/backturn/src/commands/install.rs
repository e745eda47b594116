use backturn_agents::{
    Agent, Place, Setup,
    internal::{self, Release, TerminalExt},
};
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
        let releases = Release::of_each(&self.setup.agents(Agent::is_present));
        let setups = self.plan(context, &releases, &self.setup.place(context)?)?;
        let agents: Vec<Agent> = setups.iter().map(|setup| setup.agent).collect();
        let aliases: Vec<_> = agents
            .iter()
            .filter(|agent| Pty::IS_SUPPORTED && agent.can_resume())
            .map(|agent| alias(*agent))
            .collect();
        let last_steps: Vec<_> = setups.iter().map(|setup| setup.last_step).collect();
        let mut fields = self.setup.apply(context, setups, true)?;
        if !self.setup.dry_run {
            internal::keep_program(&context.env)?;
        }
        let root = Workspace::root_of(&context.env, context.dir())?;
        for (number, (agent, last_step)) in agents.into_iter().zip(last_steps).enumerate() {
            if self.trust && !self.setup.dry_run && agent.trust(&root)? {
                fields["agents"][number]["last_step"].take();
                context.ui.out().text(format!("{} now trusts the hooks.", agent.title())).end();
            } else if let Some(step) = last_step {
                context.ui.out().put(style::NOTE, "Note: ").text(step).end();
            }
            for obstacle in internal::obstacles(agent, &root, &[]) {
                context.ui.warn(format!("{}. {}", obstacle.problem, obstacle.remedy));
            }
        }
        let mut out = context.ui.out();
        if !Pty::IS_SUPPORTED {
            out.text(super::start::WITHOUT_MENU_KEY).end();
        } else if !aliases.is_empty() {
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

    /// An agent that is too old is left out, unless it was named or is the only one.
    fn plan(
        &self,
        context: &Context<'_>,
        releases: &[Release],
        place: &Place,
    ) -> Result<Vec<Setup>> {
        if releases.is_empty() {
            let names: Vec<&str> = Agent::all().map(Agent::name).collect();
            let hint = "Install one, or name it: `backturn install claude`. \
                For any other, use `backturn run -- CMD`.";
            let message = format!("found none of {}", names.join(", "));
            return Err(Failure::of_kind(ErrorKind::NotFound, message, Some(hint)));
        }
        let may_leave_out = self.setup.agents.is_empty() && releases.len() > 1;
        let mut setups = Vec::new();
        for release in releases {
            let title = release.agent.title();
            match release.plan_install(&context.env, place) {
                Err(cause) if may_leave_out && cause.kind() == ErrorKind::Refused => {
                    context.ui.warn(format!("{cause}. It gets no hooks until you update it."));
                    continue;
                }
                setup => setups.push(setup?),
            }
            if let Some((version, remark)) = release.version.zip(release.untested()) {
                let note = format!("{title} {version} is {remark}.");
                context.ui.out().put(style::NOTE, "Note: ").text(note).end();
            }
        }
        Ok(setups)
    }
}

/// The line with which a shell starts `agent` through backturn.
pub(super) fn alias(agent: Agent) -> String {
    format!("alias {0}='backturn start {0}'", agent.name())
}
