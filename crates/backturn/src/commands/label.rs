use backturn_core::internal::ReviewExt;
use serde_json::json;

use crate::{context::Context, failure::Result, ui::style};

/// Give a checkpoint a name, which can be used as a point
#[derive(clap::Args)]
pub struct Label {
    /// The checkpoint
    point: String,
    /// Any text
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Take this label away
    #[arg(long)]
    remove: bool,
}

impl Label {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let (id, done) = if self.remove {
            (workspace.remove_label(&self.point, &self.text)?, "Removed the label from ")
        } else {
            (workspace.label(&self.point, &self.text)?, "Labelled ")
        };
        context.ui.out().text(done).put(style::PLACE, format!("{id:.10}")).end();
        context.ui.json(&json!({"id": id, "label": self.text}));
        Ok(())
    }
}
