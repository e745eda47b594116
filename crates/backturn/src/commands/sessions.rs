use serde_json::json;

use crate::{
    context::Context,
    failure::Result,
    render::{self, json},
    ui::style,
};

/// List the sessions, the last used last
#[derive(clap::Args)]
pub struct Sessions {}

impl Sessions {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let sessions = workspace.sessions()?;
        let current = (!sessions.is_empty()).then(|| workspace.session()).transpose()?;
        context
            .ui
            .json(&json!({"current": current, "sessions": json::list(&sessions, json::session)}));

        let mut out = context.ui.paged();
        if sessions.is_empty() {
            out.text("No sessions yet. ").text(crate::render::HOW_TO_BEGIN).end();
        }
        let width =
            sessions.iter().map(|session| session.id.chars().count().min(40)).max().unwrap_or(0);
        for session in &sessions {
            out.text(if current.as_ref() == Some(&session.id) { "* " } else { "  " });
            out.put(style::PLACE, format!("{:width$}  ", session.id))
                .put(style::FAINT, render::time(session.last_used));
            out.text(format!(
                "  {:>9}  {}",
                render::count(session.turns, "turn"),
                render::headline(session.first_prompt.as_deref().unwrap_or_default(), 50)
            ));
            if let Some(agent) = &session.agent {
                out.put(style::NOTE, format!("  ({agent})"));
            }
            if let Some(parent) = &session.parent {
                out.put(
                    style::NOTE,
                    format!("  ({} from {})", parent.link.as_str(), parent.session),
                );
            }
            if session.live {
                out.put(style::NOTE, "  (live)");
            }
            out.end();
        }
        Ok(())
    }
}
