//! What `install` and `uninstall` share: they preview each agent's edits, ask, and write.

use backturn_agents::{
    Agent, FileEdit, Place, Setup,
    internal::{self, Purpose},
};
use backturn_core::Workspace;
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::Result,
    render::json,
    ui::{Out, style},
};

pub fn agent_parser() -> impl TypedValueParser<Value = Agent> {
    PossibleValuesParser::new(Agent::all().map(Agent::name))
        .map(|name| Agent::named(&name).expect("a possible value"))
}

#[derive(Args)]
pub struct SetupArgs {
    /// The agents [default: all that are there]
    #[arg(value_name = "AGENT", value_parser = agent_parser())]
    pub agents: Vec<Agent>,
    /// For this project only, not for all of yours
    #[arg(long)]
    project: bool,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Show all that would be written, and stop
    #[arg(short = 'n', long)]
    pub dry_run: bool,
}

impl SetupArgs {
    pub fn place(&self, context: &Context<'_>) -> Result<Place> {
        Ok(if self.project {
            Place::Project(Workspace::root_of(&context.env, context.dir())?)
        } else {
            Place::User
        })
    }

    /// The agents that are named, or else all for which `is_default` is true.
    pub fn agents(&self, is_default: impl Fn(Agent) -> bool) -> Vec<Agent> {
        if self.agents.is_empty() {
            return Agent::all().filter(|agent| is_default(*agent)).collect();
        }
        Agent::all().filter(|agent| self.agents.contains(agent)).collect()
    }

    /// Shows the edits, and makes them if the user agrees. Returns the command's JSON.
    pub fn apply(
        &self,
        context: &Context<'_>,
        setups: Vec<Setup>,
        is_install: bool,
    ) -> Result<Value> {
        let agents = json::list(&setups, |setup| {
            let files = json::list(
                &setup.edits,
                |edit| json!({"path": edit.path.to_string_lossy(), "change": verb(edit)}),
            );
            json!({"agent": setup.agent.name(), "files": files, "last_step": setup.last_step})
        });
        let outcome = |applied: bool| json!({"applied": applied, "agents": agents});
        let mut out = context.ui.out();
        let (unchanged, changed): (Vec<&Setup>, Vec<&Setup>) =
            setups.iter().partition(|setup| setup.edits.is_empty());
        for setup in &changed {
            out.put(style::STRONG, setup.agent.title()).end();
            for edit in &setup.edits {
                describe(&mut out, setup.agent, edit, is_install);
                if self.dry_run {
                    show_lines(&mut out, edit);
                }
            }
        }
        if is_install {
            for setup in unchanged {
                out.put(style::STRONG, setup.agent.title()).text(" is set up already.").end();
            }
            if !changed.is_empty() {
                out.text("The program is ").put(style::PLACE, internal::path_for_agents()?).end();
            }
        } else if changed.is_empty() {
            out.text("There is nothing to remove.").end();
        }
        drop(out);
        let edits: Vec<FileEdit> = setups.into_iter().flat_map(|setup| setup.edits).collect();
        if edits.is_empty() || self.dry_run {
            return Ok(outcome(false));
        }
        if !self.yes {
            context
                .ui
                .require_yes("Go ahead?")
                .map_err(|refusal| refusal.with_json_fields(outcome(false)))?;
        }
        for edit in edits {
            edit.apply()?;
        }
        context.ui.out().text("Done.").end();
        Ok(outcome(true))
    }
}

fn verb(edit: &FileEdit) -> &'static str {
    match (&edit.before, &edit.after) {
        (None, _) => "create",
        (_, None) => "delete",
        _ => "edit",
    }
}

/// One line for each thing that the edit adds to its file or takes from it.
fn describe(out: &mut Out<'_>, agent: Agent, edit: &FileEdit, is_install: bool) {
    let row = |out: &mut Out<'_>, thing: &str| {
        out.text(format!("  {thing:<12}{} ", verb(edit))).put(style::PLACE, edit.path.display());
    };
    let purposes = internal::purposes(edit);
    if purposes.is_empty() {
        row(out, "your copy");
        out.end();
    }
    for (number, purpose) in purposes.iter().enumerate() {
        let (thing, command) = match purpose {
            Purpose::Hooks => ("hooks", Some(format!("hook {}", agent.name()))),
            Purpose::Command => ("/backturn", None),
            Purpose::McpServer => ("MCP server", Some("mcp".to_owned())),
            Purpose::Trust => ("hook trust", None),
        };
        if number == 0 {
            row(out, thing);
        } else {
            out.text(format!("  {thing:<12}in the same file"));
        }
        if let Some(command) = command.filter(|_| is_install) {
            out.put(style::FAINT, format!(", to run `backturn {command}`"));
        }
        out.end();
    }
}

/// The rest of a settings file may hold keys, so only lines that change are ever shown.
fn show_lines(out: &mut Out<'_>, edit: &FileEdit) {
    let before = edit.before.as_deref().unwrap_or_default();
    let after = edit.after.as_deref().unwrap_or_default();
    for (is_added, line) in backturn_core::changed_lines(before, after) {
        let (color, sign) = if is_added { (style::ADDED, '+') } else { (style::REMOVED, '-') };
        out.put(color, format!("    {sign} {}", line.trim_end())).end();
    }
}
