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
}

impl Label {
    pub fn run(self, context: &Context<'_>) -> Result {
        let id = context.workspace()?.label(&self.point, &self.text)?;
        context.ui.out().text("Labelled ").put(style::PLACE, format!("{id:.10}")).end();
        context.ui.json(&json!({"id": id, "label": self.text}));
        Ok(())
    }
}
