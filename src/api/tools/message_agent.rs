//! The `message_agent` tool, with which a bot hands work to a teammate.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::message_cap::{CAP_REACHED, open_room};
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::chat::Epochs;
use crate::config::BotId;
use crate::store::{Result, Transaction};
use crate::team::room::{HandOffError, MAX_HAND_OFF_CHARS};

/// Hand work to one teammate. Returns at once; you are woken when they answer, so do not wait or
/// ask again. They see only this message, not your files, and people see it too.
#[derive(Deserialize, JsonSchema)]
pub struct MessageAgent {
    /// The teammate's name.
    target: String,
    /// The goal, the context, and what done looks like.
    message: String,
}

impl ToolArguments for MessageAgent {
    const NAME: &str = "message_agent";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let profile = agent.context.config.profiles.find(&self.target);
        let Some(target) = profile.filter(|profile| agent.room.bots.contains(&profile.id)) else {
            let teammates = list_teammates(agent);
            return Err(format!(
                "There is no such teammate here. The team:{teammates}"
            ));
        };
        if target.id == agent.context.bot {
            return Err("You cannot message yourself. Do the work, or choose a teammate.".into());
        }
        if self.message.trim().is_empty() || self.message.chars().count() > MAX_HAND_OFF_CHARS {
            return Err(format!(
                "The message must be 1 to {MAX_HAND_OFF_CHARS} characters long."
            ));
        }

        let detail = format!("@{}\n{}", target.id, self.message);
        let hand_off = HandOff {
            target: target.id.clone(),
            message: self.message,
        };
        Ok(Plan::in_store(detail, hand_off))
    }
}

fn list_teammates(agent: &Agent<'_>) -> String {
    let mut list = String::new();
    for bot in &agent.room.bots {
        if *bot != agent.context.bot
            && let Some(profile) = agent.context.config.profiles.get(bot)
        {
            list += &format!("\n- @{}: {}", profile.id, profile.description);
        }
    }
    list
}

struct HandOff {
    target: BotId,
    message: String,
}

impl StoreChange for HandOff {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let context = agent.context;
            let target = &self.target;
            let epochs = Epochs::read(transaction, &context.place.chat).await?;
            let mut room = open_room(agent, transaction, &epochs).await?;
            let outcome = room
                .hand_off(&context.run_id, target, self.message.clone())
                .await?;

            Ok(match outcome {
                Ok(()) => Ok(format!(
                    "Sent to @{target}. End your turn now; their answer will wake you."
                )),
                Err(HandOffError::Capped) => Err(format!(
                    "{CAP_REACHED} It is kept until a person lets the team go on."
                )),
                Err(HandOffError::Busy) => Err(format!(
                    "Not sent: @{target} has too many hand-offs waiting."
                )),
                Err(HandOffError::Stopped) => {
                    Err("Not sent: a person has stopped that work.".into())
                }
            })
        })
    }
}
