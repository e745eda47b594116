//! The MCP server: the engine's calls as tools for the agent itself.

mod tools;

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::Value;

use self::tools::Tools;
use crate::{
    context::Opener,
    failure::{Failure, Result},
};

const INSTRUCTIONS: &str = "backturn checkpoints this project at every turn. Use it to see what earlier turns changed, \
    to save a checkpoint before risky work, and to go back when the user asks. A point is 7 (after turn 7), before:7, \
    7.2 (after its step 2), SESSION/7, a label, an id, or now.";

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
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        if tools::all().iter().all(|tool| tool.name != request.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {}", request.name),
                None,
            ));
        }
        // Codex names its session with each call.
        let caller = serde_json::to_value(&context.meta)
            .ok()
            .and_then(|meta| Some(meta["threadId"].as_str()?.to_owned()));
        let (tools, arguments) =
            (self.0.clone(), Value::from(request.arguments.unwrap_or_default()));
        let called =
            tokio::task::spawn_blocking(move || tools.call(&request.name, arguments, caller)).await;
        Ok(match called.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))? {
            Ok(texts) => {
                CallToolResult::success(texts.into_iter().map(ContentBlock::text).collect())
            }
            Err(failure) => {
                CallToolResult::error(vec![ContentBlock::text(failure.lines().join("\n"))])
            }
        }
        .into())
    }
}

/// Serves on stdin and stdout until the client leaves.
pub fn serve(opener: Opener) -> Result {
    let serve = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let service = Server(Tools::new(opener).into())
                .serve(rmcp::transport::stdio())
                .await
                .map_err(std::io::Error::other)?;
            service.waiting().await.map(drop).map_err(std::io::Error::other)
        })
    };
    serve().map_err(|cause| {
        Failure::io(
            "talk to the MCP client",
            cause,
            "`backturn mcp` is for an agent to start; `backturn install` sets that up.",
        )
    })
}
