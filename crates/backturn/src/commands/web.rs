use serde_json::json;

use crate::{child, context::Context, failure::Result, ui::style, web::Site};

/// Serve the timeline as a page for your browser, on this machine only
#[derive(clap::Args)]
pub struct Web {
    /// The port [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Open the page in your browser; other users of this machine may see its token meanwhile
    #[arg(long)]
    open: bool,
}

impl Web {
    pub fn run(self, context: &Context<'_>) -> Result {
        context.workspace()?;
        let site = Site::bind(context.opener()?, self.port.unwrap_or(0))?;
        context
            .ui
            .out()
            .text("Open ")
            .put(style::PLACE, site.url())
            .text("   (Ctrl-C ends this)")
            .end();
        context.ui.json(&json!({"url": site.url()}));
        let mut browser = backturn_sys::child::browser_command(&site.url());
        if self.open
            && let Err(failure) = child::spawn_unattended(&mut browser)
        {
            context.ui.warn(failure);
        }
        site.serve()
    }
}
