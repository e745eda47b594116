use crate::{context::Context, failure::Result, hook::inherit::inherit_variables, mcp};

/// Serve backturn's tools to an agent over MCP, on stdin and stdout; `install` registers this
#[derive(clap::Args)]
pub struct Mcp {}

impl Mcp {
    pub fn run(self, context: &Context<'_>) -> Result {
        // Gemini CLI treats its servers as it does its hooks, and marks them with this variable.
        if std::env::var_os("GEMINI_CLI").is_some()
            && let Some(agent) = backturn_sys::process::parent_id()
        {
            inherit_variables(agent);
        }
        mcp::serve(context.opener()?)
    }
}
