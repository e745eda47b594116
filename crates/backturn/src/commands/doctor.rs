use backturn_agents::Agent;
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::{self, Result},
    hook::notes::Notes,
    render::{self, json},
    ui::{Out, style},
};

/// Say for each agent whether its hooks are present, trusted and firing, and how to mend them
///
/// The exit status is 1 if hooks that are installed do not work.
#[derive(clap::Args)]
pub struct Doctor {}

impl Doctor {
    pub fn run(self, context: &Context<'_>) -> Result {
        let (workspace, ui) = (context.workspace()?, context.ui);
        let sessions = workspace.sessions()?;
        let mut reports = Vec::new();
        for agent in Agent::all() {
            let health = agent.health(&context.env, workspace.root());
            let (last_hook, failure) = Notes::new(&context.env, agent).last_fired().unzip();
            let own =
                sessions.iter().filter(|session| session.agent.as_deref() == Some(agent.name()));
            let last_checkpoint = own.filter_map(|session| session.last_checkpoint).max();
            let is_installed = !health.files.is_empty();
            let is_trusted = !health.concerns.iter().any(|concern| concern.is_about_trust);
            let mut problems: Vec<(String, String)> = health
                .concerns
                .into_iter()
                .map(|concern| (concern.problem, concern.remedy))
                .collect();
            let failed = failure.flatten().filter(|_| is_installed);
            problems.extend(failed.map(|cause| {
                (
                    format!("the last hook failed: {cause}"),
                    "Mend that, then send a prompt.".to_owned(),
                )
            }));

            let mut out = ui.out();
            out.put(style::STRONG, agent.title());
            if is_installed {
                out.end();
                health.files.iter().for_each(|file| row(&mut out, "Hooks", file.display()));
                row(&mut out, "Trusted", if is_trusted { "yes" } else { "no" });
                let never = format!("not yet; restart {} and send a prompt", agent.title());
                row(
                    &mut out,
                    "Firing",
                    last_hook.map_or(never, |time| format!("last on {}", render::time(time))),
                );
                row(
                    &mut out,
                    "Checkpoint",
                    last_checkpoint.map_or("none in this workspace".to_owned(), |time| {
                        format!("last on {}", render::time(time))
                    }),
                );
            } else if agent.is_present() {
                out.text(format!(" has no hooks. `backturn install {}` adds them.", agent.name()))
                    .end();
            } else {
                out.put(style::FAINT, " was not found.").end();
            }
            for (problem, remedy) in &problems {
                out.put(style::BAD, format!("  {:<12}", "Problem")).text(problem).end();
                row(&mut out, "", remedy);
                context.exit_with(failure::ERROR);
            }
            reports.push(json!({
                "agent": agent.name(),
                "found": agent.is_present(),
                "installed": is_installed,
                "files": json::list(&health.files, |file| file.to_string_lossy().into()),
                "trusted": is_installed && is_trusted,
                "last_hook": last_hook.map(json::time),
                "last_checkpoint": last_checkpoint.map(json::time),
                "problems": json::list(&problems, |(problem, remedy)| json!({"problem": problem, "remedy": remedy})),
            }));
        }
        ui.json(&json!({"workspace": workspace.root().to_string_lossy(), "agents": Value::from(reports)}));
        Ok(())
    }
}

fn row(out: &mut Out<'_>, name: &str, value: impl std::fmt::Display) {
    out.text(format!("  {name:<12}{value}")).end();
}
