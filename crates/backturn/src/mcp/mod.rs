//! The MCP server: the engine's calls as tools for the agent itself.

mod read;
mod schema;
mod tools;

use std::{io, sync::Arc};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Value, json};

use self::{schema::ToolName, tools::Tools};
use crate::{
    context::Opener,
    failure::{Failure, Result},
};

const INSTRUCTIONS: &str = "backturn checkpoints this project at every turn. Use it to see what \
    earlier turns changed, to save a checkpoint before risky work, and to go back when the user \
    asks. A point is 7 (after turn 7), before:7, 7.2 (after its step 2), SESSION/7, a label, an \
    id, or now.";

struct Server(Arc<Tools>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        config.server_info = Implementation::new("backturn", env!("CARGO_PKG_VERSION"));
        config.instructions = Some(INSTRUCTIONS.to_owned());
        config
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(schema::all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let Ok(tool) = serde_json::from_value::<ToolName>(json!(request.name)) else {
            let message = format!("there is no tool {}", request.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        // Codex names its session with each call.
        let meta = serde_json::to_value(&context.meta).unwrap_or_default();
        let caller = meta["threadId"].as_str().map(String::from);
        let arguments = Value::from(request.arguments.unwrap_or_default());
        let tools = self.0.clone();
        let answer = tokio::task::spawn_blocking(move || tools.call(tool, arguments, caller))
            .await
            .map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?;
        let result = match answer {
            Ok(texts) => {
                CallToolResult::success(texts.into_iter().map(ContentBlock::text).collect())
            }
            Err(failure) => {
                CallToolResult::error(vec![ContentBlock::text(failure.lines().join("\n"))])
            }
        };
        Ok(result.into())
    }
}

/// Serves on stdin and stdout until the client leaves.
pub fn serve(opener: Opener) -> Result {
    let server = Server(Arc::new(Tools::new(opener)));
    let serve = async {
        let service = server.serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?;
        service.waiting().await.map_err(io::Error::other)?;
        Ok(())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.and_then(|runtime| runtime.block_on(serve)).map_err(|cause| {
        Failure::io(
            "talk to the MCP client",
            cause,
            "`backturn mcp` is for an agent to start; `backturn install` sets that up.",
        )
    })
}
