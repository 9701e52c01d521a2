//! An MCP server's tool, behind the same gate as the built-in ones.

use futures_util::future::BoxFuture;

use crate::agent::Agent;
use crate::agent::mcp::RemoteTool;
use crate::agent::policy::rules::Action;
use crate::agent::tool::{Nature, Plan, Planned, Tool};
use crate::model::ToolSpec;

impl Tool for RemoteTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn nature(&self) -> Nature {
        if self.read_only {
            Nature::Reads
        } else {
            Nature::Acts
        }
    }

    fn plan<'a>(&'a self, arguments: &'a str, _: &'a Agent<'a>) -> BoxFuture<'a, Planned<'a>> {
        let action = Action::External {
            destructive: self.destructive,
        };
        Box::pin(async move {
            Ok(Plan::outside(
                action,
                arguments.into(),
                self.call(arguments),
            ))
        })
    }
}
