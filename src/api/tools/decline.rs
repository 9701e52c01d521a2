//! The `decline` tool, which a bot that keeps to its role calls when it is asked for another role's
//! work. The gateway counts the refusals, and the answer grows firmer with each.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::base::text::truncate_end;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Text};
use crate::config::BotId;
use crate::store::{Result, Transaction};
use crate::team::board::role_override::{REFUSALS_BEFORE_OVERRIDE, RoleRefusals};
use crate::team::board::roles;

const MAX_ROLE_CHARS: usize = 40;

/// Call this whenever you are asked for another role's work, also by a lead. The gateway counts,
/// and says how to answer.
#[derive(Deserialize, JsonSchema)]
pub struct Decline {
    /// The role whose work it is.
    role: String,
}

impl ToolArguments for Decline {
    const NAME: &str = "decline";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> PlanResult<'a> {
        Ok(Plan::in_store(self.role.clone(), self))
    }
}

impl StoreChange for Decline {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let bot = &agent.context.bot;
            let advice = count_refusal(agent, transaction, bot, &self.role).await?;
            Ok(Ok(advice))
        })
    }
}

/// Counts a request that `bot` do the work of `role`, and returns what the agent is to do about it.
pub(super) async fn count_refusal(
    agent: &Agent<'_>,
    transaction: &mut Transaction<'_>,
    bot: &BotId,
    role: &str,
) -> Result<String> {
    let context = agent.context;
    let role = role.trim().trim_start_matches('@');
    let role = truncate_end(role, MAX_ROLE_CHARS).to_lowercase();

    let mut boundary = RoleRefusals::read(transaction, &context.place.chat, bot).await?;
    if let Some((lead, reason)) = &boundary.overridden {
        return Ok(format!(
            "{lead} has overridden this for one task ({reason}). Call task_start with {bot} as \
             its owner."
        ));
    }
    let is_new_request = boundary.count_refusal(&context.origin);
    boundary.write(transaction, &context.place.chat, bot);

    if boundary.refusals < REFUSALS_BEFORE_OVERRIDE {
        let holder = match roles::holder(&role, &context.config, &agent.room) {
            Some(holder) => format!(", which {holder} holds"),
            None => String::new(),
        };
        return Ok(format!(
            "Decline. Say that this is the work of `{role}`{holder}, and that a task with no \
             owner hands it there."
        ));
    }
    if boundary.refusals == REFUSALS_BEFORE_OVERRIDE {
        return Ok(format!(
            "Decline again, and explain the risk: if {bot} does the work of `{role}`, nobody does \
             {bot}'s part, or it checks itself."
        ));
    }

    if is_new_request {
        let text = Text::new("role_boundary")
            .with("bot", bot)
            .with("role", &role);
        let delivery = Delivery::new(&context.place, Card::warning(text)).with_default_sender(bot);
        outbox::post(transaction, &delivery);
    }
    Ok(format!(
        "Do not do it. Say in one line that it now needs a lead's /override {bot} <reason>."
    ))
}
