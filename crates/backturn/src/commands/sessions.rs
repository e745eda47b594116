use backturn_core::{Link, Session, internal::short_session_id};
use serde_json::json;

use crate::{
    context::Context,
    failure::Result,
    render::{self, json},
    ui::style,
};

/// A deeper session is indented no further, so that a long chain of rewinds stays readable.
const DEEPEST: usize = 4;

/// List the sessions, each with those that were cleared or rewound from it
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
        let name = |&(session, depth): &(&Session, usize)| {
            let branch = match depth.min(DEEPEST) {
                0 => String::new(),
                depth => format!("{}└ ", "  ".repeat(depth - 1)),
            };
            branch + short_session_id(&session.id)
        };
        let rows = in_tree_order(&sessions);
        let width = rows.iter().map(|row| name(row).chars().count().min(40)).max().unwrap_or(0);
        let agents = sessions.iter().filter_map(|session| session.agent.as_ref());
        let agent_width = agents.map(|agent| agent.len() + 2).max().unwrap_or(0);
        for row @ (session, _) in &rows {
            out.text(if current.as_ref() == Some(&session.id) { "* " } else { "  " });
            out.put(style::PLACE, format!("{:width$}  ", name(row)))
                .text(format!("{:agent_width$}", session.agent.as_deref().unwrap_or_default()))
                .put(style::FAINT, render::time(session.last_used));
            let turns = render::count(session.turns, "turn");
            out.text(format!("  {turns:>8}  {}", render::session_title(session, 40)));
            if let Some(parent) = &session.parent {
                let how = match parent.link {
                    Link::Cleared => "cleared".to_owned(),
                    link => format!("{} at turn {}", link.as_str(), parent.turns + 1),
                };
                out.put(style::NOTE, format!("  ({how})"));
            }
            if session.live {
                out.put(style::NOTE, "  (live)");
            }
            out.end();
        }
        Ok(())
    }
}

/// Each session with its depth, followed by those that came from it.
fn in_tree_order(sessions: &[Session]) -> Vec<(&Session, usize)> {
    let mut children = std::collections::HashMap::<Option<&str>, Vec<&Session>>::new();
    let known: std::collections::HashSet<&str> = sessions.iter().map(|it| &*it.id).collect();
    for session in sessions {
        let parent = session.parent.as_ref().map(|parent| &*parent.session);
        children.entry(parent.filter(|id| known.contains(id))).or_default().push(session);
    }
    let mut rows = Vec::new();
    let roots = children.remove(&None).unwrap_or_default();
    let mut waiting: Vec<_> = roots.into_iter().rev().map(|root| (root, 0)).collect();
    while let Some((session, depth)) = waiting.pop() {
        rows.push((session, depth));
        let own = children.remove(&Some(&session.id)).unwrap_or_default();
        waiting.extend(own.into_iter().rev().map(|child| (child, depth + 1)));
    }
    rows
}
