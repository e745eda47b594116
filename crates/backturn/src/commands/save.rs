use crate::{
    context::Context,
    failure::Result,
    render::{self, json},
    ui::style,
};

/// Take a checkpoint now
#[derive(clap::Args)]
pub struct Save {
    /// A name for it, which can be used as a point
    #[arg(short = 'm', long, allow_hyphen_values = true)]
    label: Option<String>,
}

impl Save {
    pub fn run(self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        let saved = context.workspace()?.save(self.label.as_deref())?;
        render::warn_of_left_out(ui, &saved);
        let files = render::count(saved.files, "file");
        ui.out()
            .text(format!("Saved {files} as "))
            .put(style::PLACE, format!("{:.10}", saved.id))
            .end();
        ui.json(&json::recorded(&saved));
        Ok(())
    }
}
