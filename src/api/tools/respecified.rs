//! A tool that shows models another description or schema than its own.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::agent::Agent;
use crate::agent::tool::{PlanResult, Tool, ToolEffect};
use crate::model::ToolSpec;

/// `tool` under `spec`.
pub struct Respecified {
    pub tool: Arc<dyn Tool>,
    pub spec: ToolSpec,
}

impl Tool for Respecified {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effect(&self) -> ToolEffect {
        self.tool.effect()
    }

    fn plan<'a>(
        &'a self,
        arguments: &'a str,
        agent: &'a Agent<'a>,
    ) -> BoxFuture<'a, PlanResult<'a>> {
        self.tool.plan(arguments, agent)
    }
}
