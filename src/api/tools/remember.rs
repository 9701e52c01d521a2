//! The `remember` tool, with which a bot proposes a note for its memory. The note is kept only if a
//! lead approves it.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::message_cap::{CAP_REACHED, spend_message};
use crate::agent::Agent;
use crate::agent::policy::approval::ApprovalRequest;
use crate::agent::policy::memory::{MAX_NOTE_CHARS, MemoryNote};
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::store::{Result, Transaction};

const PROPOSED: &str =
    "Proposed. It is remembered only if a lead accepts it; do not wait for that.";

/// Propose one lasting fact or preference for your memory. A lead decides.
#[derive(Deserialize, JsonSchema)]
pub struct Remember {
    text: String,
}

impl ToolArguments for Remember {
    const NAME: &str = "remember";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let Some(note) = MemoryNote::new(Some(agent.context.bot.clone()), &self.text) else {
            return Err(format!(
                "A note must be 1 to {MAX_NOTE_CHARS} characters long."
            ));
        };
        Ok(Plan::in_store(self.text, ProposeNote { note }))
    }
}

struct ProposeNote {
    note: MemoryNote,
}

impl StoreChange for ProposeNote {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let is_within_cap = spend_message(agent, transaction).await?;
            if !is_within_cap {
                return Ok(Err(CAP_REACHED.into()));
            }

            let context = agent.context;
            let identity = format!("{} {}", context.run_id, self.note.text);
            let request = ApprovalRequest::for_note(
                &identity,
                &self.note,
                &context.bot,
                &context.place,
                &agent.leads,
            );
            request.open(transaction).await?;
            Ok(Ok(PROPOSED.into()))
        })
    }
}
