//! `decline`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
use crate::base::text::truncate_end;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Text};
use crate::config::BotId;
use crate::store::{Result, Transaction};
use crate::team::board::boundary::{Boundary, REFUSALS};
use crate::team::board::roles;

/// Call this whenever you are asked for another role's work, also by a lead. The gateway counts,
/// and says how to answer.
#[derive(Deserialize, JsonSchema)]
pub struct Decline {
    /// The role whose work it is.
    role: String,
}

impl Arguments for Decline {
    const NAME: &str = "decline";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> Planned<'a> {
        Ok(Plan::in_store(self.role.clone(), self))
    }
}

impl Change for Decline {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            count(agent, transaction, &agent.context.bot, &self.role)
                .await
                .map(Ok)
        })
    }
}

/// Counts a request that `bot` do the work of `role`, and returns what the agent is to do about it.
pub(super) async fn count(
    agent: &Agent<'_>,
    transaction: &mut Transaction<'_>,
    bot: &BotId,
    role: &str,
) -> Result<String> {
    let (context, role) = (
        agent.context,
        truncate_end(role.trim().trim_start_matches('@'), 40).to_lowercase(),
    );
    let mut boundary = Boundary::read(transaction, &context.place.chat, bot).await?;
    if let Some((lead, reason)) = &boundary.overridden {
        return Ok(format!(
            "{lead} has overridden this for one task ({reason}). Call task_start with {bot} as \
             its owner."
        ));
    }
    let is_new = boundary.count(&context.origin);
    boundary.write(transaction, &context.place.chat, bot);
    let holder = roles::holder(&role, &context.config, &agent.room)
        .map_or(String::new(), |holder| format!(", which {holder} holds"));
    Ok(match boundary.refusals {
        0 | 1 => format!(
            "Decline. Say that this is the work of `{role}`{holder}, and that a task with no \
             owner hands it there."
        ),
        REFUSALS => format!(
            "Decline again, and explain the risk: if {bot} does the work of `{role}`, nobody does \
             {bot}'s part, or it checks itself."
        ),
        _ => {
            if is_new {
                let card = Card::warning(
                    Text::new("role_boundary")
                        .with("bot", bot)
                        .with("role", &role),
                );
                outbox::post(
                    transaction,
                    &Delivery::new(&context.place, card).with_default_sender(bot),
                );
            }
            format!(
                "Do not do it. Say in one line that it now needs a lead's /override {bot} \
                 <reason>."
            )
        }
    })
}
