use backturn_core::Role;
use serde_json::json;

use crate::{context::Context, failure::Result, render::json, ui::style};

/// Print a session's messages; an agent's long tool results are shortened
#[derive(clap::Args)]
pub struct Conversation {}

impl Conversation {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let messages = backturn_agents::messages(workspace)?;
        if context.ui.is_json {
            let messages = json::list(&messages, |message| {
                let role = message.role.as_str();
                json!({"role": role, "text": message.text, "turn": message.turn})
            });
            context.ui.json(&json!({"session": workspace.session()?, "messages": messages}));
        }
        let mut out = context.ui.paged();
        for message in &messages {
            let color = match message.role {
                Role::User => style::PLACE,
                Role::Summary => style::NOTE,
                Role::Tool => style::FAINT,
                _ => style::STRONG,
            };
            out.put(color, format!("{}:", message.role.as_str())).end();
            out.block("  ", &message.text);
        }
        Ok(())
    }
}
