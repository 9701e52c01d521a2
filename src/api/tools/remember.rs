//! `remember`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::approval::ApprovalRequest;
use crate::agent::policy::memory::{MAX_NOTE_CHARS, MemoryNote};
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
use crate::store::{Result, Transaction};

/// Propose one lasting fact or preference for your memory. A lead decides.
#[derive(Deserialize, JsonSchema)]
pub struct Remember {
    text: String,
}

impl Arguments for Remember {
    const NAME: &str = "remember";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let note = MemoryNote::new(Some(agent.context.bot.clone()), &self.text);
        Ok(Plan::in_store(
            self.text,
            Proposal(note.ok_or(format!(
                "A note must be 1 to {MAX_NOTE_CHARS} characters long."
            ))?),
        ))
    }
}

struct Proposal(MemoryNote);

impl Change for Proposal {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            if let Err(capped) = super::pay_for_message(agent, transaction).await? {
                return Ok(Err(capped));
            }
            let (context, identity) = (
                agent.context,
                format!("{} {}", agent.context.turn, self.0.text),
            );
            ApprovalRequest::for_note(
                &identity,
                &self.0,
                &context.bot,
                &context.place,
                &agent.leads,
            )
            .open(transaction)
            .await?;
            Ok(Ok("Proposed. It is remembered only if a lead accepts it; \
                   do not wait for that."
                .into()))
        })
    }
}
