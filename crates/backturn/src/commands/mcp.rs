use crate::{context::Context, failure::Result, mcp};

/// Serve backturn's tools to an agent over MCP, on stdin and stdout; `install` registers this
#[derive(clap::Args)]
pub struct Mcp {}

impl Mcp {
    pub fn run(self, context: &Context<'_>) -> Result {
        mcp::serve(context.opener()?)
    }
}
