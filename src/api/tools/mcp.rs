//! Makes an MCP server's tool a `Tool`, so that its calls pass the same gate as the built-in ones.

use futures_util::future::BoxFuture;

use crate::agent::Agent;
use crate::agent::mcp::RemoteTool;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, Tool, ToolEffect};
use crate::model::ToolSpec;

impl Tool for RemoteTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effect(&self) -> ToolEffect {
        if self.read_only {
            ToolEffect::Reads
        } else {
            ToolEffect::Acts
        }
    }

    fn plan<'a>(&'a self, arguments: &'a str, _: &'a Agent<'a>) -> BoxFuture<'a, PlanResult<'a>> {
        let action = ToolAction::External {
            destructive: self.destructive,
        };
        Box::pin(async move {
            let call = self.call(arguments);
            Ok(Plan::outside(action, arguments.into(), call))
        })
    }
}
