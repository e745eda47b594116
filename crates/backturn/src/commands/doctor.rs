use std::path::PathBuf;

use backturn_agents::{Agent, internal::Release};
use backturn_core::Session;
use serde_json::{Value, json};

use crate::{
    context::Context,
    debug_log,
    failure::{self, Result},
    hook::status::HookStatus,
    render::{self, json},
    ui::{Out, style},
};

/// Say for each agent whether its hooks are present, trusted and firing, and how to mend them
///
/// The exit status is 1 if hooks that are installed do not work.
#[derive(clap::Args)]
pub struct Doctor {}

/// The state of one agent's hooks.
struct Diagnosis {
    release: Release,
    /// The settings files that have the hooks. Without any, they are not installed.
    files: Vec<PathBuf>,
    is_trusted: bool,
    last_hook: Option<i64>,
    last_plugin_hook: Option<i64>,
    last_checkpoint: Option<i64>,
    problems: Vec<Problem>,
}

#[derive(serde::Serialize)]
struct Problem {
    problem: String,
    remedy: String,
}

impl Doctor {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let sessions = workspace.sessions()?;
        let mut agents = Vec::new();
        let mut absent = Vec::new();
        for release in Release::of_each(&Vec::from_iter(Agent::all())) {
            let diagnosis = Diagnosis::new(context, release, &sessions)?;
            if diagnosis.is_absent() {
                absent.push(release.agent.title());
            } else {
                diagnosis.print(&mut context.ui.out());
            }
            if !diagnosis.problems.is_empty() {
                context.exit_with(failure::ERROR);
            }
            agents.push(diagnosis.to_json());
        }
        if !absent.is_empty() {
            context.ui.out().put(style::FAINT, format!("Not found: {}.", absent.join(", "))).end();
        }
        context.ui.out().text(debug_log_advice(context)).end();
        context
            .ui
            .json(&json!({"workspace": workspace.root().to_string_lossy(), "agents": agents}));
        Ok(())
    }
}

fn debug_log_advice(context: &Context<'_>) -> String {
    let variable = debug_log::VARIABLE;
    match debug_log::open() {
        Ok(Some((path, _))) => format!(
            "The debug log is {}. Hooks write to it if the agent was started with {variable} too.",
            path.display()
        ),
        Ok(None) => format!(
            "If a turn is not recorded, start the agent with {variable}=1. Each hook then says \
             what it did in {}",
            debug_log::default_path(&context.env).display()
        ),
        Err(failure) => format!("{variable} is set, but backturn {failure}."),
    }
}

impl Diagnosis {
    fn new(context: &Context<'_>, release: Release, sessions: &[Session]) -> Result<Self> {
        let agent = release.agent;
        let health = release.health(&context.env, context.workspace()?.root());
        let status = HookStatus::new(&context.env, agent);
        let (last_run, last_plugin_hook) = (status.last_run(), status.last_plugin_run());
        let last_hook = last_run.as_ref().map(|run| run.time);
        let own_sessions =
            sessions.iter().filter(|session| session.agent.as_deref() == Some(agent.name()));
        let last_checkpoint = own_sessions.filter_map(|session| session.last_checkpoint).max();
        let is_installed = !health.files.is_empty();
        let is_trusted =
            is_installed && !health.concerns.iter().any(|concern| concern.is_about_trust);
        let mut problems = Vec::new();
        for concern in health.concerns {
            problems.push(Problem { problem: concern.problem, remedy: concern.remedy });
        }
        if (is_installed || last_plugin_hook.is_some())
            && let Some(cause) = last_run.and_then(|run| run.failure)
        {
            problems.push(Problem {
                problem: format!("the last hook failed: {cause}"),
                remedy: "Mend that, then send a prompt.".to_owned(),
            });
        }
        Ok(Self {
            release,
            files: health.files,
            is_trusted,
            last_hook,
            last_plugin_hook,
            last_checkpoint,
            problems,
        })
    }

    fn is_absent(&self) -> bool {
        self.files.is_empty()
            && self.last_plugin_hook.is_none()
            && self.problems.is_empty()
            && !self.release.agent.is_present()
    }

    fn print(&self, out: &mut Out<'_>) {
        let agent = self.release.agent;
        out.put(style::STRONG, agent.title());
        if !self.files.is_empty() {
            out.end();
            if let Some(version) = self.release.version {
                let remark = self.release.untested().unwrap_or_else(|| "tested".to_owned());
                row(out, "Version", format!("{version}, which is {remark}"));
            }
            for file in &self.files {
                row(out, "Hooks", file.display());
            }
            row(out, "Trusted", if self.is_trusted { "yes" } else { "no" });
            let last_on = |time| format!("last on {}", render::time(time));
            let never_fired = format!("not yet; restart {} and send a prompt", agent.title());
            row(out, "Firing", self.last_hook.map_or(never_fired, last_on));
            let no_checkpoint = "none in this workspace".to_owned();
            row(out, "Checkpoint", self.last_checkpoint.map_or(no_checkpoint, last_on));
        } else if let Some(time) = self.last_plugin_hook {
            out.text(format!(" last ran the plugin's hooks on {}.", render::time(time))).end();
        } else {
            out.text(format!(" has no hooks. `backturn install {}` adds them.", agent.name()))
                .end();
        }
        for Problem { problem, remedy } in &self.problems {
            out.put(style::BAD, format!("  {:<12}", "Problem")).text(problem).end();
            row(out, "", remedy);
        }
    }

    fn to_json(&self) -> Value {
        json!({
            "agent": self.release.agent.name(),
            "found": self.release.agent.is_present(),
            "version": self.release.version.map(|version| version.to_string()),
            "tested": self.release.version.map(|_| self.release.untested().is_none()),
            "installed": !self.files.is_empty(),
            "files": json::list(&self.files, |file| file.to_string_lossy().into()),
            "trusted": self.is_trusted,
            "last_hook": self.last_hook.map(json::time),
            "last_checkpoint": self.last_checkpoint.map(json::time),
            "problems": self.problems,
        })
    }
}

fn row(out: &mut Out<'_>, name: &str, value: impl std::fmt::Display) {
    out.text(format!("  {name:<12}{value}")).end();
}
