//! What `install` and `uninstall` share: they preview each agent's edits, ask, and write.

use backturn_agents::{Agent, FileEdit, Place, Setup};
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
    /// `unchanged` follows the name of an agent that needs no edit.
    pub fn apply(
        &self,
        context: &Context<'_>,
        setups: Vec<Setup>,
        unchanged: &str,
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
        for setup in &setups {
            out.put(style::STRONG, setup.agent.title())
                .text(if setup.edits.is_empty() { unchanged } else { "" })
                .end();
            for edit in &setup.edits {
                preview(&mut out, edit, self.dry_run);
            }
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

/// The rest of a settings file may hold keys, so only lines that change are ever shown.
fn preview(out: &mut Out<'_>, edit: &FileEdit, whole: bool) {
    out.text(format!("  {} ", verb(edit))).put(style::PLACE, edit.path.display()).end();
    let before = edit.before.as_deref().unwrap_or_default();
    let after = edit.after.as_deref().unwrap_or_default();
    let mut shown = std::collections::HashSet::new();
    for (is_added, line) in backturn_core::changed_lines(before, after) {
        // The commands are what the user agrees to; the rest says when they run.
        let is_command = names_hook(line);
        let (color, sign) = if is_added { (style::ADDED, '+') } else { (style::REMOVED, '-') };
        if whole {
            out.put(color, format!("    {sign} {}", line.trim_end())).end();
        } else if is_command {
            let command = command_in(line);
            // The same command is run at many events.
            if shown.insert((sign, command.clone())) {
                out.put(color, format!("    {sign} {command}")).end();
            }
        }
    }
}

/// On Windows some agents get the program alone, and its arguments apart.
fn names_hook(text: &str) -> bool {
    (text.contains("backturn") && text.contains(" hook ")) || text.contains("backturn.exe")
}

/// The string around backturn's command in a line of JSON or JavaScript.
fn command_in(line: &str) -> String {
    for (start, _) in line.match_indices('"') {
        let mut strings = serde_json::Deserializer::from_str(&line[start..]).into_iter::<String>();
        if let Some(Ok(text)) = strings.next()
            && names_hook(&text)
        {
            return text;
        }
    }
    line.trim().to_owned()
}
