//! What all speakers share while a debate runs.

use std::sync::Arc;

use crate::agent::tool::{AgentMode, Tool};
use crate::agent::{AgentBuilder, Environment, Failure, RunContext};
use crate::config::Spend;
use crate::store::Store;

/// The tools with which a speaker can look at the code.
const READING_TOOLS: [&str; 2] = ["read_file", "search_files"];

/// What the speakers' agents are built from. Each speaker is a sub-agent of the chair with a model
/// of its own, so the chair itself needs no model.
pub struct DebateSetup<'a> {
    pub(super) chair: AgentBuilder<'a>,
    pub(super) environment: Environment,
    pub(super) reading_tools: Vec<Arc<dyn Tool>>,
    /// The slot of the card under which a task's debate is held.
    pub thread: Option<String>,
}

impl<'a> DebateSetup<'a> {
    pub async fn new(chair: AgentBuilder<'a>, environment: Environment) -> Result<Self, Failure> {
        chair.require_models()?;
        let mut reading_tools = chair.tools(AgentMode::Chat).await;
        reading_tools.retain(|tool| READING_TOOLS.contains(&tool.spec().name.as_str()));
        Ok(Self {
            chair,
            environment,
            reading_tools,
            thread: None,
        })
    }

    pub(super) fn context(&self) -> &'a RunContext {
        self.chair.context
    }

    pub(super) fn store(&self) -> &'a Store {
        &self.chair.services.store
    }
}

/// Separates a debate's own spending from the run's meter, which may also count a task's.
#[derive(Clone, Copy)]
pub(super) struct SpendBaseline {
    /// What the debate had spent before this run.
    pub spent_earlier: Spend,
    /// What the meter showed when this run started on the debate.
    pub meter_at_start: Spend,
}

impl SpendBaseline {
    /// What the debate has spent in all.
    pub fn spent(self, context: &RunContext) -> Spend {
        self.spent_earlier + (context.meter.total() - self.meter_at_start)
    }
}
